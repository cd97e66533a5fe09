//! A worker that is an MPI job. Rank 0 serves the client, and the others run what it announces.

mod share;
mod table;

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) use self::table::Table;
use super::compiled::invoke;
use super::isolation::Start;
use super::registry::{Code, CompiledMethod};
use super::{Fault, Registry, Served, State, native};
use crate::marshal::Signature;
use crate::{Value, os};

/// The first word of an announcement. The second is a method's fingerprint, or a path's length.
const RUN: u64 = 1;
const END: u64 = 0;
const ENTER: u64 = 2;
const PREPARE: u64 = 3;
const NO_TASK: u64 = u64::MAX;
const LOOK_FOR_LAUNCHER: Duration = Duration::from_millis(250);

/// A rank that exits prints this. Rank 0 is then killed, so only this stops a repeat.
pub(crate) const RANK_STOPPED: &str = "ninf: the routine has ended a rank, as by `STOP` or `exit`";

static RANK: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
static IS_IN_ROUTINE: AtomicBool = AtomicBool::new(false);

/// Whether this process is a rank other than 0.
pub(super) fn is_follower() -> bool {
    rank().is_some_and(|rank| rank > 0)
}

/// This process's rank, if it is one of an MPI job.
pub(super) fn rank() -> Option<usize> {
    RANK.get().copied()
}

pub(super) struct Ranks {
    mpi: &'static Table,
    rank: u32,
    /// The entries whose BLACS has been started. The last is the one to end it.
    blacs: Vec<&'static Table>,
}

impl Ranks {
    /// Starts MPI. Without MPI entries there is none: then the first process to reach the client
    /// is the worker, and the rest are turned away.
    pub fn start(expected: u32) -> Option<Self> {
        end_with_launcher();
        let mpi = Registry::get().mpi?;
        let (rank, size) = mpi.init();
        if size == 1 && expected > 1 {
            eprintln!(
                "ninf: each of the {expected} ranks found itself alone, so the MPI launcher is not \
                 that of the library which the program was built with; see `mpi_command`"
            );
            os::exit_at_once(1);
        }
        RANK.get_or_init(|| rank as usize);
        let blacs = Vec::new();
        Some(Self { mpi, rank, blacs })
    }

    pub fn is_first(&self) -> bool {
        self.rank == 0
    }

    /// On rank 0: runs a method on every rank.
    pub fn lead(
        &mut self,
        compiled: &CompiledMethod,
        state: &mut State,
        values: &mut [Value],
    ) -> Served {
        // Refusals must come now, before the other ranks wait for us in the routine.
        match compiled.code {
            Code::Native(_) => native::check(compiled.routine.method(), values)?,
            Code::Unusable(_) => return invoke(compiled, state, values),
            Code::Rust(_) | Code::Command(_) => {}
        }
        self.mpi.announce([RUN, compiled.routine.fingerprint()]);
        self.run(compiled, state, values);
        Ok(())
    }

    /// On rank 0: has the others write out their files, and then change to this folder.
    pub fn enter(&self, folder: &Path) {
        let mut folder = folder.as_os_str().as_bytes().to_vec();
        self.mpi.announce([ENTER, folder.len() as u64]);
        self.mpi.broadcast(&mut folder);
        self.mpi.barrier();
    }

    /// On rank 0: gives each of the others the task's number, and random streams of its own.
    pub fn prepare(&self, compiled: &CompiledMethod, start: Start) {
        self.mpi.announce([PREPARE, compiled.routine.fingerprint()]);
        let mut words = [start.task.unwrap_or(NO_TASK), start.seed].map(u64::to_le_bytes);
        self.mpi.broadcast(words.as_flattened_mut());
    }

    /// Runs a rank other than 0, until the process ends.
    pub fn follow(mut self) -> ! {
        let mut state = State::default();
        os::before_exit(|status| {
            if IS_IN_ROUTINE.load(Ordering::Relaxed) && !os::is_forked_child() {
                os::flush_all();
                eprintln!("{RANK_STOPPED}, with status {status}");
            }
        });
        while let [order @ RUN..=PREPARE, word] = self.mpi.announce([END, 0]) {
            if order == ENTER {
                let mut folder = vec![0; word as usize];
                self.mpi.broadcast(&mut folder);
                os::flush_all();
                // A host that lacks the work directory stays where it was started.
                let _ = std::env::set_current_dir(OsStr::from_bytes(&folder));
                self.mpi.barrier();
                continue;
            }
            let Some(compiled) = Registry::get().find(word) else {
                self.fail("its program is not the same as rank 0's");
            };
            if order == PREPARE {
                let mut words = [[0; 8]; 2];
                self.mpi.broadcast(words.as_flattened_mut());
                let [task, seed] = words.map(u64::from_le_bytes);
                let start = Start {
                    task: (task != NO_TASK).then_some(task),
                    seed: seed ^ u64::from(self.rank).wrapping_mul(0x9e37_79b9_7f4a_7c15),
                };
                start.apply(compiled);
                continue;
            }
            let params = &compiled.routine.method().params;
            let mut values: Vec<_> = params.iter().map(|_| Value::default()).collect();
            IS_IN_ROUTINE.store(true, Ordering::Relaxed);
            self.run(compiled, &mut state, &mut values);
            IS_IN_ROUTINE.store(false, Ordering::Relaxed);
        }
        drop(state);
        self.finalize();
        std::process::exit(0)
    }

    /// On rank 0: lets the others go.
    pub fn dismiss(self) {
        self.mpi.announce([END, 0]);
        self.finalize();
    }

    fn run(&mut self, compiled: &CompiledMethod, state: &mut State, values: &mut [Value]) {
        if let Some(table) = compiled.mpi
            && let Some(start) = table.start_blacs
            && !self.blacs.iter().any(|it| std::ptr::eq(*it, table))
        {
            start();
            self.blacs.push(table);
        }
        let (routine, is_rust) = (compiled.routine, matches!(compiled.code, Code::Rust(_)));
        let method = routine.method();
        for (param, value) in method.params.iter().zip(values.iter_mut()) {
            if let Err(error) = self.share(param, value, is_rust) {
                let error = Signature::of(method).blame(param, error);
                self.fail(format_args!("{routine}: {error}"));
            }
        }
        // The other ranks may be waiting for this one, so a failure must end them all.
        match invoke(compiled, state, values) {
            Ok(()) => {}
            Err(Fault::Failed(error)) => self.fail(format_args!("{routine}: {error}")),
            Err(Fault::Raised(_)) => self.fail(format_args!("{routine} failed")),
        }
        // A call succeeds only once it has succeeded on every rank.
        self.mpi.barrier();
    }

    fn finalize(self) {
        // Entries mostly share one BLACS, which cannot be ended twice.
        if let Some(exit) = self.blacs.last().and_then(|table| table.exit_blacs) {
            exit();
        }
        (self.mpi.finalize)();
    }

    fn fail(&self, why: impl Display) -> ! {
        eprintln!("ninf: rank {}: {why}", self.rank);
        (self.mpi.abort)();
        os::exit_at_once(1)
    }
}

/// A launcher that is killed cannot end its ranks. The kernel's own signal for a parent's death
/// would not do, as it also comes when the thread that started us ends.
fn end_with_launcher() {
    let launcher = std::os::unix::process::parent_id();
    let watch = move || {
        os::leave_signals_to_other_threads();
        while std::os::unix::process::parent_id() == launcher {
            std::thread::sleep(LOOK_FOR_LAUNCHER);
        }
        os::exit_at_once(1)
    };
    let _ = std::thread::Builder::new()
        .name("ninf-launcher".to_owned())
        .spawn(watch);
}
