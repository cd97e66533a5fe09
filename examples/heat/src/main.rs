//! Heat spreads through a plate, in a remote object, until the field settles.
//!
//! `cargo run --release -p heat [-- FILE.png]`

use std::error::Error;
use std::fs::File;

use indicatif::{ProgressBar, ProgressStyle};
use ninf_runtime::ndarray::{Array2, ArrayView2};
use ninf_runtime::ninf_remote;

const SIDE: usize = 128;
/// The field has settled once no cell changes by more than this in a step.
const SETTLED: f64 = 1e-6;

struct Plate {
    field: Array2<f64>,
    /// Cells that keep their first temperature. So do the edges.
    held: Array2<bool>,
}

#[ninf_remote]
impl Plate {
    pub fn new(field: Array2<f64>, held: Array2<bool>) -> Result<Self, String> {
        if field.dim() != held.dim() {
            return Err(format!(
                "the field is {:?} but the mask is {:?}",
                field.dim(),
                held.dim()
            ));
        }
        Ok(Self { field, held })
    }

    /// Steps for as long as `go_on` says, telling it the step and the largest change.
    pub fn run(&mut self, mut go_on: impl FnMut(u32, f64) -> bool) -> u32 {
        let mut step = 0;
        loop {
            let change = (0..50).fold(0.0, |_, _| self.step());
            step += 50;
            if !go_on(step, change) {
                return step;
            }
        }
    }

    pub fn field(&self) -> Array2<f64> {
        self.field.clone()
    }
}

// What is not to be called remotely goes in a block of its own.
impl Plate {
    /// One explicit time step, as long as is stable. Gives the largest change.
    fn step(&mut self) -> f64 {
        let (old, mut largest) = (self.field.clone(), 0.0f64);
        for i in 1..old.nrows() - 1 {
            for j in (1..old.ncols() - 1).filter(|&j| !self.held[[i, j]]) {
                let around = old[[i - 1, j]] + old[[i + 1, j]] + old[[i, j - 1]] + old[[i, j + 1]];
                self.field[[i, j]] = around / 4.0;
                largest = largest.max((around / 4.0 - old[[i, j]]).abs());
            }
        }
        largest
    }
}

#[ninf_runtime::main]
fn main(client: ninf_runtime::Client) -> Result<(), Box<dyn Error>> {
    let path = std::env::args()
        .nth(1)
        .unwrap_or_else(|| "heat.png".to_owned());

    // A hot disc and a cold bar, in a cold frame.
    let disc = |(i, j): (usize, usize)| (i as f64 - 52.0).hypot(j as f64 - 48.0) < 14.0;
    let bar = |(i, j): (usize, usize)| (40..100).contains(&i) && (88..92).contains(&j);
    let field = Array2::from_shape_fn((SIDE, SIDE), |cell| f64::from(disc(cell)));
    let held = Array2::from_shape_fn((SIDE, SIDE), |cell| disc(cell) || bar(cell));
    let plate = PlateHandle::new(&client.default_site()?, field, held)?;

    let progress =
        ProgressBar::new(100).with_style(ProgressStyle::with_template("{bar:40} {msg}")?);
    let until_settled = |step, change: f64| {
        progress.set_position((100.0 * change.ln() / SETTLED.ln()) as u64);
        progress.set_message(format!("step {step}, change {change:.1e}"));
        change > SETTLED
    };
    let steps = plate.run(until_settled).call()?;
    progress.finish();

    write_png(&path, plate.field().call()?.view())?;
    println!("settled after {steps} steps; wrote {path}");
    Ok(())
}

/// Black through red and yellow to white, with four pixels along each side of a cell.
fn write_png(path: &str, field: ArrayView2<'_, f64>) -> Result<(), Box<dyn Error>> {
    let pixels = Array2::from_shape_fn((4 * SIDE, 4 * SIDE), |(y, x)| field[[y / 4, x / 4]]);
    let colour = |heat: &f64| [0.0, 1.0, 2.0].map(|from| (255.0 * (3.0 * heat - from)) as u8);
    let mut encoder = png::Encoder::new(File::create(path)?, 4 * SIDE as u32, 4 * SIDE as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels.iter().flat_map(colour).collect::<Vec<u8>>())?;
    Ok(writer.finish()?)
}
