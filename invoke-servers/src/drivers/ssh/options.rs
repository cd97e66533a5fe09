//! The attributes of a job that concern ssh.

use std::ffi::{OsStr, OsString};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::protocol::job_create::{Job, Output};
use crate::{JobRequest, options};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Jobs that agree in all of this share a login.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: String,
    pub port: u16,
    pub user: Option<OsString>,
    pub command: OsString,
    pub arguments: Vec<OsString>,
    pub setup: Vec<OsString>,
    /// The site's POSIX shell.
    pub shell: String,
    pub far_kind: String,
    /// How long the far end outlasts a lost login.
    pub reconnect: Duration,
}

/// A job on its way to the far end.
pub struct Plan {
    /// The request, without the options that were for the near end alone.
    pub request: JobRequest,
    pub output: Output,
    /// Whether the executable can be the far end.
    pub serves: bool,
    pub stage: Vec<PathBuf>,
    /// The files and folders, and the programs, that keep their paths below `$NINF_BROUGHT`.
    pub brought: Vec<PathBuf>,
    pub brought_programs: Vec<PathBuf>,
    /// Other executables, by `uname -m`.
    pub builds: Vec<(String, PathBuf)>,
    pub builds_on_site: bool,
    pub relay: Option<SocketAddr>,
    /// The time allowed for the login, and for each later step.
    pub timeout: Duration,
}

pub fn read(job: Job, far_kind: &str) -> Result<(Destination, Plan), String> {
    let mut request = job.request;
    let far_kind = super::ninfg::translate(&mut request, far_kind)?;
    let lines = &mut request.options;
    let remote_shell = options::text("ssh_remoteSh").take(lines)?.pop();
    let destination = Destination {
        user: options::SSH_USER.take(lines)?.pop(),
        command: (options::SSH_COMMAND.take(lines)?.pop()).unwrap_or_else(|| "ssh".into()),
        arguments: options::SSH_ARGUMENT.take(lines)?,
        setup: options::SETUP.take(lines)?,
        shell: remote_shell.map_or(Ok("/bin/sh".into()), |text| shell(&text))?,
        far_kind,
        reconnect: options::RECONNECT.take(lines)?.pop().unwrap_or_default(),
        host: request.hostname.clone(),
        port: request.port,
    };
    check_name("host", destination.host.as_ref())?;
    if let Some(user) = &destination.user {
        check_name("user", user)?;
    }
    let stage = options::STAGE.take(lines)?;
    check_stage(&stage)?;
    let relay = options::RELAY.last(lines)?;
    let relay = relay.map(|name| SocketAddr::from_abstract_name(name.as_bytes()));
    let not_a_socket = |error| format!("`{}` is not a socket's name: {error}", options::RELAY.name);
    let plan = Plan {
        output: job.output,
        serves: options::SERVES.take(lines)?.pop() == Some(true),
        stage,
        brought: options::BRING.take(lines)?,
        brought_programs: options::BRING_PROGRAM.take(lines)?,
        builds: options::BUILD.take(lines)?,
        builds_on_site: options::SITE_BUILD.take(lines)?.pop() == Some(true),
        relay: relay.transpose().map_err(not_a_socket)?,
        timeout: (options::LOGIN_TIMEOUT.take(lines)?.pop()).unwrap_or(DEFAULT_TIMEOUT),
        request,
    };
    Ok((destination, plan))
}

/// ssh may put these names into the shell command of a `ProxyCommand`, unquoted.
fn check_name(what: &str, name: &OsStr) -> Result<(), String> {
    let bytes = name.as_bytes();
    let odd = |byte: &u8| byte.is_ascii_control() || b" '`\"$;&<>|(){}".contains(byte);
    if bytes.is_empty() || bytes.starts_with(b"-") || bytes.iter().any(odd) {
        return Err(format!(
            "{name:?} cannot be a {what} name: it is empty, starts with `-`, or holds a blank or a \
             character that is special to the shell; options for ssh belong in `ssh_options`"
        ));
    }
    Ok(())
}

/// The login shell reads this, whichever shell that is.
fn shell(text: &OsStr) -> Result<String, String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/._-+ ".contains(c);
    let command = text.to_str().map(str::trim);
    let command = command.filter(|it| !it.is_empty() && it.chars().all(plain));
    command.map(str::to_owned).ok_or_else(|| {
        format!("`ssh_remoteSh` is {text:?}, but must be a shell's path, such as /bin/sh")
    })
}

fn check_stage(paths: &[PathBuf]) -> Result<(), String> {
    let mut names = std::collections::HashMap::new();
    for path in paths {
        if path.file_name().is_none() {
            let path = path.display();
            return Err(format!(
                "{path} has no name to be staged under; end it with the folder's name"
            ));
        }
        if let Some(other) = names.insert(path.file_name(), path).filter(|p| *p != path) {
            return Err(format!(
                "{} and {} would be staged under one name; rename one of them",
                other.display(),
                path.display()
            ));
        }
    }
    Ok(())
}
