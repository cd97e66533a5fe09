//! Heartbeats: when to send one, and how long the peer has been silent. Both ends have one.

use std::time::{Duration, Instant};

use super::{Kind, Outbox};

/// Beyond this, a silence is no longer put down to a slow link.
const MOST_SILENCE: Duration = Duration::from_secs(600);
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(5);
/// A peer that leaves this much unread gains nothing from more heartbeats.
const UNREAD: usize = 1 << 20;

pub(crate) struct Heartbeat {
    /// A `Ping` carries the microseconds since this, and its `Pong` brings them back.
    origin: Instant,
    last: Instant,
    next: Instant,
    interval: Duration,
    heard: bool,
    silence: Duration,
    slowest: Duration,
}

/// How often to beat so that several beats fit into `limit`.
pub(crate) fn interval_for(limit: Duration) -> Duration {
    (limit / 8).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
}

impl Heartbeat {
    pub fn new(now: Instant, interval: Duration) -> Self {
        // A worker's interval is the peer's word, and a huge one would overflow the clock.
        let interval = interval.min(LONGEST_INTERVAL);
        let (silence, slowest) = (Duration::ZERO, Duration::ZERO);
        Self {
            origin: now,
            last: now,
            next: now + interval,
            interval,
            heard: true,
            silence,
            slowest,
        }
    }

    /// Any bytes count, so a long transfer needs no heartbeats to get through it.
    pub fn hear(&mut self) {
        self.heard = true;
    }

    pub fn next(&self) -> Instant {
        self.next
    }

    pub fn set_interval(&mut self, interval: Duration) {
        self.interval = interval.min(LONGEST_INTERVAL);
        self.next = self.next.min(self.last + self.interval);
    }

    /// Sends a heartbeat if one is due, and then gives the time that it stands for.
    pub fn beat(&mut self, now: Instant, outbox: &mut Outbox) -> Option<Duration> {
        if now < self.next {
            return None;
        }
        // Time in which this process was stopped or its machine asleep is not the peer's silence.
        let elapsed = (now - self.last).min(2 * self.interval);
        self.silence = if std::mem::take(&mut self.heard) {
            Duration::ZERO
        } else {
            self.silence + elapsed
        };
        (self.last, self.next) = (now, now + self.interval);
        signal(outbox, Kind::Ping, self.token(now));
        Some(elapsed)
    }

    /// What a `Ping` sent now carries.
    pub fn token(&self, now: Instant) -> u64 {
        (now - self.origin).as_micros() as u64
    }

    pub fn on_ping(&self, token: u64, outbox: &mut Outbox) {
        signal(outbox, Kind::Pong, token);
    }

    pub fn on_pong(&mut self, token: u64, now: Instant) {
        let round_trip = (now - self.origin).saturating_sub(Duration::from_micros(token));
        self.slowest = round_trip.max(self.slowest - self.slowest / 32);
    }

    pub fn silence(&self) -> Duration {
        if self.heard {
            Duration::ZERO
        } else {
            self.silence
        }
    }

    /// The silence to allow on this link: `least`, or more if its round trips have been long.
    pub fn adapt(&self, least: Duration) -> Duration {
        least.max(self.slowest.saturating_mul(10).min(MOST_SILENCE))
    }
}

fn signal(outbox: &mut Outbox, kind: Kind, token: u64) {
    if outbox.unsent() < UNREAD {
        outbox.signal(kind, token);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_interval_from_the_peer_does_not_overflow_the_clock() {
        let now = Instant::now();
        let mut heartbeats = Heartbeat::new(now, Duration::MAX);
        assert_eq!(heartbeats.next(), now + LONGEST_INTERVAL);
        heartbeats.set_interval(Duration::MAX);
        heartbeats.beat(heartbeats.next(), &mut Outbox::default());
        assert_eq!(heartbeats.next(), now + 2 * LONGEST_INTERVAL);
    }
}
