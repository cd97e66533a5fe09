//! Shows that the Ramsey number R(4, 4) exceeds 17: colours the edges of the complete graph on 17
//! vertices red and blue, so that no four vertices are joined in one colour.
//!
//! A pool runs tabu searches, which share their best colourings through a callback. No symmetry is
//! assumed. The first argument is a seed; which search wins also depends on the workers' timing.
//!
//! With an agent as the second, separate runs share its workers and one best colouring, on disk:
//! `ninf agent start ramsey target/debug/ramsey`, and then `ramsey 1 agent://ramsey`.

mod tabu;

use ninf_runtime::{Site, ninf_remote};
use tabu::{Colouring, Scored, Search, VERTICES};

const WORKERS: usize = 4;
const SEARCHES: u64 = 64;
const ROUNDS: u32 = 100;
const STEPS: u32 = 100;
const NOTHING: Scored = (u32::MAX, [0; VERTICES]);

/// After each round, `share` takes this search's best and gives the best of all.
/// Returns the steps taken, and how often it took over a shared colouring.
#[ninf_remote]
fn search(seed: u64, mut share: impl FnMut(Scored) -> Scored) -> (u64, u32) {
    let (mut search, mut takeovers) = (Search::new(seed), 0);
    for _ in 0..ROUNDS {
        let before = search.best.0;
        (0..STEPS).for_each(|_| search.step());
        let leader = share(search.best);
        if leader.0 == 0 {
            break;
        }
        // When stuck, go on near the leader: far enough away not to fall back into its valley.
        if search.best.0 == before {
            search.restart(leader, 0.1);
            takeovers += 1;
        }
    }
    (search.steps, takeovers)
}

/// The best colouring that any search has found.
#[derive(serde::Serialize, serde::Deserialize)]
struct Best(Scored);

#[ninf_remote(checkpoint)]
impl Best {
    fn new() -> Self {
        Self(NOTHING)
    }

    fn offer(&mut self, theirs: Scored) -> Scored {
        // An equal one replaces it too, so that the searches do not all circle one spot.
        if theirs.0 <= self.0.0 {
            self.0 = theirs;
        }
        self.0
    }
}

/// Runs searches on `site`, and keeps their best in an object on `keeper`.
fn find(site: &Site, keeper: &Site, seed: u64) -> ninf_runtime::Result<Colouring> {
    let (pool, best) = (site.pool(WORKERS)?, BestHandle::new(keeper)?);
    let so_far = || best.offer(NOTHING).call();
    match so_far()?.0 {
        u32::MAX => println!("nothing is known yet"),
        score => println!("the best so far has {score} one-coloured 4-cliques"),
    }
    let mut random = fastrand::Rng::with_seed(seed);
    let seeds = (0..SEARCHES).map(|_| random.u64(..));
    let searches = pool.map(seeds, |seed| {
        let best = best.clone();
        let share = move |theirs| best.offer(theirs).call().unwrap_or(theirs);
        search::remote(&pool, seed, share).repeatable()
    });
    for (index, result) in searches.as_completed() {
        let (steps, takeovers) = result?;
        let score = so_far()?.0;
        println!(
            "search {index} took {steps} steps and {takeovers} restarts; the best has {score}"
        );
        if score == 0 {
            break;
        }
    }
    pool.close()?;
    Ok(so_far()?.1)
}

/// How many quadruples there are, and how many have one colour. It shares no code with the search.
fn verify(colouring: &Colouring) -> (u32, u32) {
    let (mut all, mut plain) = (0, 0);
    for a in 0..VERTICES {
        for b in 0..a {
            for c in 0..b {
                for d in 0..c {
                    let edges = [(a, b), (a, c), (a, d), (b, c), (b, d), (c, d)];
                    let colours = edges.map(|(u, v)| colouring[u] >> v & 1);
                    all += 1;
                    plain += u32::from(colours == [colours[0]; 6]);
                }
            }
        }
    }
    (all, plain)
}

#[ninf_runtime::main]
fn main(client: ninf_runtime::Client) -> Result<(), Box<dyn std::error::Error>> {
    let (site, keeper) = match std::env::args().nth(2) {
        Some(agent) => (
            client.site(&agent)?,
            client.site(&format!("{agent}/best?keep"))?,
        ),
        None => (client.default_site()?, client.site("local")?),
    };
    let seed = std::env::args().nth(1).map_or(Ok(1), |text| {
        (text.parse()).map_err(|_| format!("the seed must be a whole number, not {text}"))
    })?;
    let colouring = find(&site, &keeper, seed)?;

    for (u, row) in colouring.iter().enumerate().skip(1) {
        let colours: Vec<_> = (0..u)
            .map(|v| ["b", "R"][(row >> v & 1) as usize])
            .collect();
        println!("{u:2}  {}", colours.join(" "));
    }
    match verify(&colouring) {
        (all, 0) => println!("none of the {all} quadruples has one colour, so R(4, 4) > 17"),
        (_, plain) => Err(format!(
            "{plain} quadruples have one colour; try another seed"
        ))?,
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pool_finds_a_colouring() {
        let site = ninf_runtime::init().unwrap().site("local").unwrap();
        assert_eq!(verify(&find(&site, &site, 1).unwrap()), (2380, 0));
    }

    #[test]
    fn the_search_and_the_check_count_alike() {
        let mut search = Search::new(1);
        assert!(search.best.0 > 0);
        for _ in 0..20 {
            assert_eq!(verify(&search.best.1), (2380, search.best.0));
            search.step();
        }
    }
}
