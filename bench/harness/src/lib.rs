//! The command line, timing loops and process handling that all the benchmarks in Rust share.
//!
//! It is a crate of its own so that tarpc and tonic are built without Ninf.

pub mod cores;
pub mod process;
pub mod time;

/// Calls in flight on each of the two workers of the `pipelined` workload.
pub const WINDOW: usize = 64;

/// What one process was asked to measure.
pub struct Job {
    /// The variant, such as `ninf-tls`.
    pub peer: String,
    /// The work, such as `in_64MiB`.
    pub workload: String,
}

impl Job {
    /// Reads `[VARIANT] WORKLOAD`. The first of `variants` is the default.
    pub fn from_args(variants: &[&str], workloads: &str) -> Self {
        let args: Vec<String> = std::env::args().skip(1).collect();
        let (peer, workload) = match &args[..] {
            [workload] if !workload.starts_with('-') => (variants[0], workload),
            [peer, workload] if variants.contains(&peer.as_str()) => (peer.as_str(), workload),
            _ => {
                let variants = variants.join(" ");
                eprintln!("Arguments: [VARIANT] WORKLOAD");
                eprintln!("Variants: {variants}\nWorkloads: {workloads}");
                std::process::exit(2)
            }
        };
        Self {
            peer: peer.to_owned(),
            workload: workload.clone(),
        }
    }

    /// The workload's name and number, as in `start_16`. The number is 0 if it has none.
    pub fn parts(&self) -> (&str, usize) {
        let name = self.workload.trim_end_matches("MiB");
        name.rsplit_once('_')
            .and_then(|(name, number)| Some((name, number.parse().ok()?)))
            .unwrap_or((name, 0))
    }

    /// Exits, since this program has no such workload.
    pub fn unknown(&self) -> ! {
        eprintln!(
            "{} has no workload `{}`; try --help",
            self.peer, self.workload
        );
        std::process::exit(2)
    }

    /// Prints a figure for `peerbench` to read.
    pub fn emit(&self, measure: &str, value: f64, unit: &str) {
        println!("{}\t{measure}\t{value:.4}\t{unit}", self.peer);
    }

    /// Reports the time of one call.
    pub fn latency(&self, seconds: f64) {
        self.emit(&self.workload, seconds * 1e6, "µs");
    }

    /// Reports the rate at which a call of that duration moved the workload's array.
    pub fn bandwidth(&self, seconds: f64) {
        let bytes = self.parts().1 << 20;
        self.emit(&self.workload, bytes as f64 / seconds / 1e9, "GB/s");
    }

    /// The array of a workload such as `in_64MiB`.
    pub fn array(&self) -> Vec<f64> {
        array(self.parts().1 << 20)
    }

    /// Times `batch`, which makes [`WINDOW`] calls on each of two workers.
    pub fn pipelined(&self, batch: impl FnMut()) {
        let seconds = time::mean(batch);
        self.emit(&self.workload, (2 * WINDOW) as f64 / seconds, "calls/s");
        if process::far_namespace().is_some() {
            self.emit("batch", seconds * 1e6, "µs");
        }
    }

    /// Times this program from its exec until its workload `first_N` has printed a line.
    pub fn start(&self) {
        let workload = format!("first_{}", self.parts().1);
        let seconds = time::median_of(|| {
            let start = std::time::Instant::now();
            let mut client = process::Child::again(&[&self.peer, &workload]);
            assert_eq!(client.line(), ANSWERED);
            let seconds = start.elapsed().as_secs_f64();
            client.wait();
            seconds
        });
        self.emit(&self.workload, seconds * 1e3, "ms");
    }
}

/// What `first_N` prints once each of its N workers has answered a call.
pub const ANSWERED: &str = "all have answered";

/// The numbers 1, 2, 3 and so on, filling `bytes`.
pub fn array(bytes: usize) -> Vec<f64> {
    (1..=bytes / 8).map(|value| value as f64).collect()
}

/// What a server computes from an array, and what its client checks.
pub fn ends(a: &[f64]) -> f64 {
    a.first().unwrap_or(&0.0) + a.last().unwrap_or(&0.0)
}

/// [`ends`] of an array's bytes, wherever they are aligned.
pub fn ends_of_bytes(bytes: &[u8]) -> f64 {
    let number = |bytes: Option<&[u8; 8]>| bytes.map_or(0.0, |b| f64::from_ne_bytes(*b));
    number(bytes.first_chunk()) + number(bytes.last_chunk())
}
