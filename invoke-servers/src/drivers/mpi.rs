//! The command that starts the ranks of an MPI job.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::{
    Backend, ENV_MPI_COMMAND, ENV_SCRATCH, ENV_SECRET, ENV_WORKER_INDEX, JobRequest, options,
};

/// What to do about a launcher that is not there.
pub const ADVICE: &str =
    "install MPI there, load it in `setup`, or name its launcher in `mpi_command`";

/// Open MPI's settings, for versions 4 and 5. Other libraries ignore them.
const DEFAULTS: [(&str, &str); 6] = [
    // The user has said how many ranks there are, however few the cores.
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    // Each job would bind its ranks to the same first cores.
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    // The launcher must have removed its files before we kill it.
    ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
    // Its backtrace would push the routine's last words out of the error.
    ("OMPI_MCA_opal_signal", ""),
];
const EXPORTED: &str = "OMPI_MCA_mca_base_env_list";

pub struct Launcher {
    /// The words before the program's. There is at least one.
    pub words: Vec<OsString>,
    /// Variables for the launcher, each unless it is set already.
    pub defaults: Vec<(&'static str, OsString)>,
}

impl Launcher {
    /// The job's launcher, or `None` for a job of independent workers.
    pub fn of(request: &JobRequest) -> Result<Option<Self>, String> {
        if request.backend == Backend::Normal {
            return Ok(None);
        }
        let all = |name| options::text(name).all(&request.options);
        let mut words = options::MPI_COMMAND.all(&request.options)?;
        // `mpiexec` and `srun` know only `-n`.
        let usual = if words.is_empty() { "-np %d" } else { "-n %d" };
        if words.is_empty() {
            let command = all("ssh_MPIcommand")?.pop();
            words = split("ssh_MPIcommand", &command.unwrap_or("mpirun".into()))?;
        }
        if words.first().is_none_or(|program| program.is_empty()) {
            return Err("the MPI command is empty; name a program such as mpirun".to_owned());
        }
        const COUNT: &str = "ssh_MPInumberOfProcessorsOption";
        let format = all(COUNT)?.pop().unwrap_or(usual.into());
        let format = format.to_string_lossy();
        if format.matches("%d").count() != 1 {
            return Err(format!(
                "`{COUNT}` is {format:?}, but needs one %d, as in \"-np %d\""
            ));
        }
        words.extend(split(
            COUNT,
            format.replace("%d", &request.count.to_string()).as_ref(),
        )?);
        for option in all("ssh_MPIoption")? {
            words.extend(split("ssh_MPIoption", &option)?);
        }
        if words.iter().any(|word| word.as_bytes().contains(&0)) {
            return Err("the MPI command holds a NUL; remove it".to_owned());
        }

        let mut defaults: Vec<_> = DEFAULTS.map(|(name, value)| (name, value.into())).into();
        // Open MPI alone must be told what to pass to other nodes. It takes one of two ways, not
        // both. Either has only names, so that no secret is in a command line.
        let starts_ranks = options::STARTS_RANKS.last(&request.options)? == Some(true);
        let mut names = variables(request);
        // The worker will have removed Ninf's own, and Open MPI complains of those that are not set.
        names.retain(|name| !(starts_ranks && name.as_bytes().starts_with(b"NINF_")));
        if words.iter().any(|word| word == "-x") {
            words.extend(names.iter().flat_map(|name| ["-x".into(), name.into()]));
        } else if !names.is_empty() {
            defaults.push((EXPORTED, names.join(OsStr::new(";"))));
        }
        if starts_ranks {
            let line = shlex::bytes::try_join(words.iter().map(|it| it.as_bytes()));
            let mut variable = OsString::from(format!("{ENV_MPI_COMMAND}="));
            variable.push(OsStr::from_bytes(&line.map_err(|it| it.to_string())?));
            // This is not `env`, which would take a program whose path has `=` in it for a variable.
            let once = ["/bin/sh", "-c", r#"export "$0" && exec "$@""#];
            words = once
                .map(OsString::from)
                .into_iter()
                .chain([variable])
                .collect();
        }
        Ok(Some(Self { words, defaults }))
    }
}

fn variables(request: &JobRequest) -> Vec<&OsStr> {
    let secret = request.secret.as_ref().map(|_| ENV_SECRET);
    let ours = [ENV_SCRATCH, ENV_WORKER_INDEX].into_iter().chain(secret);
    let theirs = request.environment.iter().map(|(name, _)| name.as_os_str());
    let names: BTreeSet<_> = theirs.chain(ours.map(OsStr::new)).collect();
    names.into_iter().collect()
}

/// Ninf-G left these options to a shell, so each may hold several words. Nothing is expanded.
fn split(option: &str, text: &OsStr) -> Result<Vec<OsString>, String> {
    let words = shlex::bytes::split(text.as_bytes())
        .ok_or_else(|| format!("`{option}` is {text:?}, in which a quote is not closed"))?;
    Ok(words.into_iter().map(OsString::from_vec).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(options: &[(&str, &str)]) -> Result<String, String> {
        let mut request = JobRequest::new("program".into(), 4);
        (request.backend, request.secret) = (Backend::Blacs, Some("hidden".into()));
        request.options = options.iter().map(|&(n, v)| (n.into(), v.into())).collect();
        let words = Launcher::of(&request)?.unwrap().words;
        Ok(words.join(OsStr::new("|")).into_string().unwrap())
    }

    #[test]
    fn the_command_follows_the_options() {
        assert_eq!(line(&[]).unwrap(), "mpirun|-np|4");
        assert_eq!(
            line(&[("ninf_mpi_command", "s run"), ("ninf_mpi_command", "-v")]).unwrap(),
            "s run|-v|-n|4"
        );
        let ninf_g = [
            ("ssh_MPIcommand", "mpiexec -q"),
            ("ssh_MPInumberOfProcessorsOption", "--n=%d"),
            ("ssh_MPIoption", "-x A"),
            ("ssh_MPIoption", "'$(b) c'"),
        ];
        assert_eq!(
            line(&ninf_g).unwrap(),
            "mpiexec|-q|--n=4|-x|A|$(b) c|-x|NINF_SCRATCH|-x|NINF_SECRET|-x|NINF_WORKER_INDEX"
        );
    }

    #[test]
    fn a_bad_option_is_named() {
        for (option, value, reason) in [
            ("ssh_MPInumberOfProcessorsOption", "-np", "needs one %d"),
            ("ssh_MPIoption", "'", "`ssh_MPIoption` is"),
            ("ssh_MPIcommand", " ", "is empty"),
        ] {
            assert!(line(&[(option, value)]).unwrap_err().contains(reason));
        }
    }
}
