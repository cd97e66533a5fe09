//! A dialogue with `sh` on the site.
//!
//! We send commands, and the shell answers in lines that start with a random token; all else is
//! noise. A shell reads ahead, so bytes for any other reader are sent only when it asks for them.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::PipeReader;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionbio};

use super::jobs::Table;
use super::prompts::Prompts;
use crate::carrier::mux::Link;
use crate::os::wait_ready;
use crate::protocol::line::Splitter;
use crate::random;
use crate::server::jobs::JobKey;

const FUNCTIONS: &str = include_str!("functions.sh");
/// A message quotes this many bytes of a stream. A status has room for two of these and the advice.
const TAIL: usize = 1200;

/// What is added to a login's time limit once it has asked its user something.
const TYPING_TIME: Duration = Duration::from_secs(300);
/// How often a wait asks whether its work is still wanted.
const CANCEL_CHECK: Duration = Duration::from_millis(100);

/// Why a step failed.
pub enum StepError {
    /// The shell has gone.
    Closed,
    TimedOut,
    /// The server is ending, or the job was cancelled.
    Interrupted,
    /// A finished message.
    Other(String),
}

impl From<String> for StepError {
    fn from(why: String) -> Self {
        Self::Other(why)
    }
}

/// The end of a stream.
#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    pub fn add(&mut self, bytes: &[u8]) {
        self.0.extend(&bytes[bytes.len().saturating_sub(TAIL)..]);
        self.0.drain(..self.0.len().saturating_sub(TAIL));
    }

    /// The text, on one line.
    pub fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.0).replace(char::REPLACEMENT_CHARACTER, "?");
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        lines.collect::<Vec<_>>().join(" | ")
    }
}

/// Shell source, into which foreign text can be put only as quoted words.
#[derive(Default)]
pub struct Script(Vec<u8>);

impl Script {
    pub fn code(&mut self, code: &str) -> &mut Self {
        self.0.extend(code.as_bytes());
        self
    }

    /// Adds `text` to the word that is being written.
    pub fn quoted(&mut self, text: impl AsRef<OsStr>) -> &mut Self {
        let pieces: Vec<_> = text.as_ref().as_bytes().split(|b| *b == b'\'').collect();
        self.code("'").0.extend(pieces.join(&br"'\''"[..]));
        self.code("'")
    }

    pub fn word(&mut self, text: impl AsRef<OsStr>) -> &mut Self {
        self.code(" ").quoted(text)
    }

    pub fn append(&mut self, other: &Self) -> &mut Self {
        self.0.extend(&other.0);
        self
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

pub struct Shell {
    link: Link,
    alarm: Arc<PipeReader>,
    token: String,
    lines: Splitter,
    answers: VecDeque<Vec<u8>>,
    noise: Tail,
    closed: bool,
    deadline: Instant,
    /// The job whose cancellation interrupts the dialogue.
    job: Option<(Arc<Table>, JobKey)>,
    /// The askpass of a login that is under way, and the job that the login is for.
    prompts: Option<(Arc<Prompts>, Arc<Table>, JobKey)>,
    has_prompted: bool,
}

impl Shell {
    pub fn new(link: Link, alarm: Arc<PipeReader>, timeout: Duration) -> Self {
        // This fails only for a closed descriptor.
        let _ = ioctl_fionbio(&link.output, true);
        Self {
            link,
            alarm,
            token: format!("ninf{:016x}", random()),
            lines: Splitter::default(),
            answers: VecDeque::new(),
            noise: Tail::default(),
            closed: false,
            deadline: Instant::now() + timeout,
            job: None,
            prompts: None,
            has_prompted: false,
        }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// What every dialogue starts with.
    pub fn prelude(&self) -> Script {
        let mut script = Script::default();
        script.code(&format!("ninf_token={}\n{FUNCTIONS}", self.token));
        script
    }

    /// Sets the deadline of all steps from now on.
    pub fn allow(&mut self, time: Duration) {
        self.deadline = Instant::now() + time;
    }

    /// Once these prompts are shown, the user gets time to answer, and the login is given up as soon
    /// as the job or the terminal is. Otherwise the askpass would read what is typed for others.
    pub fn allow_for(&mut self, prompts: Option<Arc<Prompts>>, jobs: &Arc<Table>, key: JobKey) {
        self.prompts = prompts.map(|it| (it, jobs.clone(), key));
    }

    fn check_prompts(&mut self) -> Result<(), StepError> {
        let Some((_, jobs, key)) = self.prompts.as_ref().filter(|it| it.0.were_shown()) else {
            return Ok(());
        };
        if !jobs.contains(*key) {
            return Err(StepError::Interrupted);
        }
        if super::prompts::terminal().is_none() {
            let why = "the program left the terminal's foreground at ssh's prompt; try again";
            return Err(why.to_owned().into());
        }
        if !std::mem::replace(&mut self.has_prompted, true) {
            self.deadline += TYPING_TIME;
        }
        Ok(())
    }

    /// From now on, gives up when this job is cancelled.
    pub fn work_for(&mut self, jobs: &Arc<Table>, key: JobKey) {
        self.job = Some((jobs.clone(), key));
    }

    pub fn check_wanted(&self) -> Result<(), StepError> {
        match &self.job {
            Some((jobs, key)) if !jobs.contains(*key) => Err(StepError::Interrupted),
            _ => Ok(()),
        }
    }

    /// The end of what was not an answer.
    pub fn noise(&self) -> String {
        self.noise.text()
    }

    /// Takes what was not an answer, with any unfinished line.
    pub fn take_noise(&mut self) -> String {
        self.noise.add(std::mem::take(&mut self.lines).partial());
        std::mem::take(&mut self.noise).text()
    }

    pub fn into_link(self) -> Link {
        self.link
    }

    pub fn run(&mut self, script: &Script) -> Result<(), StepError> {
        self.send(&script.0)?;
        self.send(b"\n")
    }

    /// If the shell has gone, the next `answer` says so, after its last ones.
    pub fn send(&mut self, mut bytes: &[u8]) -> Result<(), StepError> {
        self.check_wanted()?;
        while !bytes.is_empty() && !self.closed {
            match rustix::io::write(&self.link.output, bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(Errno::AGAIN | Errno::INTR) => self.wait(true)?,
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// The first word of the next answer, and the rest.
    pub fn answer(&mut self) -> Result<(String, Vec<u8>), StepError> {
        loop {
            if let Some(answer) = self.answers.pop_front() {
                self.prompts = None;
                let mut parts = answer.splitn(2, |byte| *byte == b' ');
                let word = String::from_utf8_lossy(parts.next().unwrap_or_default());
                return Ok((word.into_owned(), parts.next().unwrap_or_default().to_vec()));
            }
            if self.closed {
                return Err(StepError::Closed);
            }
            self.wait(false)?;
        }
    }

    /// Waits until the process on the other side `has_ended`. It need not answer.
    pub fn outlast(&mut self, mut has_ended: impl FnMut() -> bool) -> Result<(), StepError> {
        while !has_ended() {
            self.wait(false)?;
            if self.closed {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(())
    }

    /// Waits for the shell. It reads meanwhile, since a login that prints much takes no input until
    /// then.
    fn wait(&mut self, for_room: bool) -> Result<(), StepError> {
        let input = (self.link.input.as_fd(), PollFlags::IN);
        let room = (self.link.output.as_fd(), PollFlags::OUT);
        let alarm = (self.alarm.as_fd(), PollFlags::IN);
        let interests = [input, if for_room { room } else { input }, alarm];
        let until = self.deadline.min(Instant::now() + CANCEL_CHECK);
        let [readable, _, interrupted] =
            wait_ready(interests, Some(until)).map_err(|error| error.to_string())?;
        if interrupted {
            return Err(StepError::Interrupted);
        }
        self.check_wanted()?;
        self.check_prompts()?;
        if Instant::now() >= self.deadline {
            return Err(StepError::TimedOut);
        }
        if readable {
            self.read();
        }
        Ok(())
    }

    fn read(&mut self) {
        let mut buffer = [0; 16 << 10];
        let count = match rustix::io::read(&self.link.input, &mut buffer) {
            Ok(count @ 1..) => count,
            Err(Errno::AGAIN | Errno::INTR) => return,
            Ok(0) | Err(_) => return self.closed = true,
        };
        for line in self.lines.feed(&buffer[..count]).into_iter().flatten() {
            match line.strip_prefix(self.token.as_bytes()) {
                // We never await more than one answer for each attribute of a job.
                Some(_) if self.answers.len() > crate::protocol::MAX_ATTRIBUTES => {}
                Some([b' ', answer @ ..]) if answer.len() < 8192 => {
                    self.answers.push_back(answer.to_vec());
                }
                _ if line.is_empty() => {}
                _ => {
                    self.noise.add(&line);
                    self.noise.add(b"\n");
                }
            }
        }
    }
}

/// The error for an answer that was not expected at this point.
pub fn unexpected(word: &str) -> StepError {
    StepError::Other(format!(
        "the site's shell answered `{word}` out of turn; check that /bin/sh there is a POSIX shell"
    ))
}
