//! Waiting for a ring, in three stages: spinning, a nap on a futex, and then sleep on the socket.
//!
//! A futex is the cheaper to wake, but only the socket shows that the peer has died. A sleeper
//! signs in, then looks at the ring once more; a writer publishes, then looks for sleepers. So
//! one of the two always sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::platform::{self, AtomicU32, Bell, Instant, fence, lock};
use super::ring::{Half, Rings};

/// The longest that a peer's death goes unnoticed.
const NAP: Duration = Duration::from_millis(10);

/// Words by which one side's sleepers are woken.
#[derive(Clone, Copy)]
enum Word {
    /// Counts wakes in twos. It is odd while someone naps.
    Futex,
    /// How many sleep on the socket.
    Pollers,
    /// Whether a byte is on its way through the socket.
    Rung,
    /// How many sleepers wait for room.
    Writers,
}

/// Counts a sleeper in a word for as long as it lives.
struct Signed<'a>(&'a Rings, Word);

impl Drop for Signed<'_> {
    fn drop(&mut self) {
        self.0.count(self.1, -1);
    }
}

impl Rings {
    #[inline]
    fn word(&self, half: Half, word: Word) -> &AtomicU32 {
        self.memory.word(half.sleepers() + 4 * word as usize)
    }

    fn sign(&self, word: Word) -> Signed<'_> {
        self.count(word, 1);
        fence(SeqCst);
        Signed(self, word)
    }

    /// Publishes a copy of the count, so that a stray write does not put it out for good.
    fn count(&self, word: Word, change: i32) {
        let count = &mut lock(&self.sleepers)[word as usize];
        *count = count.wrapping_add_signed(change);
        self.word(self.own, word).store(*count, Relaxed);
    }

    /// Has the peer ring again, in case a stray write has told it that it already has.
    pub(super) fn rearm(&self) {
        // A plain store would do, but loom cannot order one against the peer's swap.
        self.word(self.own, Word::Rung).swap(0, SeqCst);
    }

    #[inline]
    pub(super) fn peer_wants_room(&self) -> bool {
        self.word(self.peer, Word::Writers).load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn has_poller(&self) -> bool {
        self.word(self.peer, Word::Pollers).load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn wake_peer(&self) {
        let futex = self.word(self.peer, Word::Futex);
        if futex.load(Relaxed) % 2 == 1 {
            end_naps(futex);
        }
        if self.has_poller() && self.word(self.peer, Word::Rung).swap(1, SeqCst) == 0 {
            platform::send_byte(&self.socket);
        }
    }

    /// Has this side's nappers look at their bells.
    pub fn nudge(&self) {
        fence(SeqCst);
        end_naps(self.word(self.own, Word::Futex));
    }

    pub fn hang_up(&self) {
        self.is_stirred.store(true, SeqCst);
        self.nudge();
    }

    /// Empties the socket if a sleeper saw something there. Returns whether it has ended.
    /// The ring must be read afterwards.
    #[inline]
    pub(super) fn answer_listener(&self) -> bool {
        if !self.is_stirred.load(Relaxed) {
            return false;
        }
        self.is_stirred.store(false, SeqCst);
        match platform::drain(&self.socket) {
            Some(true) => {
                self.rearm();
                fence(SeqCst);
                false
            }
            Some(false) => false,
            None => {
                self.is_stirred.store(true, SeqCst);
                true
            }
        }
    }

    /// Sleeps until there is input (or room, if `write`), the bell rings, or the time is up.
    #[inline]
    pub fn wait(&self, write: bool, bell: Option<&Bell>, limit: Option<Duration>) -> bool {
        let is_ready = || {
            std::hint::spin_loop();
            self.fetch_next();
            self.is_ready(write) || bell.is_some_and(Bell::is_rung)
        };
        let is_slow = self.is_slow.load(Relaxed);
        let woken = (!is_slow && platform::spin(16, is_ready))
            || self.sleep(write, bell, limit.unwrap_or(Duration::MAX));
        bell.inspect(|bell| bell.silence());
        woken
    }

    fn sleep(&self, write: bool, bell: Option<&Bell>, limit: Duration) -> bool {
        let is_ready = || self.is_ready(write) || bell.is_some_and(Bell::is_rung);
        let _writer = write.then(|| self.sign(Word::Writers));
        let (start, futex) = (Instant::now(), self.word(self.own, Word::Futex));
        if !self.is_slow.swap(false, Relaxed) {
            let seen = futex.fetch_or(1, SeqCst) | 1;
            fence(SeqCst);
            if is_ready() || !platform::sleep_on(futex, seen, limit.min(NAP)) {
                return true;
            }
            // Otherwise the peer would make a system call to wake nobody.
            end_naps(futex);
        }
        let _poller = self.sign(Word::Pollers);
        if is_ready() {
            return true;
        }
        let left = limit.saturating_sub(start.elapsed());
        let woken = platform::sleep_on_socket(&self.socket, bell, left);
        self.is_stirred.fetch_or(woken, SeqCst);
        self.is_slow.store(start.elapsed() > NAP, Relaxed);
        woken
    }

    /// As `wait`, for a task. Unless it `listens`, only the peer's end is sure to wake it.
    pub async fn ready(&self, write: bool, listens: bool) {
        let _writer = write.then(|| self.sign(Word::Writers));
        let _poller = listens.then(|| self.sign(Word::Pollers));
        if !(listens && self.is_ready(write)) {
            platform::socket_ready(&self.socket).await;
            self.is_stirred.store(true, SeqCst);
        }
    }
}

/// Changes the word to an even one, so that whoever is about to nap does not either.
fn end_naps(futex: &AtomicU32) {
    // No loop, which a peer could keep going. Adding 2 changes it even if another waker comes between.
    if futex.fetch_add(2, SeqCst) % 2 == 1 {
        futex.fetch_and(!1, SeqCst);
        platform::wake_all(futex);
    }
}
