//! The library's one thread, which looks after every connection that no caller is driving.
//!
//! It stays off a socket while callers use it, because being woken by each reply would slow them.
//! It looks every [`TICK`] instead, and takes over after a whole tick without a caller, or at once
//! for a future.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};
use tokio::sync::Notify;

use super::connection::Connection;
use super::job::Job;
use super::launcher::LiveWorkers;
use crate::transport::Port;
use crate::{Error, Result, lock};

const TICK: Duration = Duration::from_millis(5);
/// How long to wait for word that a worker has gone, after asking for it to be ended.
const REPORT_WAIT: Duration = Duration::from_secs(3);
/// How long a stop waits for callbacks that are still running.
const LAST_CALLBACKS: Duration = Duration::from_millis(250);
/// Callbacks may be written for a main thread, so they get as much stack as one.
const STACK: usize = 8 << 20;

thread_local!(static IS_LIBRARY_THREAD: Cell<bool> = const { Cell::new(false) });

/// What the supervisor is doing about a connection, so that others know when to summon it.
#[derive(Clone, Copy)]
pub(super) enum Post {
    /// The supervisor is about to look.
    Summoned,
    /// The supervisor looks again after a tick.
    Ticking,
    /// A caller is in a long wait, the worker has yet to connect, or a file holds up the input.
    Away { until: Option<Instant> },
    /// The supervisor sleeps on the socket. Unless it `listens`, only a close is sure to wake it.
    Watching {
        write: bool,
        listens: bool,
        until: Option<Instant>,
    },
    /// The supervisor waits to hear that the worker's process has ended.
    Burying,
}

/// The number of connections that the supervisor has not finished with.
static SUPERVISED: AtomicUsize = AtomicUsize::new(0);
static RUNTIME: Mutex<Option<Running>> = Mutex::new(None);

/// The supervisor's runtime, what stops it, and its thread.
type Running = (Handle, Arc<Notify>, JoinHandle<()>);

/// The runtime of the supervisor's thread, which starts on first use.
pub(super) fn runtime() -> Result<Handle> {
    let mut slot = lock(&RUNTIME);
    if let Some((handle, ..)) = &*slot {
        return Ok(handle.clone());
    }
    let start = || {
        let runtime = Builder::new_current_thread()
            .enable_all()
            // Callbacks may wait for each other, as at a barrier, so each needs a thread.
            .max_blocking_threads(1 << 20)
            .thread_name("ninf-callback")
            .thread_stack_size(STACK)
            .build()?;
        let (handle, stop) = (runtime.handle().clone(), Arc::new(Notify::new()));
        let stopped = stop.clone();
        let thread = std::thread::Builder::new()
            .name("ninf-supervisor".to_owned())
            .spawn(move || {
                mark_library_thread();
                runtime.block_on(stopped.notified());
                runtime.shutdown_timeout(LAST_CALLBACKS);
            })?;
        std::io::Result::Ok((handle, stop, thread))
    };
    let started = start().map_err(|error| Error::system("start Ninf's thread", error))?;
    Ok(slot.insert(started).0.clone())
}

/// Ends the thread, so that a leak checker finds nothing of it, unless a worker still needs it.
pub(crate) fn stop() {
    let running = lock(&RUNTIME).take_if(|_| SUPERVISED.load(Ordering::SeqCst) == 0);
    if let Some((_, stop, thread)) = running {
        stop.notify_one();
        let _ = thread.join();
    }
}

/// Marks this thread as one that reports workers' ends, so it must never wait for one.
pub(super) fn mark_library_thread() {
    IS_LIBRARY_THREAD.set(true);
}

pub(crate) fn is_library_thread() -> bool {
    IS_LIBRARY_THREAD.get()
}

/// Runs the user's hook. Its panic has been printed, and must not stop the news of workers' ends.
pub(super) fn run_hook(hook: impl FnOnce()) {
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(hook));
}

/// Runs a submitted call's callback where it cannot hold up supervision.
pub(super) fn run_callback(run: impl FnOnce() + Send + 'static) {
    // A connection exists only once the runtime does.
    let _ = runtime().map(|runtime| runtime.spawn_blocking(run));
}

/// Looks after one connection until its worker has gone.
pub(super) async fn supervise(connection: Arc<Connection>, job: Arc<Job>, live: Arc<LiveWorkers>) {
    SUPERVISED.fetch_add(1, Ordering::SeqCst);
    while let Some((socket, until)) = look(&connection) {
        wait(&connection, socket, until).await;
        // A busy socket is always ready, and other connections need their turns.
        tokio::task::yield_now().await;
    }

    let is_last = job.release(&connection);
    let (is_unreported, index) = {
        let mut state = connection.lock();
        state.post = Post::Burying;
        (state.status.is_unreported(), state.status.index)
    };
    if !is_last
        && index.is_none()
        && let Some(surplus) = job.take_surplus()
    {
        let job = job.clone();
        let _ = tokio::task::spawn_blocking(move || job.end(Some(surplus))).await;
    }
    if is_last || (is_unreported && index.is_some()) {
        let ending = tokio::task::spawn_blocking(move || {
            let killed = is_unreported && index.is_some() && job.end(index);
            (is_last && job.end(None)) || killed
        });
        let agreed = ending.await.unwrap_or(false);
        let mut until = Instant::now() + REPORT_WAIT;
        while agreed
            && index.is_some()
            && connection.lock().status.is_unreported()
            && Instant::now() < until
        {
            let has_written = super::streams::watch_writes();
            wait(&connection, None, Some(until)).await;
            // The report comes behind the worker's output, which a slow reader holds up.
            if has_written() {
                until = Instant::now() + REPORT_WAIT;
            }
        }
    }
    // A program that exits next must not leave half-written files behind.
    if connection.files.has_thread() {
        let files = connection.files.clone();
        let _ = tokio::task::spawn_blocking(move || files.close()).await;
    }
    SUPERVISED.fetch_sub(1, Ordering::SeqCst);
    let mut state = connection.lock();
    (state.released, state.machine.effects.changed) = (true, true);
    drop(state);
    live.remove_one();
}

type Watch = Option<(Port, bool, bool)>;

/// Does what is due, and says what to wait for. `None` when the worker's life is over.
fn look(connection: &Connection) -> Option<(Watch, Option<Instant>)> {
    let now = Instant::now();
    let mut state = connection.lock();
    state.expire(now);
    let visited = std::mem::take(&mut state.visited);
    let takes_over = !state.is_attended() && (!visited || state.is_urgent());
    // Whoever waited for this reply will probably wait for another, and need not summon it again.
    let was_awaited = state.machine.has_sleepers();
    if takes_over {
        state.receive();
    }
    // A caller moves its own transfer, since this thread would take the worker's core.
    if takes_over || !state.machine.is_sending() {
        state.send();
    }
    let (write, until) = (state.wants_write(), state.next_look());
    let (post, next) = match state.port() {
        _ if state.status.is_over() => (Post::Summoned, None),
        Some(port) if takes_over => {
            let listens = port.is_always_heard() || was_awaited || state.needs_listener();
            let post = Post::Watching {
                write,
                listens,
                until,
            };
            (post, Some((Some((port, write, listens)), until)))
        }
        Some(_) if visited => (Post::Ticking, Some((None, Some(now + TICK)))),
        _ => (Post::Away { until }, Some((None, until))),
    };
    state.post = post;
    next
}

/// Waits until the supervisor is summoned, the socket is ready or the time has come.
async fn wait(connection: &Connection, watch: Watch, until: Option<Instant>) {
    let mut summons = pin!(connection.summons.notified());
    let mut socket = pin!(watch.map(|(port, write, listens)| port.ready(write, listens)));
    let mut time = pin!(until.map(|until| tokio::time::sleep_until(until.into())));
    poll_fn(|context| {
        let any = summons.as_mut().poll(context).is_ready()
            || socket
                .as_mut()
                .as_pin_mut()
                .is_some_and(|socket| socket.poll(context).is_ready())
            || time
                .as_mut()
                .as_pin_mut()
                .is_some_and(|time| time.poll(context).is_ready());
        if any { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
