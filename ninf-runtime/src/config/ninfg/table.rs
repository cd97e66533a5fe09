//! Every section and attribute of Ninf-G 5.0.0 and 4.2.4: its type, and whether it matters here.

use super::values::Type::{self, *};

/// A kind of section. The server-side file has no tags, and is one `Stub`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Include,
    Client,
    Server,
    ServerDefault,
    FunctionInfo,
    InvokeServer,
    Proxy,
    Source,
    LocalLdif,
    MdsServer,
    Stub,
}

pub(super) const SECTIONS: [(&str, Kind); 10] = [
    ("INCLUDE", Kind::Include),
    ("CLIENT", Kind::Client),
    ("SERVER", Kind::Server),
    ("SERVER_DEFAULT", Kind::ServerDefault),
    ("FUNCTION_INFO", Kind::FunctionInfo),
    ("INVOKE_SERVER", Kind::InvokeServer),
    ("CLIENT_COMMUNICATION_PROXY", Kind::Proxy),
    ("INFORMATION_SOURCE", Kind::Source),
    ("LOCAL_LDIF", Kind::LocalLdif),
    ("MDS_SERVER", Kind::MdsServer),
];

#[derive(Clone, Copy)]
pub(super) struct Attribute {
    pub name: &'static str,
    pub ty: Type,
    pub repeats: bool,
    pub required: bool,
    /// Whether only 4.2.4 has it.
    pub is_old: bool,
    /// Why it has no effect on any server, if it has none.
    pub ignored: Option<&'static str>,
}

const fn one(name: &'static str, ty: Type) -> Attribute {
    Attribute {
        name,
        ty,
        repeats: false,
        required: false,
        is_old: false,
        ignored: None,
    }
}

const fn many(name: &'static str, ty: Type) -> Attribute {
    Attribute {
        repeats: true,
        ..one(name, ty)
    }
}

impl Attribute {
    const fn required(mut self) -> Self {
        self.required = true;
        self
    }

    const fn old(mut self) -> Self {
        self.is_old = true;
        self
    }

    const fn ignored(mut self, why: &'static str) -> Self {
        self.ignored = Some(why);
        self
    }
}

const LOG: &str = "Ninf keeps no log, and `grpc_perror_np` gives an error's full message";
const WIRE: &str = "Ninf has one wire format, and sizes its own transfers";
const DUMP: &str = "Ninf cannot dump its traffic";
const NAGLE: &str = "Ninf always sets TCP_NODELAY";
const RETRY: &str = "workers retry at their own pace";
const DEBUG: &str =
    "workers start no debugger; use `ninf call --debug`, or attach one to the worker";
const PROXY: &str = "Ninf's own TLS and ssh relay take the place of the proxy";
const SERVICE: &str = "Ninf reads NRF files itself";
const COUNT: Type = Int(0, i32::MAX);
const POSITIVE: Type = Int(1, i32::MAX);
const PORT: Type = Int(0, 65535);

const INCLUDE: &[Attribute] = &[many("filename", Word)];

#[rustfmt::skip]
const LOGS: &[Attribute] = &[
    one("loglevel", Level),
    one("loglevel_ninfgProtocol", Level).ignored(LOG),
    one("loglevel_ninfgInternal", Level).ignored(LOG),
    one("loglevel_globusToolkit", Level).old().ignored(LOG),
    one("log_filePath", Word).ignored(LOG),
    one("log_suffix", Word).ignored(LOG),
    one("log_nFiles", COUNT).ignored(LOG),
    one("log_maxFileSize", Size).ignored(LOG),
    one("log_overwriteDirectory", Flag).ignored(LOG),
];

#[rustfmt::skip]
const DUMPS: &[Attribute] = &[
    one("commLog_enable", Flag).ignored(DUMP),
    one("commLog_filePath", Word).ignored(DUMP),
    one("commLog_suffix", Word).ignored(DUMP),
    one("commLog_nFiles", COUNT).ignored(DUMP),
    one("commLog_maxFileSize", Size).ignored(DUMP),
    one("commLog_overwriteDirectory", Flag).ignored(DUMP),
];

#[rustfmt::skip]
const CLIENT: &[Attribute] = &[
    one("hostname", Word),
    one("save_sessionInfo", Int(-1, i32::MAX)),
    one("loglevel_ninfgGrpc", Level).ignored(LOG),
    one("tmp_dir", Word),
    one("refresh_credential", Time(0)),
    one("invoke_server_log", Word),
    one("client_communication_proxy_log", Word).ignored(PROXY),
    one("information_service_log", Word).ignored(SERVICE),
    one("fortran_compatible", Flag),
    one("handling_signals", Signals),
    one("listen_port", PORT),
    one("listen_port_authonly", PORT).old(),
    one("listen_port_GSI", PORT).old(),
    one("listen_port_SSL", PORT).old(),
    one("tcp_nodelay", Flag).old().ignored(NAGLE),
];

const NAMES: &[Attribute] = &[many("hostname", Words).required(), one("tag", Word)];

#[rustfmt::skip]
const SERVER: &[Attribute] = &[
    one("port", PORT),
    one("invoke_server", Word),
    many("invoke_server_option", Quoted),
    one("jobmanager", Word),
    one("subject", Quoted),
    one("client_hostname", Word),
    one("job_startTimeout", Time(0)),
    one("job_stopTimeout", Time(-1)),
    one("job_maxTime", COUNT),
    one("job_maxWallTime", COUNT),
    one("job_maxCpuTime", COUNT),
    one("job_queue", Word),
    one("job_project", Word),
    one("job_hostCount", COUNT),
    one("job_minMemory", COUNT),
    one("job_maxMemory", COUNT),
    many("job_rslExtensions", Pieces),
    many("mpi_runNoOfCPUs", Ranks),
    one("heartbeat", Time(0)),
    one("heartbeat_timeoutCount", POSITIVE),
    one("heartbeat_timeoutCountOnTransfer", COUNT).old().ignored("any bytes count as a heartbeat"),
    one("redirect_outerr", Flag),
    one("tcp_nodelay", Flag).ignored(NAGLE),
    one("tcp_connect_retryCount", COUNT).ignored(RETRY),
    one("tcp_connect_retryBaseInterval", Time(0)).ignored(RETRY),
    one("tcp_connect_retryIncreaseRatio", Ratio).ignored(RETRY),
    one("tcp_connect_retryRandom", Flag).ignored(RETRY),
    one("argument_transfer", Choice(&["wait", "nowait", "copy"])),
    one("compress", Choice(&["raw", "zlib"])),
    one("compress_threshold", Size).ignored(WIRE),
    one("argument_blockSize", Size).ignored(WIRE),
    one("force_xdr", Flag).ignored(WIRE),
    one("keep_connection", Flag).ignored("workers stay connected, and reconnect after a break"),
    one("workDirectory", Word),
    one("coreDumpSize", Int(-1, i32::MAX)),
    many("environment", Variable),
    one("debug", Flag).ignored(DEBUG),
    one("debug_display", Word).ignored(DEBUG),
    one("debug_terminal", Word).ignored(DEBUG),
    one("debug_debugger", Word).ignored(DEBUG),
    one("debug_busyLoop", Flag).ignored(DEBUG),
    one("information_source_tag", Word),
    one("communication_proxy", Word),
    one("communication_proxy_path", Word).ignored(PROXY),
    one("communication_proxy_staging", Flag).ignored(PROXY),
    one("communication_proxy_buffer_size", Size).ignored(PROXY),
    many("communication_proxy_option", Quoted).ignored(PROXY),
    one("mds_hostname", Word).old(),
    one("mds_tag", Word).old(),
    one("crypt", Choice(&["false", "authonly", "GSI", "SSL"])).old(),
    one("protocol", Choice(&["XML", "binary"])).old().ignored(WIRE),
    one("gass_scheme", Word).old().ignored("Ninf runs no Globus file server"),
    one("mpi_runCommand", Anything).old().ignored("it is obsolete"),
];

#[rustfmt::skip]
const FUNCTION_INFO: &[Attribute] = &[
    one("hostname", Word).required(),
    one("funcname", Word).required(),
    one("path", Word).required(),
    one("staging", Flag),
    one("backend", Choice(&["normal", "mpi", "blacs"])),
    one("session_timeout", Time(0)),
    one("transferTimeout_argument", Time(0)),
    one("transferTimeout_result", Time(0)),
    one("transferTimeout_callbackArgument", Time(0)),
    one("transferTimeout_callbackResult", Time(0)),
    one("mpi_runNoOfCPUs", POSITIVE).old(),
];

const INVOKE_SERVER: &[Attribute] = &[
    one("type", Word).required(),
    one("path", Word),
    one("max_jobs", COUNT),
    one("log_filePath", Word),
    one("status_polling", Time(0)),
    many("option", Quoted),
];

const PROXY_SECTION: &[Attribute] = &[
    one("type", Word).required().ignored(PROXY),
    one("path", Word).ignored(PROXY),
    one("buffer_size", Size).ignored(PROXY),
    one("max_jobs", COUNT).ignored(PROXY),
    one("log_filePath", Word).ignored(PROXY),
    many("option", Quoted).ignored(PROXY),
];

const SOURCE: &[Attribute] = &[
    one("type", Word).required(),
    one("tag", Word).required(),
    many("source", Quoted).required(),
    one("path", Word).ignored(SERVICE),
    one("log_filePath", Word).ignored(SERVICE),
    one("timeout", Time(0)).ignored(SERVICE),
    many("option", Quoted).ignored(SERVICE),
];

const LOCAL_LDIF: &[Attribute] = &[many("filename", Word).old()];

/// A function that only MDS could find is an error when it is asked for.
const MDS_SERVER: &[Attribute] = &[
    one("hostname", Word).required().old(),
    one("tag", Word),
    one("type", Choice(&["MDS2", "MDS4"])),
    one("port", COUNT),
    one("protocol", Word),
    one("path", Word),
    one("subject", Quoted),
    one("vo_name", Word),
    one("client_timeout", Time(0)),
    one("server_timeout", Time(0)),
];

#[rustfmt::skip]
const STUB: &[Attribute] = &[
    one("tmp_dir", Word),
    one("handling_signals", Signals).ignored("a worker's invoke server cleans up after it"),
    one("save_stdout", Word),
    one("save_stderr", Word),
    one("continue_on_error", Flag),
    one("communication_proxy_log_filePath", Word).ignored(PROXY),
];

impl Kind {
    pub(super) fn attributes(self) -> impl Iterator<Item = &'static Attribute> {
        let parts: &[&[Attribute]] = match self {
            Self::Include => &[INCLUDE],
            Self::Client => &[CLIENT, LOGS],
            Self::Server => &[NAMES, SERVER, DUMPS],
            Self::ServerDefault => &[SERVER, DUMPS],
            Self::FunctionInfo => &[FUNCTION_INFO],
            Self::InvokeServer => &[INVOKE_SERVER],
            Self::Proxy => &[PROXY_SECTION],
            Self::Source => &[SOURCE],
            Self::LocalLdif => &[LOCAL_LDIF],
            Self::MdsServer => &[MDS_SERVER],
            Self::Stub => &[STUB, LOGS, DUMPS],
        };
        parts.iter().copied().flatten()
    }

    pub(super) fn name(self) -> &'static str {
        let found = SECTIONS.iter().find(|(_, kind)| *kind == self);
        found.map_or("", |(name, _)| name)
    }
}
