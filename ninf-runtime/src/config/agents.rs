//! Where runs and named agents are, and the site `agent://NAME`.

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::file::File;
use super::url::is_word;
use super::{Settings, error, parse};
use crate::Result;

/// Tells a Ninf program to play one of the parts of an agent.
pub(crate) const ROLE_VARIABLE: &str = "NINF_AGENT";
/// The file in an agent's folder that starts a Ninf program there.
pub(crate) const PROGRAM: &str = "program";
/// The folder there in which its clients keep data by name.
pub(crate) const DATA: &str = "data";
const SCHEME: &str = "agent://";
const LONGEST_NAME: usize = 64;

/// A run or a named agent, by its folder below `~/.ninf`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AgentId {
    pub is_run: bool,
    pub name: String,
}

/// What `agent://NAME/OBJECT?keep` asks of a worker.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AgentUrl {
    pub name: String,
    pub object: Option<String>,
    pub is_kept: bool,
}

/// What this machine remembers of a run or an agent that it has started elsewhere.
#[derive(Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub login: String,
    /// The `ninf.toml` that had the site's ssh settings.
    pub config: Option<PathBuf>,
}

/// The private folder of this user's runs and agents.
pub(crate) fn home() -> Result<PathBuf> {
    let home = std::env::home_dir().filter(|it| it.is_absolute());
    Ok((home.ok_or_else(|| error("the home folder is unknown; set $HOME".into()))?).join(".ninf"))
}

pub(crate) fn make_private(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
}

/// Refuses a name that could not be a folder's, or part of a URL.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    match is_word(name, "_-") && name.len() <= LONGEST_NAME {
        true => Ok(()),
        false => Err(error(format!(
            "{name:?} cannot be the name of {what}; use up to {LONGEST_NAME} letters, digits, `_` and `-`"
        ))),
    }
}

impl AgentId {
    pub fn named(name: &str) -> Result<Self> {
        check_name("an agent", name)?;
        let (is_run, name) = (false, name.to_owned());
        Ok(Self { is_run, name })
    }

    pub fn relative(&self) -> PathBuf {
        Path::new(if self.is_run { "runs" } else { "agents" }).join(&self.name)
    }

    fn bookmark_path(&self) -> Result<PathBuf> {
        Ok(home()?.join("elsewhere").join(self.relative()))
    }

    pub fn bookmark(&self) -> Option<Bookmark> {
        Bookmark::read(&self.bookmark_path().ok()?)
    }

    /// Remembers where it is, or forgets that. Its id finds it in any case, so this cannot fail.
    pub fn set_bookmark(&self, site: Option<&Settings>) {
        let Ok(path) = self.bookmark_path() else {
            return;
        };
        let _ = match site.filter(|it| !it.login().is_empty()) {
            Some(site) => make_private(path.parent().unwrap_or(&path)).and_then(|()| {
                let (login, config) = (site.login(), site.source.clone());
                fs::write(&path, serde_json::to_vec(&Bookmark { login, config })?)
            }),
            None => fs::remove_file(path),
        };
    }

    /// The machine that has it: the one at `login` if that is given, or else the bookmark's, or this.
    pub fn locate(&self, login: Option<&str>, config: Option<&Path>) -> Result<Settings> {
        let bookmark = self.bookmark();
        let login = login.or(bookmark.as_ref().map(|it| &*it.login));
        let remembered = bookmark.as_ref().and_then(|it| it.config.as_deref());
        at_login(login.unwrap_or_default(), config.or(remembered))
    }
}

impl Bookmark {
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub fn all() -> Vec<(AgentId, Self)> {
        let of_kind = |is_run| {
            let name = String::new();
            let folder = AgentId { is_run, name }.bookmark_path().ok();
            let entries = folder
                .and_then(|it| fs::read_dir(it).ok())
                .into_iter()
                .flatten();
            entries.flatten().filter_map(move |entry| {
                let name = entry.file_name().into_string().ok()?;
                Some((AgentId { is_run, name }, Self::read(&entry.path())?))
            })
        };
        of_kind(true).chain(of_kind(false)).collect()
    }
}

/// The machine at a login, with the ssh settings that `config` or the usual `ninf.toml` has for it.
pub(crate) fn at_login(login: &str, config: Option<&Path>) -> Result<Settings> {
    if login.is_empty() {
        return Settings::at_login(login, &[]);
    }
    let files = [
        config.and_then(|it| File::read(it).ok()),
        super::file::find()?.ok(),
    ];
    let sites = files.iter().flatten().flat_map(|it| parse::sites(it, ""));
    Settings::at_login(login, &Vec::from_iter(sites.flatten()))
}

/// The site at `agent://NAME[@LOGIN][/OBJECT[?keep]]`. Its workers are the agent's proxies.
pub(super) fn site(url: &str, config: Option<&Path>) -> Option<Result<Settings>> {
    let rest = url.strip_prefix(SCHEME)?;
    let read = || {
        let (rest, is_kept) = rest
            .strip_suffix("?keep")
            .map_or((rest, false), |it| (it, true));
        let (agent, object) = rest.split_once('/').unwrap_or((rest, ""));
        let object = (is_kept || !object.is_empty()).then(|| object.to_owned());
        (object.iter()).try_for_each(|it| check_name("an object", it))?;
        let (name, login) = agent
            .split_once('@')
            .map_or((agent, None), |it| (it.0, Some(it.1)));
        let id = AgentId::named(name)?;
        let mut site = id.locate(login, config)?;
        let folder = match site.is_local {
            true => home()?.join(id.relative()),
            false => Path::new("~/.ninf").join(id.relative()),
        };
        if site.is_local && !folder.join(PROGRAM).exists() {
            return Err(error(format!(
                "there is no agent `{name}` on this machine; start it with `ninf agent start {name} \
                 EXE`, or name its login node, as in `{SCHEME}{name}@host`"
            )));
        }
        let name = id.name;
        site.work_directory = Some(folder.join(DATA));
        site.agent = Some(AgentUrl {
            name,
            object,
            is_kept,
        });
        (site.name, site.executable) = (url.to_owned(), Some(folder.join(PROGRAM)));
        Ok(site)
    };
    Some(read())
}
