//! A tiled Cholesky factorisation. The loops are sequential, and the pool finds the parallelism.

use std::path::PathBuf;
use std::time::Instant;

use ninf_runtime::ndarray::{Array2, s};
use ninf_runtime::{DataHandle, JournalOptions, Pool, Result};

ninf_runtime::include_idl!("tiles");

const USAGE: &str = "usage: cholesky [--workers 2] [--tiles 8] [--tile-size 256] [--kill] \
                     [--journal FOLDER] [--die]";

struct Options {
    workers: usize,
    count: usize,
    n: usize,
    /// Whether a worker is killed on the way, and whether this program is.
    kill: bool,
    die: bool,
    /// With this, a later run goes on from the tiles that this one has saved.
    journal: Option<PathBuf>,
}

/// The lower triangle of tiles, by rows.
type Tiles = Vec<Vec<DataHandle<f64>>>;

/// Gives LAPACK's `info` for each diagonal tile.
fn factorise(
    pool: &Pool,
    n: i32,
    a: &mut Tiles,
    options: &Options,
) -> Result<Vec<DataHandle<i32>>> {
    use tiles::{doom, gemm, potrf, syrk, trsm};
    let mut infos = Vec::new();
    for k in 0..a.len() {
        infos.push(potrf::remote(pool, n, &mut a[k][k]).repeatable().defer()?);
        for i in k + 1..a.len() {
            // A clone copies no data. It only lets Rust lend two tiles at once.
            trsm::remote(pool, n, a[k][k].clone(), &mut a[i][k])
                .repeatable()
                .defer()?;
            syrk::remote(pool, n, a[i][k].clone(), &mut a[i][i])
                .repeatable()
                .defer()?;
            for j in k + 1..i {
                let (left, right) = (a[i][k].clone(), a[j][k].clone());
                gemm::remote(pool, n, left, right, &mut a[i][j])
                    .repeatable()
                    .defer()?;
            }
        }
        if k == a.len() / 4 && (options.kill || options.die) {
            pool.wait_deferred()?;
        }
        if options.die && k == a.len() / 4 + 1 {
            a[k][k].wait()?;
            let _ = std::process::Command::new("sh")
                .args(["-c", "kill -KILL $PPID"])
                .status();
        }
        if options.kill && k == a.len() / 4 {
            // The worker may die before it has replied.
            let _ = doom::remote(pool).call();
        }
    }
    Ok(infos)
}

#[ninf_runtime::main]
fn main(client: ninf_runtime::Client) -> Result<()> {
    if env!("HAS_LAPACK") != "true" {
        quit("this example needs LAPACK; install it (on Debian, `liblapack-dev`) and run it again");
    }
    let options = options();
    let Options {
        workers, count, n, ..
    } = options;
    let pool = client.default_site()?.pool(workers)?;
    if let Some(folder) = &options.journal {
        pool.journal_deferred(
            JournalOptions::new(folder.with_extension("journal")),
            folder,
        )?;
    }
    let size = count * n;
    let matrix = Array2::from_shape_fn((size, size), |(i, j)| 1.0 / (1 + i.abs_diff(j)) as f64);
    let place = |i: usize, j: usize| s![i * n..(i + 1) * n, j * n..(j + 1) * n];
    let row = |i| {
        (0..=i)
            .map(|j| DataHandle::new(matrix.slice(place(i, j))))
            .collect()
    };
    let mut a: Tiles = (0..count).map(row).collect::<Result<_>>()?;

    pool.wait_ready()?;
    let start = Instant::now();
    let infos = factorise(&pool, n as i32, &mut a, &options)?;
    pool.wait_deferred()?;
    let (time, before) = (start.elapsed().as_secs_f64(), pool.traffic());
    for info in infos {
        assert_eq!(
            info.fetch::<i32>()?,
            0,
            "the matrix is not positive definite"
        );
    }
    let mut factor = Array2::zeros((size, size));
    for (i, row) in a.iter().enumerate() {
        for (j, tile) in row.iter().enumerate() {
            factor
                .slice_mut(place(i, j))
                .assign(&tile.fetch::<Array2<f64>>()?);
        }
    }

    let local = local_factor(matrix);
    let agrees = |((i, j), x): ((usize, usize), &f64)| j > i || (x - local[(i, j)]).abs() < 1e-10;
    assert!(factor.indexed_iter().all(agrees), "the factor is wrong");
    let tiles = |bytes: u64| bytes / (8 * n * n) as u64;
    println!("factorised {size} × {size} in {time:.3} s; it agrees with the local factor");
    let summary = &pool.sites()[0];
    println!(
        "workers: {workers}, lost: {}, calls: {}",
        summary.lost, summary.calls
    );
    println!(
        "tiles: {} in the matrix, {} sent, {} between workers, {} fetched before the end",
        count * (count + 1) / 2,
        tiles(before.sent),
        tiles(before.copied + before.shared),
        tiles(before.fetched),
    );
    Ok(())
}

fn local_factor(mut a: Array2<f64>) -> Array2<f64> {
    for i in 0..a.nrows() {
        for j in 0..=i {
            let rest = a[(i, j)] - a.slice(s![i, ..j]).dot(&a.slice(s![j, ..j]));
            a[(i, j)] = if i == j {
                rest.sqrt()
            } else {
                rest / a[(j, j)]
            };
        }
    }
    a
}

fn options() -> Options {
    let (mut workers, mut count, mut n) = (2, 8, 256);
    let (mut kill, mut die, mut journal) = (false, false, None);
    let mut args = std::env::args().skip(1);
    while let Some(name) = args.next() {
        let mut number = || {
            let number = args.next().and_then(|text| text.parse().ok());
            number
                .filter(|it| (1..=4096).contains(it))
                .unwrap_or_else(|| quit(USAGE))
        };
        match name.as_str() {
            "--workers" => workers = number(),
            "--tiles" => count = number(),
            "--tile-size" => n = number(),
            "--kill" => kill = true,
            "--die" => die = true,
            "--journal" => journal = Some(args.next().unwrap_or_else(|| quit(USAGE)).into()),
            _ => quit(USAGE),
        }
    }
    Options {
        workers,
        count,
        n,
        kill,
        die,
        journal,
    }
}

fn quit(message: &str) -> ! {
    eprintln!("{message}");
    std::process::exit(2)
}
