//! Turns a job into processes.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::Rlimit;

use super::guardian::GuardedDir;
use super::orphans::ENV_FAMILY;
use super::share::{self, Gpus};
use crate::drivers::append_to;
use crate::drivers::mpi::{self, Launcher};
use crate::error::explain;
use crate::protocol::job_create::{Job, Output};
use crate::{ENV_SCRATCH, ENV_SECRET, ENV_WORKER_INDEX, os};

/// Starts the workers of one job. Dropping it removes the job's files.
pub struct Spawner {
    pub count: u32,
    /// Its one worker is the launcher of the ranks.
    pub is_mpi: bool,
    pub gpus: Option<Gpus>,
    command: Command,
    /// Holds the scratch directories, so that no other user can take their names first.
    directory: GuardedDir,
}

impl Spawner {
    pub fn new(
        Job {
            mut request,
            output,
            ..
        }: Job,
        descriptor_limit: Rlimit,
    ) -> Result<Self, String> {
        let gpus = Gpus::of(&request)?;
        let threads = share::thread_variables(&request)?;
        request.environment.extend(threads);
        let (launcher, count) = (Launcher::of(&request)?, request.workers());
        let directory = GuardedDir::new()?;
        let mut program = request.executable;
        // A relative path starts from the client's directory; a bare name is looked up in PATH.
        if program.is_relative() && program.as_os_str().as_bytes().contains(&b'/') {
            program = std::path::absolute(&program).unwrap_or(program);
        }
        let mut command = match &launcher {
            Some(Launcher { words, defaults }) => {
                let mut command = Command::new(&words[0]);
                let is_unset = |(name, _): &&(&str, _)| std::env::var_os(name).is_none();
                command.envs(defaults.iter().filter(is_unset).cloned());
                command.args(&words[1..]).arg(program);
                command
            }
            None => Command::new(program),
        };
        command
            .args(request.arguments)
            .env_remove(ENV_SECRET)
            .envs(request.environment);
        if let Some(secret) = request.secret {
            command.env(ENV_SECRET, secret);
        }
        if let Ok(Some(number)) = crate::options::AUTH_NUMBER.last(&request.options) {
            let mut argument = OsString::from("--authNumberFile=");
            argument.push(directory.write("auth_number", &[number.as_bytes(), b"\n"].concat())?);
            command.arg(argument);
        }
        if let Some(work_directory) = request.work_directory {
            command.current_dir(work_directory);
        }
        let (stdout, stderr) = match output {
            Output::Live => (Stdio::piped(), Stdio::piped()),
            Output::Files { stdout, stderr } => {
                (append_to(&stdout)?.into(), append_to(&stderr)?.into())
            }
            Output::Discard => (Stdio::null(), Stdio::null()),
        };
        command
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr)
            .process_group(0);
        os::tie_to_this_thread(&mut command, descriptor_limit);
        Ok(Self {
            count,
            is_mpi: launcher.is_some(),
            gpus,
            command,
            directory,
        })
    }

    /// The path also names the worker's family of processes.
    pub fn scratch(&self, index: u32) -> PathBuf {
        self.directory.join(&index.to_string())
    }

    /// The worker is killed if the calling thread ends.
    pub fn spawn(&mut self, index: u32, gpus: &[String]) -> Result<Child, String> {
        let scratch = self.scratch(index);
        self.command
            .envs(self.gpus.iter().flat_map(|all| all.variables(gpus)))
            .env(ENV_FAMILY, &scratch)
            .env(ENV_WORKER_INDEX, index.to_string())
            .env(ENV_SCRATCH, scratch);
        self.command.spawn().map_err(|error| self.diagnose(&error))
    }

    /// The system gives one error for a missing program, interpreter or directory.
    fn diagnose(&self, error: &io::Error) -> String {
        if let Some(directory) = self.command.get_current_dir().filter(|path| !path.is_dir()) {
            let hint = match directory.as_os_str().as_bytes().contains(&b'$') {
                true => ". Variables are not expanded, so for `$HOME/` write `~/`",
                false => "",
            };
            let absolute = std::path::absolute(directory);
            return format!(
                "the work directory {} is not a directory; create it or name another{hint}",
                absolute.as_deref().unwrap_or(directory).display()
            );
        }
        let program = Path::new(self.command.get_program());
        if self.is_mpi && error.kind() == ErrorKind::NotFound {
            let program = program.display();
            return format!(
                "the MPI launcher `{program}` was not found; {}",
                mpi::ADVICE
            );
        }
        let hint = match error.kind() {
            ErrorKind::NotFound if program.is_file() => {
                "; the file exists, so check its `#!` line or its dynamic loader"
            }
            ErrorKind::NotFound => "; check the path",
            ErrorKind::PermissionDenied => "; check that it is a file with execute permission",
            ErrorKind::ArgumentListTooLong => "; shorten the arguments and the environment",
            _ => "",
        };
        format!("{}: {}{hint}", program.display(), explain(error))
    }
}
