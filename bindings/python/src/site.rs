//! A site, and the choices that its workers start with.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use ninf_runtime::embed;
use ninf_runtime::service::{self, SiteFacts};
use ninf_runtime::{Client, PoolOptions, Resources};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors;
use crate::group::Checkpoint;
use crate::interpreter::{self, Held};
use crate::options::{Bytes, Seconds, Timeouts, apply, read};
use crate::workers::{Backing, Workers};

/// The `ninf` command, which the invoke servers are.
static COMMAND: OnceLock<PathBuf> = OnceLock::new();

#[pyclass(frozen, weakref, module = "ninf._native")]
pub struct Site(Held<ninf_runtime::Site>);

/// Call it without the GIL.
pub fn client(command: PathBuf) -> ninf_runtime::Result<Client> {
    COMMAND.get_or_init(|| command);
    interpreter::note_start();
    embed::init(embed::Language::Python, || COMMAND.get().cloned())
}

impl Site {
    pub fn get(&self) -> PyResult<ninf_runtime::Site> {
        self.0.get("site")
    }

    /// Python code has no `program`, since its site is [served](Self::served_by) already.
    fn running(
        &self,
        program: Option<PathBuf>,
        entry: Option<&str>,
    ) -> PyResult<ninf_runtime::Site> {
        let site =
            (program.into_iter()).fold(self.get()?, |site, it| site.with_default_program(it));
        Ok(entry.map_or_else(|| site.clone(), |entry| site.with_entry(entry)))
    }
}

/// Runs a hook from a thread of the library, where nobody can catch its exception.
fn notify(
    hook: &Py<PyAny>,
    call: impl for<'py> FnOnce(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
) {
    Python::try_attach(|py| {
        if let Err(error) = call(hook.bind(py)) {
            error.write_unraisable(py, Some(hook.bind(py)));
        }
    });
}

#[pymethods]
impl Site {
    #[new]
    fn new(
        py: Python<'_>,
        command: PathBuf,
        name: Option<String>,
        config: Option<PathBuf>,
    ) -> PyResult<Self> {
        let site = interpreter::wait(py, || {
            let mut client = client(command)?;
            if let Some(file) = config {
                client = client.with_config(file);
            }
            name.map_or_else(|| client.default_site(), |name| client.site(&name))
        });
        Ok(Self(Held::new(site?.map_err(errors::raise)?)))
    }

    #[getter]
    fn name(&self) -> PyResult<String> {
        Ok(self.get()?.name().to_owned())
    }

    /// A copy with those attributes of `options` that are not `None`.
    fn with_options(&self, options: &Bound<'_, PyAny>) -> PyResult<Self> {
        let directives: Vec<String> = read(options, "directives")?;
        let mut resources = (directives.into_iter()).fold(Resources::new(), Resources::directive);
        apply!(resources, options, queue: String, account: String, walltime: Seconds => .0, cpus: u32,
            memory: Bytes => .0, gpus: u32, nodes: u32, workers_per_job: u32);
        let mut site = self.get()?.with_resources(resources);
        for tag in read::<Vec<String>>(options, "tags")? {
            site = site.with_tag(tag);
        }
        for (name, value) in read::<HashMap<OsString, OsString>>(options, "env")? {
            site = site.with_env(name, value);
        }
        if let Some(ranks) = read(options, "ranks")? {
            site = site.with_ranks(ranks);
        }
        if let Some(path) = read::<Option<PathBuf>>(options, "work_directory")? {
            site = site.with_work_directory(path);
        }
        if let Some(Timeouts(limits)) = read(options, "timeouts")? {
            site = site.with_timeouts(limits);
        }
        if let Some(Bytes(bytes)) = read(options, "max_call_size")? {
            site = site.with_max_call_size(bytes);
        }
        if let Some(hook) = read::<Option<Py<PyAny>>>(options, "output")? {
            site = site.with_output(move |it| {
                notify(&hook, |hook| {
                    interpreter::call(
                        hook,
                        (it.worker, it.is_stderr, PyBytes::new(hook.py(), it.bytes)),
                    )
                });
            });
        }
        if let Some(hook) = read::<Option<Py<PyAny>>>(options, "status")? {
            site = site
                .with_status(move |text| notify(&hook, |hook| interpreter::call(hook, (text,))));
        }
        Ok(Self(Held::new(site)))
    }

    /// Whether it is this machine, whether it sees our files, and its `python` and `requirements`.
    fn facts(&self) -> PyResult<(bool, bool, Option<OsString>, Vec<String>)> {
        let facts = SiteFacts::of(&self.get()?);
        Ok((
            facts.is_local,
            facts.shares_files,
            facts.python,
            facts.requirements,
        ))
    }

    fn login_node(&self) -> PyResult<Option<Self>> {
        Ok(SiteFacts::of(&self.get()?)
            .login_node
            .map(Held::new)
            .map(Self))
    }

    /// A copy whose workers run a program with its arguments, and are brought files and programs.
    fn served_by(
        &self,
        command: (PathBuf, Vec<OsString>),
        brought: (Vec<PathBuf>, Vec<PathBuf>),
        environment: Vec<(OsString, OsString)>,
    ) -> PyResult<Self> {
        let ((command, arguments), (files, programs)) = (command, brought);
        let site = service::bring(&service::served_by(&self.get()?, command, arguments), files);
        let site = (programs.into_iter()).fold(site, |site, it| service::bring_program(&site, it));
        let site = (environment.into_iter()).fold(site, |site, it| site.with_env(it.0, it.1));
        Ok(Self(Held::new(site)))
    }

    fn handles(
        &self,
        py: Python<'_>,
        program: Option<PathBuf>,
        entry: Option<&str>,
        count: usize,
    ) -> PyResult<Vec<Workers>> {
        let site = self.running(program, entry)?;
        let handles = interpreter::wait(py, move || site.handles(count))?.map_err(errors::raise)?;
        Ok(handles
            .into_iter()
            .map(Backing::One)
            .map(Workers::new)
            .collect())
    }

    fn restore(
        &self,
        py: Python<'_>,
        program: Option<PathBuf>,
        saved: &Checkpoint,
    ) -> PyResult<Vec<Workers>> {
        let (site, saved) = (self.running(program, None)?, saved.0.clone());
        let handles = interpreter::wait(py, move || site.restore_group(&saved))?;
        let handles = handles.map_err(errors::raise)?.into_iter();
        Ok(handles.map(Backing::One).map(Workers::new).collect())
    }

    /// The interface of the program that the site names itself, as an agent does.
    fn describe(&self, py: Python<'_>) -> PyResult<String> {
        let site = self.get()?;
        let described =
            interpreter::wait(py, move || Ok(site.handle()?.interface()?.to_description()));
        described?.map_err(errors::raise)
    }

    /// `others` are further sites, each with the most workers that it gets.
    fn pool(
        &self,
        program: Option<PathBuf>,
        entry: Option<&str>,
        options: &Bound<'_, PyAny>,
        others: Vec<(Py<Self>, Option<usize>)>,
    ) -> PyResult<Workers> {
        let mut settings = PoolOptions::new(read(options, "workers")?);
        apply!(settings, options, least: usize, at_most: usize, retries: u32, speculate: bool,
            idle_timeout: Seconds => .0, queue_patience: Seconds => .0);
        for (site, most) in others {
            settings = settings
                .also(&site.get().get()?)
                .at_most(most.unwrap_or(usize::MAX));
        }
        let site = self.running(program, entry)?;
        let pool = interpreter::wait(options.py(), move || site.pool_with(settings))?;
        Ok(Workers::new(Backing::Pool(pool.map_err(errors::raise)?)))
    }

    /// The last hold on a site waits until its invoke server has ended.
    fn close(&self, py: Python<'_>) {
        interpreter::finish(py, || drop(self.0.take()));
    }
}
