//! `ng_version` and `ng_hostname`, which scripts ask about the installation.

use std::ffi::OsString;
use std::process::ExitCode;

const VERSION_USAGE: &str = "\
Usage: ng_version [-v]

Prints Ninf's version. With -v it prints the number alone.";

const HOSTNAME_USAGE: &str = "\
Usage: ng_hostname

Prints the host's name as it is written in .nrf files: $NG_HOSTNAME, $GLOBUS_HOSTNAME or this machine's.";

pub fn ng_version(args: &[OsString]) -> Result<ExitCode, String> {
    let version = env!("CARGO_PKG_VERSION");
    match args {
        [] => Ok(print(&format!("Ninf {version}"))),
        [only] if only == "-v" => Ok(print(version)),
        _ => help(args, VERSION_USAGE),
    }
}

pub fn ng_hostname(args: &[OsString]) -> Result<ExitCode, String> {
    match args {
        [] => Ok(print(&host_name()?)),
        _ => help(args, HOSTNAME_USAGE),
    }
}

pub fn host_name() -> Result<String, String> {
    let system = rustix::system::uname();
    let named = |variable| std::env::var(variable).ok().filter(|name| !name.is_empty());
    let host = (named("NG_HOSTNAME").or_else(|| named("GLOBUS_HOSTNAME")))
        .unwrap_or_else(|| system.nodename().to_string_lossy().into_owned());
    if host.contains(|c: char| c == '/' || c.is_whitespace() || c.is_control()) {
        return Err(format!(
            "{host:?} is not a host name; correct `NG_HOSTNAME`"
        ));
    }
    Ok(host)
}

fn help(args: &[OsString], usage: &str) -> Result<ExitCode, String> {
    match args {
        [only] if only == "-h" || only == "--help" => Ok(print(usage)),
        _ => Err(format!("it does not take {args:?}\n\n{usage}")),
    }
}

fn print(line: &str) -> ExitCode {
    crate::print(format!("{line}\n").as_bytes())
}
