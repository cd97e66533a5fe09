//! Logs in again to a far end that is still there, at its
//! [reattach point](crate::carrier::reattach_point).

use std::ffi::OsStr;
use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::advice;
use super::options::Destination;
use super::process::Process;
use super::shell::{Shell, StepError};
use crate::carrier::mux::{Link, Side};
use crate::carrier::resumable_stream::{LinkEnd, ResumableStream};
use crate::protocol::printable;
use crate::{Ending, os, spawn_thread};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Fresh attempts find a healed network sooner than the kernel's ever slower retries. It doubles
/// whenever it runs out, for logins that are slow.
const FIRST_LIMIT: Duration = Duration::from_secs(10);
const ENDING: &str = "the invoke server is ending";

/// Why a session ended, if more is known than how ssh did; and ssh's end and error output.
pub type Outcome = (Option<String>, Option<Ending>, String);

pub struct Reattach {
    pub destination: Destination,
    pub alarm: Arc<PipeReader>,
    /// What the far end gave as its address.
    pub reattach_point: Vec<u8>,
    pub login_timeout: Duration,
}

enum LoginFailure {
    Temporary(String),
    Permanent(String),
}

impl Reattach {
    /// Gives a link that outlasts `process`, and where its outcome will be once it has closed.
    pub fn start(self, process: Process, link: Link) -> io::Result<(Link, Receiver<Outcome>)> {
        let (resumable, lasting) = ResumableStream::new(Side::Near, self.destination.reconnect)?;
        let (tell, outcome) = mpsc::channel();
        // Each later ssh dies with this thread.
        spawn_thread("ninf-resume", move || {
            let _ = tell.send(self.run(resumable, process, link));
        })?;
        Ok((lasting, outcome))
    }

    fn run(&self, mut resumable: ResumableStream, mut process: Process, mut link: Link) -> Outcome {
        loop {
            let why = resumable.carry(&mut resumable.attach(link), None);
            let deadline = Instant::now() + self.destination.reconnect;
            if matches!(why, LinkEnd::Silent(_)) {
                process.abort();
            }
            let (ending, errors) = process.finish();
            let cause = match (why, &ending) {
                (LinkEnd::Ended, _) => return (None, ending, errors),
                (LinkEnd::Garbled(why), _) => return (Some(why), ending, errors),
                (LinkEnd::Silent(time), _) => format!("the site was silent for {time:?}"),
                (_, Some(ending)) => format!("ssh {ending}"),
                (_, None) => "ssh closed its output".to_owned(),
            };
            (process, link) = match self.log_in(deadline) {
                Ok(login) => login,
                Err(why) => return (Some(format!("{cause}, and {why}")), ending, errors),
            };
        }
    }

    fn log_in(&self, deadline: Instant) -> Result<(Process, Link), String> {
        let (mut pause, mut limit) = (FIRST_PAUSE, FIRST_LIMIT);
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let started = Instant::now();
            let last = match self.attempt(limit.min(self.login_timeout).min(left)) {
                Ok(login) => return Ok(login),
                Err(LoginFailure::Permanent(why)) => return Err(why),
                Err(LoginFailure::Temporary(why)) => why,
            };
            if started.elapsed() >= limit {
                limit *= 2;
            }
            let resume = deadline.min(Instant::now() + pause);
            let alarm = [(self.alarm.as_fd(), PollFlags::IN)];
            if !matches!(os::wait_ready(alarm, Some(resume)), Ok([false])) {
                return Err(ENDING.to_owned());
            }
            if resume == deadline {
                return Err(format!(
                    "no new login succeeded in {:?} ({last}); check the network, or raise \
                     `reconnect_timeout`",
                    self.destination.reconnect
                ));
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn attempt(&self, limit: Duration) -> Result<(Process, Link), LoginFailure> {
        // Nobody may be there to answer a prompt, and each attempt could send a code to a phone.
        let (mut process, link) =
            Process::start(&self.destination, None).map_err(LoginFailure::Temporary)?;
        let mut shell = Shell::new(link, self.alarm.clone(), limit);
        let mut script = shell.prelude();
        script.code("ninf_attach");
        for word in self.reattach_point.splitn(4, |byte| *byte == b' ') {
            script.word(OsStr::from_bytes(word));
        }
        let answer = shell.run(script.code("; exit"));
        let failure = match answer.and_then(|()| shell.answer()) {
            Ok((word, _)) if word == "attached" => return Ok((process, shell.into_link())),
            Ok((word, _)) if word == "gone" => {
                LoginFailure::Permanent("the far end has ended".to_owned())
            }
            Ok((_, host)) => LoginFailure::Temporary(format!(
                "the login reached another machine, {}; name one login node in the URL",
                printable(&host)
            )),
            Err(StepError::Interrupted) => LoginFailure::Permanent(ENDING.to_owned()),
            Err(StepError::TimedOut) => LoginFailure::Temporary("the login timed out".to_owned()),
            Err(StepError::Other(why)) => LoginFailure::Temporary(why),
            Err(StepError::Closed) => {
                drop(shell);
                let (_, errors) = process.finish();
                let said = advice::last_words(&errors);
                return Err(match said {
                    "" => LoginFailure::Temporary("ssh ended".to_owned()),
                    // Trying on could lock the account.
                    _ if advice::was_denied(&errors) => {
                        LoginFailure::Permanent(format!("a new login was refused: {said}"))
                    }
                    _ => LoginFailure::Temporary(said.to_owned()),
                });
            }
        };
        process.abort();
        Err(failure)
    }
}
