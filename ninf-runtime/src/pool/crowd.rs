//! How many of a pool's workers will share a host, which decides each one's threads.

use super::place::Place;

/// The workers that a pool will have at its full size. A thread count cannot be changed later, so
/// a pool that may grow leaves room for those to come.
#[derive(Clone, Copy)]
pub(crate) struct Crowd {
    pub on_site: usize,
    /// With those of its other sites on the same host.
    pub on_host: usize,
}

impl Crowd {
    /// For each site, given the workers that each has or is about to get.
    pub(super) fn of_each(places: &[Place], counts: &[usize], size: usize) -> Vec<Self> {
        // Workers are spread evenly, but for what the sites with the lowest limits cannot take.
        let mut by_limit = Vec::from_iter(0..places.len());
        by_limit.sort_by_key(|&at| places[at].most);
        let (mut planned, mut left) = (counts.to_vec(), size);
        for (done, at) in by_limit.into_iter().enumerate() {
            let even = left.div_ceil(places.len() - done).min(places[at].most);
            planned[at] = planned[at].max(even);
            left -= even;
        }
        let crowd = |(place, &on_site): (&Place, &usize)| {
            let is_near = |other: &Place| other.site.settings().shares_host(place.site.settings());
            let near = places.iter().zip(&planned).filter(|(it, _)| is_near(it));
            let on_host = near.map(|(_, count)| count).sum::<usize>().min(size);
            Self { on_site, on_host }
        };
        places.iter().zip(&planned).map(crowd).collect()
    }
}
