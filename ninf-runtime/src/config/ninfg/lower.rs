//! From a `<SERVER>` to the settings of a site.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use ninf_invoke::ninfg::{cpu_time_directive, gram_contact, ssh_kind, takes_option};
use ninf_invoke::options::{JOB_MANAGER, QUEUE, RSL_EXTENSIONS, SSH_COMMAND_WORDS, SUBJECT};

use super::modules::{self, Module, RETIRED_ADVICE};
use super::values::shown;
use super::{Config, Section, Server, Warnings, variable};
use crate::config::Settings;
use crate::config::url::{Url, is_word};

/// Each attribute with its name in `JOB_CREATE`.
const JOB: [(&str, &str); 7] = [
    ("job_maxTime", "max_time"),
    ("job_maxWallTime", "max_wall_time"),
    ("job_maxCpuTime", "max_cpu_time"),
    ("job_project", "project"),
    ("job_hostCount", "host_count"),
    ("job_minMemory", "min_memory"),
    ("job_maxMemory", "max_memory"),
];

/// What a handle's attributes can change in a site.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Launch {
    pub port: u16,
    pub job_manager: Option<String>,
    pub subject: Option<String>,
    pub queue: Option<String>,
}

impl Launch {
    pub fn of(attributes: &Section) -> Self {
        Self {
            port: attributes.number("port").unwrap_or(0) as u16,
            job_manager: attributes.word("jobmanager"),
            subject: attributes.word("subject"),
            queue: attributes.word("job_queue"),
        }
    }
}

/// Also gives how many jobs one invoke server may take. `instance` counts those started so far.
pub(crate) fn lower(
    config: &mut Config,
    server: &Server,
    launch: &Launch,
    instance: usize,
) -> Result<(Settings, Option<u64>), String> {
    let attributes = server.attributes();
    let name = attributes.module("invoke_server");
    let section = name
        .as_ref()
        .and_then(|name| config.invoke_servers.get(name));
    let module = match &name {
        Some(name) => modules::find(name, section)?,
        None => default_module()?,
    };
    let section = section.cloned();
    let section = section.unwrap_or(Section::absent(super::Kind::InvokeServer));
    let scheme = match &module {
        Module::Driver("ssh") => {
            let manager = launch.job_manager.as_deref().unwrap_or_default();
            ssh_kind(manager)?
        }
        Module::Driver(driver) => driver,
        Module::Foreign(_) => "foreign",
        Module::Retired(middleware) => {
            return Err(format!(
                "its invoke server {} needs {middleware}, which Ninf does not have. \
                 {RETIRED_ADVICE}; or use the type `SSH` or `Slurm`",
                shown(name.unwrap_or_default())
            ));
        }
    };
    let url = Url {
        scheme: scheme.to_owned(),
        host: Some(server.host.clone()),
        port: launch.port,
        ..Url::default()
    };
    let mut lowering = Lowering {
        site: Settings::new(server.tag.as_ref().unwrap_or(&server.host), url),
        server: &attributes,
        client: &config.client,
        module: &section,
        launch,
        warnings: &mut config.warnings,
    };
    lowering.connection();
    match module {
        Module::Foreign(path) => lowering.foreign(path, &name.unwrap_or_default(), instance),
        _ => lowering.built_in(),
    }
    let site = lowering.site;
    let max_jobs = section.positive("max_jobs");
    let max_jobs = max_jobs.filter(|_| site.invoke_server.is_some());
    Ok((site, max_jobs))
}

/// 4.2.4 went to GRAM itself.
fn default_module() -> Result<Module, String> {
    let path = variable("PATH").unwrap_or_default();
    let mut folders = std::env::split_paths(&path);
    match folders.any(|folder| modules::is_executable(&folder.join("globusrun"))) {
        true => Ok(Module::Driver("globus")),
        false => Err(
            "it has no `invoke_server`, which means Globus GRAM, but `globusrun` is not \
                      in $PATH; add a line such as `invoke_server SSH` or `invoke_server Local`"
                .into(),
        ),
    }
}

struct Lowering<'a> {
    site: Settings,
    server: &'a Section,
    client: &'a Section,
    module: &'a Section,
    launch: &'a Launch,
    warnings: &'a mut Warnings,
}

impl Lowering<'_> {
    fn send(&mut self, name: &str, value: impl Into<OsString>) {
        self.site.options.push((name.to_owned(), value.into()));
    }

    fn connection(&mut self) {
        let (server, client, site) = (self.server, self.client, &mut self.site);
        let inherited = || {
            ["NG_HOSTNAME", "GLOBUS_HOSTNAME"]
                .into_iter()
                .find_map(variable)
        };
        let address = (server.word("client_hostname").or(client.word("hostname")))
            .or_else(|| inherited()?.into_string().ok());
        site.client_addresses.extend(address.clone());
        site.client_name = address;
        let crypt = server.word("crypt").filter(|mode| mode != "false");
        let port =
            (crypt.as_ref()).and_then(|mode| client.positive(&format!("listen_port_{mode}")));
        let port = port.or(client.positive("listen_port"));
        site.ports = port.map(|port| port as u16..=port as u16);
        site.compress = !site.is_local && server.is("compress", "zlib");
        let seconds = |time: Option<u64>| time.map_or(0, |s| s.try_into().unwrap_or(u32::MAX));
        site.status_polling = seconds(self.module.positive("status_polling"));
        site.refresh_credential = seconds(client.positive("refresh_credential"));

        // Every link off this machine has TLS or ssh, whatever the file says.
        let proxy = server.module("communication_proxy");
        for (name, asked) in [("crypt", crypt), ("communication_proxy", proxy)] {
            if asked.is_some() {
                let text = format!(
                    "{}: `{name}`: connections between machines are encrypted and authenticated \
                     by ssh or by TLS with this run's own keys, not with Globus certificates",
                    server.place_of(name)
                );
                self.warnings.add(name, text);
            }
        }
    }

    /// The free-form lines, each as a name and the rest.
    fn options(&self) -> Vec<(String, OsString)> {
        let lines = (self.module.texts("option")).chain(self.server.texts("invoke_server_option"));
        let split = |line: &OsStr| {
            let line = line.as_bytes().trim_ascii_start();
            let end = line.iter().position(u8::is_ascii_whitespace);
            let (name, value) = line.split_at(end.unwrap_or(line.len()));
            let value = OsStr::from_bytes(value.trim_ascii_start());
            (String::from_utf8_lossy(name).into_owned(), value.into())
        };
        let options = lines.map(split);
        options.filter(|(name, _)| !name.is_empty()).collect()
    }

    fn foreign(&mut self, path: PathBuf, kind: &str, instance: usize) {
        let typed = |base: &OsStr| [base, format!(".{kind}").as_ref()].into_iter().collect();
        let log = (self.module.text("log_filePath").map(OsString::from))
            .or_else(|| self.client.text("invoke_server_log").map(typed));
        let mut command = vec![path.into_os_string()];
        if let Some(mut log) = log {
            if instance > 0 || self.module.positive("max_jobs").is_some() {
                log.push(format!("-{instance}"));
            }
            command.extend(["-l".into(), log]);
        }
        self.site.invoke_server = Some(command);
        self.site.needs_argument = true;
        self.site.options = self.options();
        let (server, launch) = (self.server, self.launch);
        let words = [
            (JOB_MANAGER.name, launch.job_manager.clone()),
            (SUBJECT.name, launch.subject.clone()),
            ("tmp_dir", self.client.word("tmp_dir")),
            (QUEUE.name, launch.queue.clone()),
        ];
        let value = |name| (server.word(name)).or_else(|| Some(server.number(name)?.to_string()));
        let job = JOB.map(|(attribute, name)| (name, value(attribute)));
        for (name, value) in words.into_iter().chain(job) {
            value.into_iter().for_each(|value| self.send(name, value));
        }
        for piece in server.texts("job_rslExtensions") {
            self.send(RSL_EXTENSIONS.name, piece);
        }
    }

    fn built_in(&mut self) {
        let (server, uses_ssh) = (self.server, self.site.url.uses_ssh());
        let why = "only a foreign invoke server uses it";
        (self.warnings).unused(self.module, &["log_filePath", "max_jobs"], why);
        (self.warnings).unused(
            self.client,
            &["invoke_server_log", "refresh_credential"],
            why,
        );
        let why = format!("the driver `{}` does not use it", self.site.kind);
        for (name, value) in self.options() {
            match takes_option(&self.site.kind, &name) {
                true => self.send(&name, value),
                false => {
                    let place = server.place_of("invoke_server_option");
                    let name = name.escape_debug().to_string();
                    self.warnings.no_effect(place, &name, &why);
                }
            }
        }
        if uses_ssh {
            self.site.options.push(SSH_COMMAND_WORDS.line(true));
        }
        let mut unused = vec![
            "port",
            "jobmanager",
            "subject",
            "job_queue",
            "job_rslExtensions",
        ];
        unused.extend(JOB.map(|(attribute, _)| attribute));
        let mut used = match self.site.url.scheduler() {
            Some("globus") => self.gram(),
            Some(scheduler) => self.batch(scheduler),
            None => Vec::new(),
        };
        if uses_ssh {
            used.extend(["port", "jobmanager"]);
        }
        unused.retain(|name| !used.contains(name));
        self.warnings.unused(server, &unused, &why);
    }

    /// This and `gram` give the attributes that they have used.
    fn batch(&mut self, scheduler: &str) -> Vec<&'static str> {
        let (server, resources) = (self.server, &mut self.site.resources);
        let mut used = vec!["job_maxTime", "job_maxWallTime", "job_maxMemory"];
        let or_max_time = |name| server.positive(name).or(server.positive("job_maxTime"));
        let walltime = or_max_time("job_maxWallTime");
        resources.walltime = walltime.map(|minutes| Duration::from_secs(60 * minutes));
        resources.memory = server.positive("job_maxMemory").map(|size| size << 20);
        match server.word("job_project") {
            Some(name) if scheduler == "sge" && is_word(&name, "._-+") => {
                resources.directives.push(format!("-P {name}"))
            }
            name => resources.account = name,
        }
        used.push("job_project");
        if scheduler != "condor" {
            resources.queue = self.launch.queue.clone();
            used.push("job_queue");
        }
        let minutes = or_max_time("job_maxCpuTime");
        if let Some(line) = minutes.and_then(|minutes| cpu_time_directive(scheduler, minutes)) {
            resources.directives.push(line);
            used.push("job_maxCpuTime");
        }
        used
    }

    fn gram(&mut self) -> Vec<&'static str> {
        let (server, launch) = (self.server, self.launch);
        let host = self.site.url.host.as_deref().unwrap_or_default();
        let (manager, subject) = (launch.job_manager.as_deref(), launch.subject.as_deref());
        let contact = gram_contact(host, launch.port, manager, subject);
        self.site.url.contact = Some(contact);
        let mut used = vec!["port", "jobmanager", "subject", "job_rslExtensions"];
        let resources = &mut self.site.resources;
        // The pieces are one text, and a relation may span several.
        let pieces = server
            .texts("job_rslExtensions")
            .map(OsStr::to_string_lossy);
        let text = pieces.collect::<Vec<_>>().join(" ").replace('\t', " ");
        resources
            .directives
            .extend(Some(text).filter(|text| !text.trim().is_empty()));
        if launch.job_manager.as_deref() != Some("jobmanager-fork") {
            (resources.queue, resources.account) =
                (launch.queue.clone(), server.word("job_project"));
            for (attribute, name) in JOB {
                let relation = server
                    .positive(attribute)
                    .map(|n| format!("({name} = {n})"));
                resources.directives.extend(relation);
            }
            used.extend(
                JOB.map(|(attribute, _)| attribute)
                    .into_iter()
                    .chain(["job_queue"]),
            );
        }
        used
    }
}
