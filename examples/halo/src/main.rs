//! Heat spreads through a plate that is cut into four strips, each an object on its own worker.
//!
//! Run `cargo run --release -p halo`. If a worker is killed meanwhile, the result is the same.

use ninf_runtime::ndarray::{Array2, ArrayView1, Axis, concatenate};
use ninf_runtime::{Client, ErrorKind, Group, Result, Site, ninf_remote};

const SIDE: usize = 128;
const STEPS: u32 = 1000;
/// The plate's frame stays at zero.
const FRAME: &[f64] = &[0.0; SIDE];

/// Some rows of the plate, and the number of steps that they have had.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Strip(Array2<f64>, u32);

#[ninf_remote(checkpoint)]
impl Strip {
    /// A strip with these temperatures.
    pub fn new(heat: Array2<f64>) -> anyhow::Result<Self> {
        anyhow::ensure!(heat.nrows() > 0, "a strip needs a row");
        Ok(Self(heat, 0))
    }

    /// The steps so far, the first row and the last.
    pub fn edges(&self) -> (u32, Vec<f64>, Vec<f64>) {
        let row = |i| self.0.row(i).to_vec();
        (self.1, row(0), row(self.0.nrows() - 1))
    }

    /// Takes one step between the neighbours' rows, and tells `progress` its number.
    pub fn step(&mut self, above: &[f64], below: &[f64], mut progress: impl FnMut(u32)) {
        let row = |row| ArrayView1::from(row).insert_axis(Axis(0));
        let old = concatenate![Axis(0), row(above), self.0, row(below)];
        for ((i, j), cell) in self.0.indexed_iter_mut() {
            let beside = |j: usize| *old.get((i + 1, j)).unwrap_or(&0.0);
            let across = beside(j.wrapping_sub(1)) + beside(j + 1);
            *cell = (old[[i, j]] + old[[i + 2, j]] + across) / 4.0;
        }
        self.1 += 1;
        progress(self.1);
    }

    /// Its temperatures.
    pub fn heat(&self) -> Array2<f64> {
        self.0.clone()
    }
}

fn plate() -> Array2<f64> {
    Array2::from_shape_fn((SIDE, SIDE), |(i, j)| (i * j % 7) as f64)
}

/// Starts the four strips, and saves them.
pub fn start(site: &Site) -> Result<Vec<StripHandle>> {
    let strips = StripHandle::new_each(site, plate().axis_chunks_iter(Axis(0), SIDE / 4))?;
    strips.checkpoint().map(|_| strips)
}

/// Goes on from the step that the strips have reached, and gives the whole plate.
pub fn solve(strips: &[StripHandle], progress: &dyn Fn(u32)) -> Result<Vec<f64>> {
    let mut edges = strips.call_all(|strip| strip.edges())?;
    while edges[0].0 < STEPS {
        let above = [FRAME].into_iter().chain(edges.iter().map(|it| &it.2[..]));
        let below = edges[1..].iter().map(|it| &it.1[..]).chain([FRAME]);
        strips.call_each(above.zip(below), |strip, (a, b)| strip.step(a, b, progress))?;
        edges = strips.call_all(|strip| strip.edges())?;
        if edges[0].0 % 100 == 0 {
            strips.checkpoint()?;
        }
    }
    let heat = strips.call_all(|strip| strip.heat())?;
    Ok(heat.iter().flatten().copied().collect())
}

/// The same, in one strip and one process.
pub fn serial() -> Vec<f64> {
    let mut whole = Strip(plate(), 0);
    (0..STEPS).for_each(|_| whole.step(FRAME, FRAME, drop));
    whole.0.iter().copied().collect()
}

#[ninf_runtime::main]
fn main(client: Client) -> anyhow::Result<()> {
    let strips = start(&client.default_site()?)?;
    let progress = |step| eprint!("\rstep {step} of {STEPS}");
    let heat = loop {
        match solve(&strips, &progress) {
            Err(error) if error.kind() == ErrorKind::Restored => eprintln!("\n{error}"),
            result => break result?,
        }
    };
    anyhow::ensure!(heat == serial(), "the result is not the serial one");
    println!("\nthe result is the serial one");
    Ok(())
}
