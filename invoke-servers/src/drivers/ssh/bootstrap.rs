//! From nothing to a running far end: the login, the setup lines, the first copy and the start.
//!
//! All commands are sent while ssh still logs in, so a program that is already staged starts
//! without a round trip of ours.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::files::Hashes;
use super::master::Master;
use super::options::Plan;
use super::process::Process;
use super::program::{Program, Staged};
use super::shell::{Script, Shell, StepError, unexpected};
use super::site::Site;
use super::staging::{self, Stager};
use super::{advice, prompts};
use crate::carrier::mux::Link;
use crate::carrier::{BORROWED, RECONNECT, SAVED, VERSION};
use crate::protocol::{number, printable};
use crate::server::jobs::JobKey;
use crate::{ENV_SECRET, Ending, os, random, role};

const ATTEMPTS: u32 = 6;
/// The pause doubles with each attempt, and is stretched at random by up to a half.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// For this long after a refusal no login is tried, since a pool would try until the account is locked.
const REFUSAL_PAUSE: Duration = Duration::from_secs(15);
/// This variable would make the program a worker.
const ENV_WORKER: &str = "NINF_WORKER";

/// What a login has found out about the site.
#[derive(Default)]
pub struct Facts {
    pub system: String,
    pub machine: String,
    cache: PathBuf,
    /// Why no folder would do as the cache.
    no_cache: String,
    /// The far end's program and the path that it runs as, if that is in the cache.
    pub staged: Option<(Program, PathBuf)>,
    /// Where a new login finds the far end, if that outlasts this one. It holds a secret.
    pub reattach_point: Option<Vec<u8>>,
}

impl Facts {
    pub fn cache(&self) -> Result<&Path, String> {
        if self.cache.is_absolute() {
            return Ok(&self.cache);
        }
        Err(format!(
            "no folder on the site can hold programs; {}. The site said: {}",
            advice::MOVE_CACHE,
            self.no_cache
        ))
    }
}

enum Step {
    Login,
    Setup(usize),
    Staging,
    Start,
}

struct Attempt<'a> {
    site: &'a Site,
    key: JobKey,
    plan: &'a Plan,
    progress: &'a dyn Fn(String),
    shell: Shell,
    step: Step,
    facts: Facts,
}

pub fn log_in(
    site: &Site,
    key: JobKey,
    plan: &Plan,
    hashes: &mut Hashes,
    progress: &dyn Fn(String),
) -> Result<(Process, Link, Facts), String> {
    if let Some((at, why)) = site
        .refusal
        .take()
        .filter(|it| it.0.elapsed() < REFUSAL_PAUSE)
    {
        site.refusal.set(Some((at, why.clone())));
        return Err(format!(
            "a login is tried again only {REFUSAL_PAUSE:?} after this: {why}"
        ));
    }
    let host = &site.destination.host;
    progress(format!("logging in to {host}"));
    let ending = |_| "the invoke server is ending".to_owned();
    let terminal = prompts::terminal().filter(|_| !prompts::has_own_askpass(true));
    let claim = terminal
        .as_ref()
        .map(|_| Master::claim(&site.destination, &site.alarm));
    let mut master = claim.transpose().map_err(ending)?.flatten();
    let (mut number, mut is_master_due) = (1, master.is_some());
    loop {
        let (destination, terminal) = (&site.destination, terminal.as_deref());
        let (mut process, link) = match master.as_ref().filter(|_| is_master_due) {
            Some(master) => Process::start_master(destination, terminal, &master.socket())?,
            None => Process::start(destination, terminal)?,
        };
        let mut attempt = Attempt {
            site,
            key,
            plan,
            progress,
            shell: Shell::new(link, site.alarm.clone(), plan.timeout),
            step: Step::Login,
            facts: Facts::default(),
        };
        attempt
            .shell
            .allow_for(process.prompts.clone(), &site.jobs, key);
        let outcome = match is_master_due {
            true => attempt.shell.outlast(|| process.outcome().is_some()),
            false => attempt.run(hashes),
        };
        let has_prompted = process.has_prompted();
        let error = match outcome {
            Err(error) => error,
            Ok(()) if !is_master_due => {
                return Ok((process, attempt.shell.into_link(), attempt.facts));
            }
            Ok(()) if process.outcome() == Some(true) => {
                // A login that needs no answer can be repeated, so its connection ends with this session.
                master
                    .take_if(|_| has_prompted)
                    .into_iter()
                    .for_each(Master::keep);
                is_master_due = false;
                continue;
            }
            Ok(()) => StepError::Closed,
        };
        let noise = attempt.shell.take_noise();
        drop(attempt.shell);
        let logging_in = matches!(attempt.step, Step::Login);
        let closed = matches!(error, StepError::Closed);
        if logging_in && !closed || matches!(error, StepError::TimedOut) {
            process.abort();
        }
        if matches!(error, StepError::Interrupted) {
            // Nobody is left to read ssh's last words, so they are not waited for.
            return Err("the invoke server is ending".to_owned());
        }
        let (ending, errors) = process.finish();
        let may_repeat = logging_in && closed && !has_prompted && number < ATTEMPTS;
        if !(may_repeat && advice::was_dropped(&errors)) {
            let is_refusal = logging_in && closed && (has_prompted || advice::was_denied(&errors));
            let failure = Failure {
                has_prompted,
                ending,
                errors,
                noise,
            };
            let why = failure.explain(error, &attempt.step, site, plan);
            site.refusal
                .set(is_refusal.then(|| (Instant::now(), why.clone())));
            return Err(why);
        }
        let pause = FIRST_PAUSE * (1 << (number - 1));
        let resume = Instant::now() + pause.mul_f64(1.0 + (random() % 50) as f64 / 100.0);
        number += 1;
        progress(format!(
            "logging in to {host} again after it dropped the connection ({number} of {ATTEMPTS})"
        ));
        let alarm = [(site.alarm.as_fd(), PollFlags::IN)];
        if !matches!(os::wait_ready(alarm, Some(resume)), Ok([false])) {
            return Err("the invoke server is ending".to_owned());
        }
    }
}

impl Attempt<'_> {
    fn run(&mut self, hashes: &mut Hashes) -> Result<(), StepError> {
        let plan = self.plan;
        let mut script = self.shell.prelude();
        // This is one compound command, so the shell reads it to its end before any setup line runs.
        script.code("{ ninf_say hello\n");
        if !self.site.destination.setup.is_empty() {
            script.code("ninf_watch\n");
        }
        for (index, line) in self.site.destination.setup.iter().enumerate() {
            script.code(&format!("ninf_setup {index}")).word(line);
            script.code("\n");
        }
        self.shell
            .run(script.code("ninf_unwatch; ninf_describe; }"))?;

        let is_staged = plan.serves && plan.request.staging;
        let must_choose = is_staged && Program::needs_facts(plan);
        if must_choose {
            self.hear_facts()?;
        }
        let destination = &self.site.destination;
        let program = match plan.serves {
            _ if is_staged => Some(Program::of(plan, destination, &self.facts, hashes)?),
            true => None,
            false => Some(Program::own(destination, hashes)?),
        };
        let (mut test, mut size) = (Script::default(), 0);
        match (&program, plan.request.executable.strip_prefix("~")) {
            (Some(Program::Staged(staged)), _) => {
                size = staged.source.size;
                test_for(&mut test, staged)
            }
            (Some(Program::Built(_)), _) => test.code("false"),
            (None, Ok(rest)) => test.code("ninf_program=\"$ninf_home\"/").quoted(rest),
            (None, Err(_)) => test.code("ninf_program=").quoted(&plan.request.executable),
        };
        self.shell.run(&self.start_command(&test))?;
        if !must_choose {
            self.hear_facts()?;
        }
        if let Some(program) = &program {
            program.check_runs_on(&self.facts)?;
            self.facts.cache()?;
        }
        self.shell.allow(plan.timeout + staging::check_time(size));
        let (mut word, mut path) = self.shell.answer()?;
        if let Some(program) = program.as_ref().filter(|_| word == "missing") {
            // Only now can a cancel interrupt, since a login that is under way is of use to the
            // next job.
            self.shell.work_for(&self.site.jobs, self.key);
            let mut stager = Stager {
                shell: &mut self.shell,
                cache: self.facts.cache()?,
                timeout: plan.timeout,
                progress: self.progress,
                print: &|bytes| self.site.print(self.key, bytes),
            };
            let prepared = program.prepare(&mut stager, hashes)?;
            let start =
                self.start_command(Script::default().code("ninf_program=").quoted(prepared));
            self.shell.allow(plan.timeout);
            self.shell.run(&start)?;
            (word, path) = self.shell.answer()?;
        }
        if word != "starting" {
            return Err(unexpected(&word));
        }
        self.step = Step::Start;
        self.shell.allow(plan.timeout);
        self.facts.staged = program.map(|it| (it, OsString::from_vec(path).into()));
        let (word, rest) = self.shell.answer()?;
        let mut parts = rest.splitn(2, |byte| *byte == b' ');
        let version = parts.next().unwrap_or_default();
        self.facts.reattach_point = parts.next().map(<[u8]>::to_vec);
        match (word, version) {
            (word, version) if word == "serving" && version == VERSION.as_bytes() => Ok(()),
            (word, version) if word == "serving" => Err(StepError::Other(format!(
                "the program on the site speaks version {} of Ninf's ssh protocol, and this one \
                 version {VERSION}; build both with the same Ninf",
                printable(version)
            ))),
            (word, _) => Err(unexpected(&word)),
        }
    }

    fn hear_facts(&mut self) -> Result<(), StepError> {
        loop {
            let (word, rest) = self.shell.answer()?;
            match word.as_str() {
                "hello" => self.step = Step::Staging,
                "setup" => self.step = Step::Setup(number(&rest).unwrap_or(0)),
                "system" => {
                    self.step = Step::Staging;
                    let text = printable(&rest);
                    let (system, machine) = text.split_once(' ').ok_or_else(|| {
                        "`uname` does not work on the site; check what `setup` does to PATH"
                            .to_owned()
                    })?;
                    (self.facts.system, self.facts.machine) = (system.into(), machine.into());
                }
                "cache" => {
                    self.facts.cache = OsString::from_vec(rest).into();
                    self.facts.no_cache = self.shell.noise();
                    return Ok(());
                }
                word => return Err(unexpected(word)),
            }
        }
    }

    /// Starts the far end if `test` succeeds, and so has set `$ninf_program`.
    fn start_command(&self, test: &Script) -> Script {
        let request = &self.plan.request;
        let mut script = Script::default();
        script.code("if ").append(test);
        script.code("; then ninf_say starting \"$ninf_program\"; (\n");
        if self.plan.serves {
            borrow_variables(&mut script, &request.environment);
        }
        if let Some(ours) = role::tunables(&self.site.far_kind) {
            let theirs = "${GLIBC_TUNABLES:+:$GLIBC_TUNABLES}";
            script.code(&format!("export GLIBC_TUNABLES=\"{ours}{theirs}\"\n"));
        }
        let grace = self.site.destination.reconnect.as_millis();
        script.code(&format!("export {RECONNECT}={grace}\n"));
        let (marker, redirections) = role::far_end(self.shell.token(), &self.site.far_kind);
        script
            .code("export")
            .word(marker)
            .code("\nexec \"$ninf_program\"");
        let own_arguments: Vec<_> = std::env::args_os().skip(1).collect();
        for argument in match self.plan.serves {
            true => &request.arguments,
            false => &own_arguments,
        } {
            script.word(argument);
        }
        // The shell stays, to turn a signal into a status, but must not read on.
        script.code(&format!(" {redirections}\n); exit; else ninf_missing; fi"));
        script
    }
}

/// Adds a command that succeeds if the program fits the site's processor, and all of it is there.
fn test_for<'a>(script: &'a mut Script, staged: &Staged) -> &'a mut Script {
    if let Some(names) = staged.source.machines() {
        let names = names.join("|");
        script.code(&format!(
            "case ${{ninf_system#Linux }} in {names}) ;; *) false ;; esac && "
        ));
    }
    staged.test_for(script)
}

/// Exports a job's variables, by built-in commands that no other user can see, with what the far
/// end needs to undo that. Those whose names a shell cannot have reach only the workers.
fn borrow_variables(script: &mut Script, variables: &[(OsString, OsString)]) {
    let is_name = |name: &&str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
            && !name.starts_with("ninf_")
            && ![ENV_SECRET, ENV_WORKER].contains(name)
    };
    let last_values: std::collections::BTreeMap<&str, &OsStr> = variables
        .iter()
        .filter_map(|(name, value)| Some((name.to_str().filter(is_name)?, value.as_os_str())))
        .filter(|(_, value)| !value.as_bytes().contains(&0))
        .collect();
    for (name, value) in &last_values {
        script.code(&format!(
            "[ -z \"${{{name}+set}}\" ] || export {SAVED}{name}=\"${name}\"\ncommand export {name}="
        ));
        script.quoted(value).code("\n");
    }
    let names: Vec<_> = last_values.into_keys().collect();
    script.code(&format!("export {BORROWED}='{}'\n", names.join(" ")));
}

/// What is left of a failed login.
struct Failure {
    has_prompted: bool,
    ending: Option<Ending>,
    errors: String,
    noise: String,
}

impl Failure {
    fn explain(&self, error: StepError, step: &Step, site: &Site, plan: &Plan) -> String {
        let how = self.ending.as_ref();
        let how = how.map_or("closed its output".to_owned(), Ending::to_string);
        let setup = |index: &usize| {
            let line = site.destination.setup.get(*index);
            // Only its start is quoted, since a line that sets a variable may hold a secret.
            let line = printable(line.map_or(&[], |line| line.as_bytes()));
            let start = line.split_inclusive('=').next().unwrap_or_default();
            format!("setup line {} (`{start:.200}`)", index + 1)
        };
        let program = match plan.serves {
            true => crate::job::known_as(&plan.request.executable)
                .display()
                .to_string(),
            false => "the copy of this invoke server".to_owned(),
        };
        let limit = plan.timeout;
        let mut errors = self.errors.as_str();
        let mut text = match (error, step) {
            (StepError::Other(why), _) => return why,
            (StepError::Interrupted, _) => return "the invoke server is ending".to_owned(),
            (StepError::TimedOut, step) => {
                let (what, check) = match step {
                    Step::Login => (
                        "the login".to_owned(),
                        "that ssh gets there, and that no start-up file reads input",
                    ),
                    Step::Setup(index) => (setup(index), "that it ends"),
                    Step::Staging => ("staging".to_owned(), "the network and the site's disks"),
                    Step::Start => (
                        format!("the start of {program}"),
                        "that it is a server built for this Ninf, and does no long work before it starts Ninf",
                    ),
                };
                format!("{what} timed out after {limit:?}. Check {check}, or raise `login_timeout`")
            }
            (StepError::Closed, Step::Login) => {
                let advice = match self.has_prompted && advice::was_denied(&self.errors) {
                    true => "Check the user name, and what you typed".to_owned(),
                    false => advice::for_login(&self.errors, &site.destination),
                };
                let cause = advice::last_words(&self.errors);
                if cause == self.errors {
                    errors = "";
                }
                match cause.trim_end_matches('.') {
                    "" => format!("cannot log in: ssh {how}. {advice}"),
                    cause => format!("cannot log in: {cause}. {advice}"),
                }
            }
            (StepError::Closed, Step::Setup(index)) => format!(
                "{} failed: the shell {how}. {}",
                setup(index),
                advice::for_setup(&self.errors)
            ),
            (StepError::Closed, Step::Staging) => {
                format!("the login was lost during staging: ssh {how}. Try again")
            }
            (StepError::Closed, Step::Start) => {
                let staged = plan.request.staging || !plan.serves;
                let advice = advice::for_start(self.ending.as_ref(), &self.errors, staged);
                format!("{program} did not start there: it {how}. {advice}")
            }
        };
        for (label, said) in [("Error output", errors), ("Output", &self.noise)] {
            if !said.is_empty() {
                text = format!("{}. {label}: {said}", text.trim_end_matches('.'));
            }
        }
        text
    }
}
