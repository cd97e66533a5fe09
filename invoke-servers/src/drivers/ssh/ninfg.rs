//! The options of Ninf-G's ssh server, turned into our own.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use crate::drivers::batch::COMMAND_VARIABLES;
use crate::ninfg::{cpu_time_directive, ssh_kind};
use crate::options::{
    ACCOUNT, DIRECTIVE, JOB_DIRECTORY, JOB_MANAGER, SERVES, SETUP, SSH_ARGUMENT, SSH_COMMAND,
    SSH_COMMAND_WORDS, count,
};
use crate::{Backend, JobRequest};

const COMMANDS: [&str; 3] = [
    "ssh_submitCommand",
    "ssh_statusCommand",
    "ssh_deleteCommand",
];

/// Rewrites the job's options, and gives the driver that the far end runs.
pub fn translate(request: &mut JobRequest, far_kind: &str) -> Result<String, String> {
    let options = &mut request.options;
    // In `ninf.toml` the command is a path, and a project is an account.
    let is_foreign = SERVES.last(options)?.is_none();
    let has_words = is_foreign || SSH_COMMAND_WORDS.last(options)?.is_some();
    let mut take = |wanted: &str| -> Vec<OsString> {
        let found = options.extract_if(.., |(name, _)| name == wanted);
        found.map(|(_, value)| value).collect()
    };
    let far_kind = match take(JOB_MANAGER.name).pop().filter(|_| far_kind == "local") {
        Some(manager) => {
            let kind = ssh_kind(manager.to_string_lossy().trim())?;
            kind.strip_suffix("+ssh").unwrap_or("local")
        }
        None => far_kind,
    };
    let mut ours = Vec::new();
    if let Some(command) = take(SSH_COMMAND.name).pop() {
        let words = match has_words && !Path::new(&command).exists() {
            true => words(SSH_COMMAND.name, &command)?,
            false => vec![command],
        };
        let mut words = words.into_iter();
        ours.extend(words.next().map(|program| SSH_COMMAND.line(program)));
        ours.extend(words.map(|word| SSH_ARGUMENT.line(word)));
    }
    for option in take("ssh_option") {
        let words = words("ssh_option", &option)?.into_iter();
        ours.extend(words.map(|word| SSH_ARGUMENT.line(word)));
    }
    for (name, (variable, _)) in COMMANDS.into_iter().zip(COMMAND_VARIABLES) {
        if let Some(command) = take(name).pop() {
            let quoted = shlex::bytes::try_quote(command.as_bytes());
            let quoted = quoted.map_err(|_| format!("`{name}` holds a NUL; remove it"))?;
            let line = [format!("export {variable}=").as_bytes(), &quoted].concat();
            ours.push(SETUP.line(OsString::from_vec(line)));
        }
    }
    if let Some(folder) = take("ssh_remoteTempdir").pop() {
        let folder = Path::new(&folder);
        let relative = ["~", "$HOME"].map(|home| folder.strip_prefix(home).ok());
        let folder = Path::new("~").join(relative.into_iter().flatten().next().unwrap_or(folder));
        ours.push(JOB_DIRECTORY.line(folder));
    }
    let mut directive = |parts: &[&OsStr]| ours.push(DIRECTIVE.line(parts.join(OsStr::new(" "))));
    if let Some(name) = take("ssh_SGEparallelEnvironment").pop()
        && far_kind == "sge"
        && request.backend != Backend::Normal
    {
        directive(&["-pe".as_ref(), &name, request.count.to_string().as_ref()]);
    }
    if is_foreign {
        if let Some(name) = (far_kind == "sge")
            .then(|| take(ACCOUNT.name).pop())
            .flatten()
        {
            directive(&["-P".as_ref(), &name]);
        }
        let minutes = |name| count::<u64>(name).last(options).ok()?.filter(|it| *it > 0);
        let limit = minutes("max_cpu_time").or(minutes("max_time"));
        if let Some(line) = limit.and_then(|minutes| cpu_time_directive(far_kind, minutes)) {
            directive(&[line.as_ref()]);
        }
    }
    options.splice(..0, ours);
    Ok(far_kind.to_owned())
}

/// Ninf-G left these options to a shell. We split them, expand `~/` and variables, and run nothing.
fn words(option: &str, text: &OsStr) -> Result<Vec<OsString>, String> {
    let words = shlex::bytes::split(text.as_bytes())
        .ok_or_else(|| format!("a quote is not closed in `{option}`"))?;
    let is_literal = text.as_bytes().iter().any(|byte| b"'\\".contains(byte));
    let expand = |word: Vec<u8>| match String::from_utf8(word) {
        Ok(word) if !is_literal => expand(&word),
        Ok(word) => word.into(),
        Err(error) => OsString::from_vec(error.into_bytes()),
    };
    Ok(words.into_iter().map(expand).collect())
}

fn expand(word: &str) -> OsString {
    let word = (word.strip_prefix("~/")).map_or(word.to_owned(), |rest| format!("$HOME/{rest}"));
    let mut parts = word.split('$');
    let mut expanded = OsString::from(parts.next().unwrap_or_default());
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let braced = part.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (name, rest) = braced.unwrap_or(part.split_at(end.unwrap_or(part.len())));
        match name {
            "" => expanded.push("$"),
            _ => expanded.push(std::env::var_os(name).unwrap_or_default()),
        }
        expanded.push(rest);
    }
    expanded
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(options: &[(&str, &str)]) -> Result<(String, Vec<String>), String> {
        let mut request = JobRequest::new("/bin/true".into(), 4);
        request.backend = Backend::Mpi;
        request.options = (options.iter().map(|(n, v)| (n.to_string(), v.into()))).collect();
        let kind = translate(&mut request, "local")?;
        let lines = request.options.iter();
        let lines = lines.map(|(name, value)| format!("{name} {}", value.display()));
        Ok((kind, lines.collect()))
    }

    #[test]
    fn options_are_split_and_nothing_is_run() {
        let home = std::env::var("HOME").unwrap();
        let (kind, lines) = translated(&[
            ("ssh_option", "-i ~/key -F ${HOME}/c"),
            ("ssh_option", "-o 'A $(b) $HOME'"),
            ("ssh_command", "gsissh -x"),
        ])
        .unwrap();
        let (key, file) = (format!("{home}/key"), format!("{home}/c"));
        let arguments = ["-x", "-i", &key, "-F", &file, "-o", "A $(b) $HOME"];
        assert_eq!((&*kind, &*lines[0]), ("local", "ssh_command gsissh"));
        assert_eq!(
            lines[1..],
            arguments.map(|a| format!("ninf_ssh_argument {a}"))
        );
        let error = translated(&[("ssh_option", "-o 'A")]).unwrap_err();
        assert!(error.contains("quote"), "{error}");
    }

    #[test]
    fn the_job_manager_chooses_the_scheduler() {
        let (kind, lines) = translated(&[
            ("jobmanager", "jobmanager-sge"),
            ("ssh_submitCommand", "/opt/qsub -x; y"),
            ("ssh_remoteTempdir", "jobs"),
            ("ssh_SGEparallelEnvironment", "orte"),
            ("project", "lab"),
            ("max_time", "61"),
        ])
        .unwrap();
        let expected = [
            "ninf_setup export NINF_SUBMIT_COMMAND='/opt/qsub -x; y'",
            "ninf_job_directory ~/jobs",
            "ninf_directive -pe orte 4",
            "ninf_directive -P lab",
            "ninf_directive -l h_cpu=1:01:00",
            "max_time 61",
        ];
        assert_eq!((&*kind, lines), ("sge", expected.map(String::from).into()));
        let error = translated(&[("jobmanager", "jobmanager-lsf")]).unwrap_err();
        assert!(error.contains("jobmanager-lsf") && error.contains("-slurm"));
    }
}
