//! A million calls while workers are killed at random.

mod pools;

use std::collections::HashMap;
use std::fs;
use std::os::fd::OwnedFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use harness::process;
use ninf_runtime::{Client, ErrorKind, Handle, Site, ninf_remote};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::Result;
use crate::table::Table;

const CALLS: usize = 1_000_000;
const WORKERS: usize = 32;
const KILLS: usize = 1_000;
/// Memory and descriptors are read after each, with every worker alive and idle.
const STAGES: usize = 10;
const HANG: Duration = Duration::from_secs(60);
const ALLOWED_MIB: f64 = 2.0;

/// This worker's count of calls, which shows one that was lost or ran twice.
static RUNS: AtomicUsize = AtomicUsize::new(0);

#[ninf_remote]
fn pids() -> (u32, u32) {
    (std::process::id(), std::os::unix::process::parent_id())
}

#[ninf_remote]
fn scale(x: &[u64], by: u64) -> (Vec<u64>, usize) {
    (times(x, by), RUNS.fetch_add(1, SeqCst))
}

#[ninf_remote]
fn scale_by_asking(x: &[u64], mut by: impl FnMut() -> u64) -> (Vec<u64>, usize) {
    (times(x, by()), RUNS.fetch_add(1, SeqCst))
}

fn times(x: &[u64], by: u64) -> Vec<u64> {
    x.iter().map(|x| x.wrapping_mul(by)).collect()
}

struct Worker {
    handle: Handle,
    runs: usize,
}

struct Soak {
    site: Site,
    seed: u64,
    /// Before the call with this number, that seat's worker is killed.
    plan: HashMap<usize, usize>,
    /// Each seat's process, until it is killed.
    seats: Vec<Mutex<Option<OwnedFd>>>,
    /// Every process that was started, with its start time, since numbers are used again.
    started: Mutex<Vec<(u32, Option<String>)>>,
    right: AtomicUsize,
    wrong: AtomicUsize,
    killed: AtomicUsize,
    failed_on_killed: AtomicUsize,
    failed_otherwise: AtomicUsize,
}

pub fn run(_: &Client, table: &mut Table) -> Result {
    let seed = std::env::var("NINF_SOAK_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let (mut random, mut plan) = (fastrand::Rng::with_seed(seed), HashMap::new());
    while plan.len() < KILLS {
        plan.insert(random.usize(..CALLS), random.usize(..WORKERS));
    }
    let soak = Soak {
        // A client of its own, so that its invoke server ends before the processes are counted.
        site: ninf_runtime::init()?.site("local")?,
        seed,
        plan,
        seats: (0..WORKERS).map(|_| Mutex::default()).collect(),
        started: Mutex::default(),
        right: 0.into(),
        wrong: 0.into(),
        killed: 0.into(),
        failed_on_killed: 0.into(),
        failed_otherwise: 0.into(),
    };
    let (progress, watchdog) = channel();
    std::thread::spawn(move || {
        let mut heard = std::iter::repeat_with(|| watchdog.recv_timeout(HANG));
        if heard.find_map(|heard| heard.err()) == Some(RecvTimeoutError::Timeout) {
            eprintln!("the soak hangs: a stage has taken {HANG:?}");
            std::process::exit(1);
        }
    });

    let start = Instant::now();
    let mut workers: Vec<_> = (0..WORKERS).map(|seat| soak.start(seat)).collect();
    let server = pids::remote(&workers[0].handle).call()?.1;
    let server_started = start_time(server);
    let mut samples = Vec::new();
    for stage in 0..STAGES {
        soak.stage(stage, &mut workers);
        samples.push([usage(std::process::id())?, usage(server)?]);
        eprintln!("stage {stage}: (MiB, descriptors) {:.1?}", samples[stage]);
        progress.send(())?;
    }
    let seconds = start.elapsed().as_secs_f64();
    drop((workers, soak.site));

    let mut started = soak.started.into_inner()?;
    started.push((server, server_started));
    let is_left = |(pid, at): &&(u32, Option<String>)| at.is_some() && start_time(*pid) == *at;
    let left = started.iter().filter(is_left).count();
    let [right, wrong, killed, on_killed, otherwise] = [
        soak.right,
        soak.wrong,
        soak.killed,
        soak.failed_on_killed,
        soak.failed_otherwise,
    ]
    .map(AtomicUsize::into_inner);
    let ended = right + wrong + on_killed + otherwise;
    let calls = format!("calls that ended, in {seconds:.0} s");
    let processes = format!("processes left, of {}", started.len());
    for (what, count, least, most) in [
        (calls.as_str(), ended, CALLS, CALLS),
        ("workers killed", killed, KILLS, KILLS),
        ("calls that failed on a killed worker", on_killed, 1, KILLS),
        ("calls that failed otherwise", otherwise, 0, 0),
        ("wrong results", wrong, 0, 0),
        (processes.as_str(), left, 0, 0),
    ] {
        table.count(what, count, least..=most);
    }
    for (at, side) in ["client", "invoke server"].into_iter().enumerate() {
        // The first stage fills the allocator's arenas.
        let [first, last] = [1, STAGES - 1].map(|stage| samples[stage][at]);
        let work = format!("{side}'s memory at the end, beside that at a fifth");
        table.memory(&work, last.0, first.0, ALLOWED_MIB);
        let cells = [
            format!("{side}'s descriptors, likewise"),
            last.1.to_string(),
            first.1.to_string(),
            format!("{:+}", last.1 - first.1),
            "≤ +0".to_owned(),
        ];
        table.row(cells.each_ref().map(String::as_str), last.1 <= first.1);
    }
    pools::run(&progress, table)
}

impl Soak {
    /// A thread per seat makes this stage's calls.
    fn stage(&self, stage: usize, workers: &mut [Worker]) {
        let [first, end] = [stage, stage + 1].map(|stage| stage * CALLS / STAGES);
        let next = &AtomicUsize::new(first);
        std::thread::scope(|scope| {
            for (seat, worker) in workers.iter_mut().enumerate() {
                scope.spawn(move || {
                    let numbers = std::iter::repeat_with(|| next.fetch_add(1, SeqCst));
                    for number in numbers.take_while(|&number| number < end) {
                        self.plan.get(&number).inspect(|&&seat| self.kill(seat));
                        self.call(number, seat, worker);
                    }
                });
            }
        });
        for (seat, worker) in workers.iter_mut().enumerate() {
            if self.was_killed(seat) {
                self.replace(seat, worker);
            }
        }
    }

    fn start(&self, seat: usize) -> Worker {
        let handle = self.site.handle().unwrap();
        let (pid, _) = pids::remote(&handle).call().unwrap();
        self.started.lock().unwrap().push((pid, start_time(pid)));
        let process = pidfd_open(Pid::from_raw(pid as i32).unwrap(), PidfdFlags::empty());
        *self.seats[seat].lock().unwrap() = Some(process.unwrap());
        Worker { handle, runs: 0 }
    }

    fn replace(&self, seat: usize, worker: &mut Worker) {
        // It may or may not have been seen to die by now.
        let _ = worker.handle.close();
        *worker = self.start(seat);
    }

    /// Kills that seat's worker, or the next one that is alive.
    fn kill(&self, seat: usize) {
        let mut seats = self.seats.iter().cycle().skip(seat);
        let process = seats.find_map(|seat| seat.lock().unwrap().take());
        pidfd_send_signal(process.unwrap(), Signal::KILL).unwrap();
        self.killed.fetch_add(1, SeqCst);
    }

    fn was_killed(&self, seat: usize) -> bool {
        self.seats[seat].lock().unwrap().is_none()
    }

    fn call(&self, number: usize, seat: usize, worker: &mut Worker) {
        let mut random = fastrand::Rng::with_seed(self.seed << 32 | number as u64);
        let longest = if random.u8(..) == 0 { 1 << 17 } else { 64 };
        let (by, length) = (random.u64(..), random.usize(..longest));
        let x: Vec<_> = (0..length).map(|_| random.u64(..)).collect();
        let handle = &worker.handle;
        let result = match random.u8(..8) {
            0 => scale_by_asking::remote(handle, &x, || by).call(),
            1 | 2 => (scale::remote(handle, &x, by).submit()).and_then(|session| session.wait()),
            _ => scale::remote(handle, &x, by).call(),
        };
        let counter = match &result {
            Ok(got) if *got == (times(&x, by), worker.runs) => &self.right,
            Ok(_) => &self.wrong,
            Err(error)
                if self.was_killed(seat)
                    && error.kind() == ErrorKind::WorkerLost
                    && error.to_string().contains("SIGKILL") =>
            {
                &self.failed_on_killed
            }
            Err(error) => {
                eprintln!("call {number}: {error:?}");
                &self.failed_otherwise
            }
        };
        counter.fetch_add(1, SeqCst);
        worker.runs += 1;
        if result.is_err() {
            self.replace(seat, worker);
        }
    }
}

/// `None` once the process has ended and been reaped.
fn start_time(pid: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(stat.rsplit_once(") ")?.1.split(' ').nth(19)?.to_owned())
}

/// A process's MiB and open descriptors. Shared pages come and go with workers, and would hide a leak.
fn usage(pid: u32) -> Result<(f64, i64)> {
    process::trim();
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))?.count();
    Ok((process::anonymous_mib(pid), descriptors as i64))
}
