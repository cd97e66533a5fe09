//! Any system with a DRMAA 1.0 library.

mod jobs;
mod library;

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};

use super::super::runner::Runner;
use super::super::scheduler::{Report, Scheduler, Spec, Submission, Submitted, TaskIndex};
use super::common::{OWN_INDEX, clock};
use crate::error::explain;
use crate::{lock, spawn_thread};
use jobs::Jobs;

type LibraryCall = Box<dyn FnOnce(&mut Jobs) + Send>;

#[derive(Default)]
pub struct Drmaa {
    calls: Mutex<Option<Sender<LibraryCall>>>,
}

impl Drmaa {
    /// One thread makes all calls: a library may not be thread-safe, and may never return.
    fn ask<T: Send + 'static>(
        &self,
        runner: &Runner,
        call: impl FnOnce(&mut Jobs) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let calls = match &mut *lock(&self.calls) {
            Some(calls) => calls.clone(),
            none => {
                let (calls, inbox) = mpsc::channel::<LibraryCall>();
                let serve = move || {
                    let mut jobs = Jobs::default();
                    inbox.into_iter().for_each(|call| call(&mut jobs));
                };
                spawn_thread("drmaa", serve)
                    .map_err(|e| format!("cannot start a thread for DRMAA: {}", explain(&e)))?;
                none.insert(calls).clone()
            }
        };
        let (reply, answer) = mpsc::channel();
        let _ = calls.send(Box::new(move |jobs| drop(reply.send(call(jobs)))));
        (answer.recv_timeout(runner.limit))
            .map_err(|_| format!("the DRMAA library gave no answer in {:?}", runner.limit))?
    }
}

impl Scheduler for Drmaa {
    fn task_index(&self) -> TaskIndex {
        OWN_INDEX
    }

    /// The script that each task runs, with the job template in comments.
    fn submission(&self, spec: &Spec<'_>) -> Result<Submission, String> {
        let keys = ["queue", "account", "cpus", "memory", "gpus", "nodes"];
        spec.resources.refuse_mpi("DRMAA")?;
        spec.resources.refuse("DRMAA", &keys)?;
        let comment = |(name, value): &(_, String)| format!("# {name} = {value}\n");
        let template: String = attributes(spec).iter().map(comment).collect();
        let text = format!(
            "#!/bin/sh\n# A DRMAA bulk job, from 1 to {}:\n{template}\
             read -r NINF_TASK || exit 1\nexport NINF_TASK\n{}",
            spec.tasks,
            spec.run_body()
        );
        Ok(Submission {
            text,
            command: None,
        })
    }

    fn submit(&self, spec: &Spec<'_>, _: &Submission, runner: &Runner) -> Result<String, String> {
        let from_environment = || std::env::var_os("DRMAA_LIBRARY_PATH").map(PathBuf::from);
        let library = spec
            .resources
            .drmaa_library
            .clone()
            .or_else(from_environment);
        let library = library.filter(|path| !path.as_os_str().is_empty()).ok_or(
            "no DRMAA library is named; set `drmaa_library` or $DRMAA_LIBRARY_PATH to the site's \
             libdrmaa.so",
        )?;
        // The standard puts a task's index into paths only, so each reads its own from its input.
        for task in 0..spec.tasks {
            let input = spec.directory.join(format!("index.{}", task + 1));
            std::fs::write(&input, format!("{task}\n"))
                .map_err(|e| format!("cannot write {}: {}", input.display(), explain(&e)))?;
        }
        let (attributes, count) = (attributes(spec), spec.tasks);
        self.ask(runner, move |jobs| {
            jobs.submit(&library, &attributes, count)
        })
    }

    fn status(&self, jobs: &[Submitted], runner: &Runner) -> Result<Vec<Report>, String> {
        let names: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
        self.ask(runner, move |jobs| jobs.status(&names))
    }

    fn cancel(&self, jobs: &[Submitted], runner: &Runner) -> Result<(), String> {
        let names: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
        self.ask(runner, move |jobs| {
            let results = names.iter().map(|name| jobs.cancel(name, None));
            results.fold(Ok(()), Result::and)
        })
    }

    fn cancel_tasks(&self, job: &Submitted, tasks: &[u32], runner: &Runner) -> Result<(), String> {
        let (name, tasks) = (job.id.clone(), tasks.to_vec());
        self.ask(runner, move |jobs| jobs.cancel(&name, Some(&tasks)))
    }
}

fn attributes(spec: &Spec<'_>) -> Vec<(&'static str, String)> {
    let (resources, directory) = (spec.resources, spec.directory.display());
    let mut attributes = vec![
        // The standard allows no other punctuation.
        ("drmaa_job_name", spec.name.replace('-', "_")),
        ("drmaa_remote_command", "/bin/sh".into()),
        ("drmaa_v_argv", spec.file().display().to_string()),
        ("drmaa_wd", directory.to_string()),
        (
            "drmaa_input_path",
            format!(":{directory}/index.$drmaa_incr_ph$"),
        ),
        ("drmaa_output_path", format!(":{directory}/log")),
        ("drmaa_join_files", "y".into()),
    ];
    attributes.extend((resources.walltime).map(|limit| ("drmaa_wct_hlimit", clock(limit))));
    if !resources.directives.is_empty() {
        attributes.push(("drmaa_native_specification", resources.directives.join(" ")));
    }
    attributes
}

/// Grid Engine's library lacks the standard's time limit, so that becomes a native option.
fn for_grid_engine<'a>(attributes: &[(&'a str, String)]) -> Vec<(&'a str, String)> {
    let (mut others, mut native) = (Vec::new(), Vec::new());
    for (name, value) in attributes {
        match *name {
            "drmaa_wct_hlimit" => native.push(format!("-l h_rt={value}")),
            "drmaa_native_specification" => native.push(value.clone()),
            _ => others.push((*name, value.clone())),
        }
    }
    others.extend((!native.is_empty()).then(|| ("drmaa_native_specification", native.join(" "))));
    others
}

#[cfg(test)]
mod tests {
    use super::super::super::resources::Resources;
    use super::super::common::fixtures::{assert_lines, sized, spec};
    use super::library::Session;
    use super::*;

    #[test]
    fn only_the_walltime_is_portable() {
        let error = Drmaa::default().submission(&spec(1, &sized())).unwrap_err();
        assert!(error.contains("`queue`") && error.contains("`directives`"));
        let resources = Resources {
            walltime: Some(61),
            directives: vec!["-q a".into(), "-pe smp 2".into()],
            ..Resources::default()
        };
        let text = Drmaa::default()
            .submission(&spec(1, &resources))
            .unwrap()
            .text;
        let native = "# drmaa_native_specification = -q a -pe smp 2";
        assert_lines(&text, &["# drmaa_wct_hlimit = 0:01:01", native]);
    }

    #[test]
    fn a_wrong_library_is_named() {
        let error = |path: &str| Session::open(path.as_ref()).err().unwrap();
        assert!(error("/no/libdrmaa.so").starts_with("cannot load the DRMAA library /no/"));
        #[cfg(target_env = "gnu")]
        assert!(error("libc.so.6").contains("it lacks `drmaa_init`"));
    }
}
