//! Runs a program for a call, and ends whatever that leaves running.

use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ninf_invoke::Ending;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, PidfdFlags, Signal};

use super::is_cancelled;

/// How often a running program's call is checked for a cancel.
const TICK: Duration = Duration::from_millis(20);
/// Before Linux 5.3 nothing wakes the worker when the process has ended.
const SHORT_TICK: Duration = Duration::from_micros(500);
/// A cancelled program has this long to clean up, as an MPI launcher must. So has a process such as
/// `tee` to finish, once the program has ended.
const GRACE: Duration = Duration::from_secs(1);

/// Runs a program to its end, for at most `limit`, or until the running call is cancelled. `print`
/// gets what it writes, and whether that is to standard error. All the processes that it has
/// started are then ended.
pub fn run_program(
    command: &mut Command,
    limit: Option<Duration>,
    mut print: impl FnMut(bool, &[u8]) -> io::Result<()>,
) -> io::Result<Ending> {
    // What the program leaves running then becomes this worker's child, and can be found.
    process::set_child_subreaper(Some(process::getpid()))?;
    let earlier = children();
    // Workers have this so that their output shows at once, but it slows a program down.
    command.env_remove("GFORTRAN_UNBUFFERED_PRECONNECTED");
    if let Some(folder) = command.get_current_dir().map(ToOwned::to_owned) {
        command.env("PWD", folder);
    }
    // In a group of its own, a script's `kill 0` spares the worker.
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = match command.process_group(0).spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Ending::NotStarted(error.to_string())),
    };
    let stdout = child.stdout.take().map(OwnedFd::from);
    let mut pipes = [stdout, child.stderr.take().map(OwnedFd::from)].map(|it| it.map(Into::into));
    let ending = follow(&mut child, &mut pipes, limit, &mut print).and_then(|ending| {
        let ended = Instant::now();
        while pipes.iter().any(Option::is_some) && ended.elapsed() < GRACE && !is_cancelled() {
            pass_output(&mut pipes, None, TICK, &mut print)?;
        }
        Ok(ending)
    });
    end_children(&earlier);
    // A process that could not be ended may hold a pipe open, so nothing waits for its end.
    while ending.is_ok() && pass_output(&mut pipes, None, Duration::ZERO, &mut print)? {}
    ending
}

type Pipes = [Option<io::PipeReader>; 2];
type Print<'a> = &'a mut dyn FnMut(bool, &[u8]) -> io::Result<()>;

fn follow(
    child: &mut Child,
    pipes: &mut Pipes,
    limit: Option<Duration>,
    print: Print<'_>,
) -> io::Result<Ending> {
    let (id, mut cancelled) = (Pid::from_child(child), None);
    let (started, mut exceeded) = (Instant::now(), None);
    let watch = process::pidfd_open(id, PidfdFlags::empty()).ok();
    loop {
        let is_blind = watch.is_none() && pipes.iter().all(Option::is_none);
        let tick = if is_blind { SHORT_TICK } else { TICK };
        pass_output(pipes, watch.as_ref(), tick, print)?;
        if let Some(status) = child.try_wait()? {
            return Ok(match (exceeded, status.signal()) {
                (Some(limit), _) => Ending::Described(format!("timed out after {limit:?}")),
                (None, Some(signal)) => Ending::Signalled(signal),
                (None, None) => Ending::Exited(status.code().unwrap_or_default()),
            });
        }
        exceeded = limit.filter(|it| started.elapsed() > *it);
        if cancelled.is_none() && (exceeded.is_some() || is_cancelled()) {
            cancelled = Some(Instant::now());
            let _ = process::kill_process_group(id, Signal::TERM);
        } else if cancelled.is_some_and(|it| it.elapsed() > GRACE) {
            child.kill()?;
        }
    }
}

/// Waits for the pipes or for `watch`, and reads once from each pipe that is ready, if any is.
fn pass_output(
    pipes: &mut Pipes,
    watch: Option<&OwnedFd>,
    limit: Duration,
    print: Print<'_>,
) -> io::Result<bool> {
    let open = pipes.iter().flatten().map(AsFd::as_fd);
    let all = open.chain(watch.map(AsFd::as_fd));
    let mut all = Vec::from_iter(all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
    let _ = poll(&mut all, limit.try_into().ok().as_ref());
    let mut ready = Vec::from_iter(all.iter().map(|it| !it.revents().is_empty())).into_iter();
    let mut was_ready = false;
    for (at, slot) in pipes.iter_mut().enumerate() {
        if let Some(pipe) = slot
            && ready.next() == Some(true)
        {
            let mut room = [0; 16 << 10];
            match pipe.read(&mut room)? {
                0 => *slot = None,
                count => print(at == 1, &room[..count])?,
            }
            was_ready = true;
        }
    }
    Ok(was_ready)
}

/// Removes a program's directory, even if that has made parts of it read-only.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    fn open_up(folder: &Path) -> io::Result<()> {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        let entries = folder.read_dir()?.flatten();
        let mut inner = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
        inner.try_for_each(|it| open_up(&it.path()))
    }

    match fs::remove_dir(folder).or_else(|_| fs::remove_dir_all(folder)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            open_up(folder).and_then(|()| fs::remove_dir_all(folder))
        }
        _ => Ok(()),
    }
}

/// The children of this process, zombies included.
pub(super) fn children() -> Vec<Pid> {
    use process::{WaitId, WaitIdOptions as Options};
    // This check is far quicker than reading the lists, and usually there is no child.
    if process::waitid(
        WaitId::All,
        Options::EXITED | Options::NOHANG | Options::NOWAIT,
    )
    .is_err()
    {
        return Vec::new();
    }
    let threads = std::fs::read_dir("/proc/self/task")
        .into_iter()
        .flatten()
        .flatten();
    let lists = threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok());
    let lists = Vec::from_iter(lists);
    let ids = lists.iter().flat_map(|list| list.split_whitespace());
    ids.filter_map(|id| Pid::from_raw(id.parse().ok()?))
        .collect()
}

/// Gives what a task has left running a moment to end by itself. The `tee` or `gzip` behind a `popen`
/// that is never closed is still writing its file.
pub(super) fn await_children(earlier: &[Pid]) {
    let start = Instant::now();
    let is_running = |it: &Pid| {
        let reap = || process::waitpid(Some(*it), process::WaitOptions::NOHANG);
        !earlier.contains(it) && matches!(reap(), Ok(None))
    };
    // A child that has just ended may have left children of its own, so the list is read again.
    while children().iter().any(|it| !earlier.contains(it)) && start.elapsed() < GRACE {
        if is_cancelled() {
            return;
        } else if children().iter().filter(|it| is_running(it)).count() > 0 {
            std::thread::sleep(SHORT_TICK);
        }
    }
}

/// Ends what a task has left running, which could otherwise write into the next task's directory.
pub(super) fn end_children(earlier: &[Pid]) {
    loop {
        let mut left = children();
        left.retain(|it| !earlier.contains(it));
        // One that has become another user's cannot be ended, and so is not waited for.
        left.retain(|&it| process::kill_process(it, Signal::KILL).is_ok());
        if left.is_empty() {
            return;
        }
        for child in left {
            let _ = process::waitpid(Some(child), process::WaitOptions::empty());
        }
    }
}
