//! A named agent: a pool for each of its programs, and a [session](super::session) for each proxy.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use ninf_model::{Entry, Interface, Isolation};

use super::life::Life;
use super::link::{self, ADDRESS};
use super::objects::Objects;
use super::plan::Program;
use super::turns::Turns;
use super::{State, malformed};
use crate::wire::Digest;
use crate::{Client, Error, Pool, Result, Routine, Site, lock};

pub(super) struct Agent {
    pub life: Arc<Life>,
    client: Client,
    programs: Mutex<Programs>,
    pub objects: Objects,
    /// The number of sessions, and when the last one ended. It is `None` once the agent is ending.
    sessions: Mutex<Option<(usize, Instant)>>,
}

#[derive(Default)]
struct Programs {
    /// Those that it serves, oldest first.
    all: Vec<Arc<Served>>,
    /// The number of the last that it has read.
    last: u32,
    /// Those that have been replaced. Each is deleted once no session has it.
    replaced: Vec<(u32, Weak<Served>)>,
}

/// One program, with its workers.
pub(super) struct Served {
    pub number: u32,
    pub program: Program,
    pub site: Site,
    pool: Mutex<Pool>,
    pub turns: Turns,
    entries: Vec<Entry>,
}

/// A routine that the agent serves.
pub(super) struct Offer {
    pub routine: Routine,
    pub served: Arc<Served>,
    pub is_stateless: bool,
}

pub(super) fn serve(life: &Arc<Life>, client: Client) -> Result<State> {
    let agent = Arc::new(Agent {
        life: life.clone(),
        client,
        programs: Mutex::default(),
        objects: Objects::new(&life.folder),
        sessions: Some((0, Instant::now())).into(),
    });
    let programs = agent.refresh()?;
    let is_shared = (programs.iter()).any(|it| it.program.is_far || it.site.settings().is_batch());
    drop(programs);
    let serving = agent.clone();
    let address = link::listen(is_shared, move |link| super::session::serve(&serving, link));
    let address = address.map_err(|error| Error::system("listen for clients", error))?;
    let path = life.folder.generation(life.generation).join(ADDRESS);
    life.folder.write(
        path,
        &serde_json::to_vec(&address).map_err(Error::argument)?,
    )?;
    let mut idle = Duration::MAX;
    while life.sleep(Duration::from_secs(1)) {
        let refreshed = agent.refresh();
        idle = refreshed
            .iter()
            .flatten()
            .last()
            .map_or(idle, |it| it.program.idle);
        life.pause(refreshed.err().map(|it| it.to_string()));
        if lock(&agent.sessions)
            .take_if(|it| it.0 == 0 && it.1.elapsed() >= idle)
            .is_some()
        {
            break;
        }
    }
    lock(&agent.sessions).take();
    agent.objects.close();
    let programs = std::mem::take(&mut lock(&agent.programs).all);
    programs.iter().for_each(|it| _ = it.pool().close());
    Ok(State::Idle)
}

impl Agent {
    /// Counts a new session, unless the agent is ending.
    pub fn enter(&self) -> bool {
        lock(&self.sessions).as_mut().map(|it| it.0 += 1).is_some()
    }

    pub fn leave(&self) {
        lock(&self.sessions)
            .iter_mut()
            .for_each(|it| *it = (it.0 - 1, Instant::now()));
    }

    /// Starts the programs that have been added, and gives all that it serves. A program replaces
    /// the earlier ones that have its name or one of its entries, and those end with their sessions.
    pub fn refresh(&self) -> Result<Vec<Arc<Served>>> {
        let (
            folder,
            Programs {
                all,
                last,
                replaced,
            },
        ) = (&self.life.folder, &mut *lock(&self.programs));
        let mut new: Vec<(u32, Program, Vec<Entry>)> = Vec::new();
        let numbers = folder.programs_after(*last);
        for &number in &numbers {
            let program = folder.program(number)?;
            let interface = Interface::from_description(&program.found.interface);
            let entries = interface
                .map_err(|why| malformed("a program's interface", why))?
                .entries;
            let goes = |old: &Program, theirs: &[Entry]| {
                let has = |entry: &Entry| theirs.iter().any(|it| it.path() == entry.path());
                name_of(old) == name_of(&program) || entries.iter().any(has)
            };
            let served = all.extract_if(.., |it| goes(&it.program, &it.entries));
            replaced.extend(served.map(|it| (it.number, Arc::downgrade(&it))));
            replaced.extend(
                new.extract_if(.., |it| goes(&it.1, &it.2))
                    .map(|it| (it.0, Weak::new())),
            );
            new.push((number, program, entries));
        }
        for (number, program, entries) in new {
            let site = program.site(&self.client, &folder.0)?;
            let (pool, turns) = (
                site.pool_with(program.sizing.options())?.into(),
                Turns::new(program.sizing.most),
            );
            all.push(
                Served {
                    number,
                    program,
                    site,
                    pool,
                    turns,
                    entries,
                }
                .into(),
            );
        }
        (replaced.extract_if(.., |it| it.1.strong_count() == 0))
            .for_each(|it| super::adopt::discard(folder, it.0));
        *last = numbers.last().copied().unwrap_or(*last);
        self.life
            .watch(all.iter().map(|it| it.pool().engine().clone()).collect());
        self.life.change(|status| {
            let mut names = Vec::from_iter(all.iter().map(|it| name_of(&it.program)));
            names.sort();
            status.work = names.join(", ");
            status.site = all
                .last()
                .map(|it| it.site.name().to_owned())
                .unwrap_or_default();
        });
        Ok(all.clone())
    }
}

fn name_of(program: &Program) -> String {
    let path = program
        .origin
        .as_ref()
        .map_or(program.found.path.as_path(), |it| it.0.as_ref());
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

impl Served {
    pub fn has_method(&self, entry: &str, name: &str) -> bool {
        let entries = self.entries.iter().filter(|it| it.path() == entry);
        entries.flat_map(|it| &it.methods).any(|it| it.name == name)
    }

    pub fn pool(&self) -> Pool {
        lock(&self.pool).clone()
    }

    /// Replaces a pool that has given its site up, so that the next call tries the site again.
    pub fn renew(&self, failed: &Pool) {
        let mut pool = lock(&self.pool);
        if **pool == **failed
            && let Ok(new) = self.site.pool_with(self.program.sizing.options())
        {
            *pool = new;
        }
    }
}

/// The interface of all these programs, and each routine by its fingerprint.
pub(super) fn offers(programs: &[Arc<Served>]) -> (Interface, HashMap<u64, Offer>) {
    let (mut entries, mut offers) = (Vec::new(), HashMap::new());
    for served in programs {
        for entry in &served.entries {
            let is_stateless = entry.isolation == Some(Isolation::Stateless);
            for method in &entry.methods {
                let (routine, served) = (
                    Routine::new(entry, method).for_flat_memory(),
                    served.clone(),
                );
                offers.insert(
                    routine.fingerprint(),
                    Offer {
                        routine,
                        served,
                        is_stateless,
                    },
                );
            }
            entries.push(entry.clone());
        }
    }
    (Interface::new(entries), offers)
}

/// The digest by which a client's journal knows these programs.
pub(super) fn code_of(programs: &[Arc<Served>]) -> Digest {
    let own = |it: &Program| {
        it.origin
            .as_ref()
            .map_or(Digest::of(it.found.token.as_bytes()), |it| Digest(it.1))
    };
    programs
        .iter()
        .fold(Digest::default(), |all, it| all.then(own(&it.program)))
}
