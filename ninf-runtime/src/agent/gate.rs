//! The *gate*: a short-lived worker through which a client reaches the agents' folders on a site.
//!
//! So a client needs only its login, and works from any machine that shares the folders.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use ninf_model::{
    Entry, EntryKind, Interface, Isolation, Method, Mode, Number, Param, Shape, Type,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folder::{self, CANCELLED, CLOCK, Folder, LOG, PROGRAMS, Revive};
use super::plan::{self, Program};
use super::{State, Status, adopt};
use crate::config::agents::{self, AgentId, DATA, ROLE_VARIABLE};
use crate::os::files::file_error;
use crate::wire::Label;
use crate::worker::{Catalog, Offered, Served, Service};
use crate::{Arg, Error, ErrorKind, Handle, Result, Routine, Site, Value, lock};

pub(super) const ROLE: &str = "gate";
/// The version of the requests. A gate refuses any other.
const VERSION: u32 = 1;
/// The most bytes of a file in one request.
pub(super) const PIECE: usize = 4 << 20;
/// A folder that has no plan after this long was left by a client that died.
const ABANDONED: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Makes the folder if it is new, and adds the gate's own program with copies of these files.
    Adopt(AgentId, Box<Program>, Vec<PathBuf>),
    /// Writes the request's bytes into a file, at an offset.
    Write(AgentId, PathBuf, u64),
    /// Takes the request's bytes for the plan, and starts an agent if none runs.
    Start(AgentId),
    /// Gives a file's bytes from an offset.
    Read(AgentId, PathBuf, u64),
    /// Gives a [`Report`].
    Look(AgentId, Revive),
    /// Gives the status, with the size.
    Status(AgentId),
    Cancel(AgentId),
    /// Removes the folder. Without the flag, only if it holds nothing that a client has kept there.
    Remove(AgentId, bool),
    /// Gives the id and the status of each run and agent.
    List,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub status: Status,
    /// The length of each generation's log, from the first.
    pub logs: Vec<u64>,
}

fn entry() -> Entry {
    let bytes = |name, mode| {
        Param::new(
            name,
            mode,
            Type::Number(Number::U8),
            Shape::Dynamic(Some(1)),
        )
    };
    let params = vec![
        Param::new(
            "version",
            Mode::In,
            Type::Number(Number::U32),
            Shape::Scalar,
        ),
        bytes("request", Mode::In),
        bytes("given", Mode::In),
        bytes("answer", Mode::Out),
    ];
    let method = Method::new(Method::DEFAULT, params);
    let mut entry = Entry::new("ninf", "gate", EntryKind::Function, vec![method]);
    entry.isolation = Some(Isolation::Declined);
    entry
}

static ROUTINE: LazyLock<[Routine; 1]> = LazyLock::new(|| {
    let entry = entry();
    [Routine::new(&entry, &entry.methods[0])]
});

/// The client's end. Its worker starts with the first request, and again if it is lost.
pub(super) struct Gate {
    /// The first of these on which a worker starts is used.
    sites: Vec<Site>,
    worker: Mutex<Option<Handle>>,
}

impl Gate {
    /// A gate that runs the program of this site, which has no scheduler.
    pub fn new(site: Site) -> Self {
        let (sites, worker) = (vec![site], Mutex::default());
        Self { sites, worker }
    }

    /// A gate for one folder. On another machine it runs the program that is there, which needs no
    /// copy and suits that processor. The client's own program is the second choice.
    pub fn to(id: &AgentId, site: Site) -> Self {
        let there = Path::new("~/.ninf")
            .join(id.relative())
            .join(agents::PROGRAM);
        let there = (!site.settings().is_local).then(|| site.with_installed_program(there));
        let (sites, worker) = (there.into_iter().chain([site]).collect(), Mutex::default());
        Self { sites, worker }
    }

    pub fn site(&self) -> &Site {
        &self.sites[0]
    }

    fn worker(&self) -> Result<Handle> {
        let mut slot = lock(&self.worker);
        if let Some(worker) = slot.as_ref().filter(|it| it.is_ready()) {
            return Ok(worker.clone());
        }
        let start = |site: &Site| {
            let worker = site.with_env(ROLE_VARIABLE, ROLE).handle()?;
            worker.wait_ready().map(|()| worker)
        };
        let mut started = start(&self.sites[0]);
        // A login that has failed is not tried again, since that could lock the account.
        let is_no_program = |error: &Error| error.to_string().contains("did not start there");
        if let (Some(site), Err(error)) = (self.sites.get(1), &started)
            && is_no_program(error)
        {
            started = start(site);
        }
        Ok(slot.insert(started?).clone())
    }

    pub fn exchange(&self, request: &Request, given: &[u8]) -> Result<Value> {
        let request = serde_json::to_vec(request).map_err(Error::argument)?;
        let ask = || {
            let args = vec![
                Arg::input(VERSION),
                Arg::input(&request[..]),
                Arg::input(given),
                Arg::none(),
            ];
            Ok(ROUTINE[0].remote(&self.worker()?, args).call())
        };
        // The link may have been lost while the laptop slept, and no request minds being repeated.
        let answer = match ask()? {
            Err(error) if crate::pool::is_loss(&error) => ask()?,
            answer => answer,
        };
        answer.map(|mut values| values.swap_remove(3)).map_err(|error| match error.kind() {
            ErrorKind::UnknownEntry | ErrorKind::SignatureMismatch => Error::new(
                ErrorKind::SignatureMismatch,
                "the program was built with a release of Ninf that has no agents; build it again",
            ),
            _ => error.without(&ROUTINE[0]),
        })
    }

    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        plan::parse(self.exchange(request, &[])?.as_bytes())
    }

    /// Copies a file of the folder from `offset` on, and returns where it ends.
    pub fn fetch(
        &self,
        id: &AgentId,
        name: &Path,
        mut offset: u64,
        to: &mut dyn io::Write,
    ) -> Result<u64> {
        loop {
            let piece = self.exchange(&Request::Read(id.clone(), name.into(), offset), &[])?;
            let written = to.write_all(piece.as_bytes());
            written.map_err(|error| file_error("write the copy of", name, &error))?;
            offset += piece.as_bytes().len() as u64;
            if piece.as_bytes().len() < PIECE {
                return Ok(offset);
            }
        }
    }

    /// Ends the worker, and with it the login.
    pub fn close(&self) {
        lock(&self.worker).take().inspect(|it| _ = it.close());
    }
}

pub(super) fn serve() -> Result<()> {
    let catalog = Catalog::of(Interface::new(vec![entry()]), &*ROUTINE);
    crate::worker::serve_instead(catalog, |_| Keeper(Vec::new()));
    Err(Error::argument(format!(
        "only Ninf may set ${ROLE_VARIABLE}; unset it"
    )))
}

/// The site's end, with the folders that it has made.
struct Keeper(Vec<Folder>);

impl Service for Keeper {
    type Admission = ();

    fn admit(&mut self, _: &Offered, _: Option<Label>) -> Result<()> {
        Ok(())
    }

    fn run(&mut self, (): (), values: &mut [Value]) -> Served {
        let version = values[0].as_slice::<u32>()?[0];
        if version != VERSION {
            return Err(Error::argument(format!(
                "the program on the site speaks version {VERSION} of the agents' protocol, and this \
                 one version {version}; use the release of Ninf that the program was built with"
            )))?;
        }
        let answer = self.answer(plan::parse(values[1].as_bytes())?, values[2].as_bytes())?;
        values[3] = answer.into();
        Ok(())
    }

    fn close(self) {
        let unplanned = self.0.iter().filter(|it| !it.0.join(plan::FILE).exists());
        unplanned.for_each(|it| _ = fs::remove_dir_all(&it.0));
    }
}

fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(Error::argument)
}

fn inside(folder: &Folder, name: &Path) -> Result<PathBuf> {
    match name
        .components()
        .all(|it| matches!(it, Component::Normal(_)))
    {
        true => Ok(folder.0.join(name)),
        false => Err(Error::argument(format!(
            "{name:?} is not a file of the run"
        ))),
    }
}

impl Keeper {
    fn answer(&mut self, request: Request, given: &[u8]) -> Result<Vec<u8>> {
        match request {
            Request::Adopt(id, program, inputs) => {
                let folder = Folder::of(&id)?;
                create(&folder).map_err(|error| file_error("write", &folder.0, &error))?;
                self.0.push(folder.clone());
                json(&adopt::adopt(&folder, *program, &inputs)?)
            }
            Request::Write(id, name, offset) => {
                let path = inside(&Folder::of(&id)?, &name)?;
                let file = File::options()
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .mode(0o600)
                    .open(&path);
                let written = file
                    .and_then(|it| it.write_all_at(given, offset).and_then(|()| it.sync_data()));
                json(&written.map_err(|error| file_error("write", &path, &error))?)
            }
            Request::Start(id) => {
                let folder = Folder::of(&id)?;
                if folder.0.join(plan::FILE).exists() {
                    folder.plan()?;
                }
                folder.write(plan::FILE, given)?;
                let _ = fs::remove_file(folder.0.join(CANCELLED));
                json(&folder.look(Revive::Resting)?)
            }
            Request::Read(id, name, offset) => {
                let (path, mut bytes) = (inside(&Folder::open(&id)?, &name)?, Vec::new());
                let mut read = || {
                    let mut file = File::open(&path)?;
                    file.seek(io::SeekFrom::Start(offset))?;
                    file.take(PIECE as u64).read_to_end(&mut bytes)
                };
                read().map_err(|error| file_error("read", &path, &error))?;
                Ok(bytes)
            }
            Request::Look(id, revive) => {
                let folder = Folder::open(&id)?;
                let status = folder.look(revive)?;
                // NFS gives a file's present length only once it is opened.
                let length = |it| File::open(folder.generation(it).join(LOG))?.metadata();
                let logs = (1..=folder.last())
                    .map(|it| length(it).map_or(0, |it| it.len()))
                    .collect();
                json(&Report { status, logs })
            }
            Request::Status(id) => json(&status_of(&Folder::open(&id)?)),
            Request::Cancel(id) => {
                let folder = Folder::open(&id)?;
                // An empty file needs no room on a full disk.
                let marker = folder.0.join(CANCELLED);
                json(
                    &File::create(&marker)
                        .map(drop)
                        .map_err(|error| file_error("write", &marker, &error))?,
                )
            }
            Request::Remove(id, is_forced) => json(&remove(&Folder::open(&id)?, is_forced)?),
            Request::List => json(&[list(true)?, list(false)?].concat()),
        }
    }
}

fn create(folder: &Folder) -> io::Result<()> {
    let above = folder.0.parent().unwrap_or(&folder.0);
    agents::make_private(&folder.0.join(PROGRAMS))?;
    fs::set_permissions(above, fs::Permissions::from_mode(0o700))?;
    agents::make_private(&folder.0.join(DATA))?;
    for other in fs::read_dir(above)?.flatten() {
        let age = other
            .metadata()
            .ok()
            .and_then(|it| it.modified().ok()?.elapsed().ok());
        if age > Some(ABANDONED)
            && other.path().join(CLOCK).exists()
            && matches!(other.path().join(plan::FILE).try_exists(), Ok(false))
            && Folder(other.path()).last() == 0
        {
            let _ = fs::remove_dir_all(other.path());
        }
    }
    File::create(folder.0.join(CLOCK)).map(drop)
}

/// A folder whose agent cannot start is still listed, with the reason.
fn status_of(folder: &Folder) -> Status {
    let mut status = folder.look(Revive::Dead).unwrap_or_else(|error| Status {
        state: State::Paused,
        reason: error.to_string(),
        ..folder.status(folder.last()).unwrap_or_default()
    });
    status.bytes = folder::size_of(&folder.0);
    status
}

fn list(is_run: bool) -> Result<Vec<(AgentId, Status)>> {
    let id = |name| AgentId { is_run, name };
    let above = agents::home()?.join(id(String::new()).relative());
    let entries = match fs::read_dir(&above) {
        // A link that leads nowhere may be to a disk that will come back.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !above.is_symlink() => {
            return Ok(Vec::new());
        }
        entries => entries
            .map_err(|error| file_error("read", &above, &error))?
            .flatten(),
    };
    let made = |it: &fs::DirEntry| it.path().join(plan::FILE).metadata().ok()?.modified().ok();
    let mut all = Vec::from_iter(
        entries.filter_map(|it| Some((made(&it)?, it.file_name().into_string().ok()?))),
    );
    all.sort();
    let found = all.into_iter().map(|it| id(it.1));
    Ok(found
        .filter_map(|id| Some((id.clone(), status_of(&Folder::open(&id).ok()?))))
        .collect())
}

/// Returns whether the folder has gone.
fn remove(folder: &Folder, is_forced: bool) -> Result<bool> {
    if !folder.is_cancelled()
        && folder
            .status(folder.last())
            .is_some_and(|it| !it.state.is_over())
    {
        return Err(Error::argument(
            "it has not ended; wait for it, or cancel it first",
        ));
    }
    let has_files =
        |name| fs::read_dir(folder.0.join(name)).is_ok_and(|mut it| it.next().is_some());
    if !is_forced && (has_files(DATA) || has_files(super::objects::FOLDER)) {
        return Ok(false);
    }
    let programs = folder
        .programs()
        .into_iter()
        .flat_map(|it| folder.program(it));
    programs.for_each(|it| _ = fs::remove_dir_all(it.jobs(&folder.0)));
    // NFS keeps a file for a moment, while the agent that has just ended has it open.
    let pause = |_| std::thread::sleep(Duration::from_millis(300));
    let attempt = |_| fs::remove_dir_all(&folder.0).map_err(pause).ok();
    if (0..5).find_map(attempt).is_none() && folder.0.join(plan::FILE).exists() {
        fs::remove_dir_all(&folder.0).map_err(|error| file_error("remove", &folder.0, &error))?;
    }
    Ok(true)
}
