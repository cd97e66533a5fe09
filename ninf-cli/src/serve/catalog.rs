//! The routines that are served, each with the pool or the site that runs it.

use std::path::Path;

use ninf_runtime::model::{Backend, Entry, EntryKind, Method, Type};
use ninf_runtime::{Client, Pool, PoolOptions, Routine, Site, Timeouts};

use super::Args;
use crate::agents;
use crate::call::arguments::check_orders;
use crate::http::reply::Failure;
use crate::map::options::{default_workers, sites};

/// The most names that an error lists.
const LISTED: usize = 30;

pub struct Catalog {
    pub entries: Vec<Served>,
    /// The entries that cannot be served, each with the reason.
    left_out: Vec<(Entry, String)>,
    pub is_repeatable: bool,
    /// The pools of the functions, each with the name of its executable or its MPI entry.
    pub pools: Vec<(String, Pool)>,
}

pub struct Served {
    /// It has the module only if another entry has the same name.
    pub name: String,
    pub entry: Entry,
    pub runner: Runner,
}

pub enum Runner {
    Function(Function),
    Class(Box<Class>),
}

pub struct Function {
    pub routine: Routine,
    pub pool: Pool,
}

pub struct Class {
    pub methods: Vec<Routine>,
    pub site: Site,
}

impl Catalog {
    /// Starts no worker.
    pub fn new(client: &Client, args: &Args) -> Result<Self, String> {
        let mut this = Self {
            entries: Vec::new(),
            left_out: Vec::new(),
            is_repeatable: args.retries > 0,
            pools: Vec::new(),
        };
        for program in &args.programs {
            let entries = agents::interface_of(client, program)?.entries;
            (this.add(client, args, (program, entries))).map_err(|it| it.to_string())?;
        }
        for (entry, why) in &this.left_out {
            eprintln!("note: `{}` is left out, since {why}", entry.path());
        }
        for at in 0..this.entries.len() {
            let own = &this.entries[at].entry;
            let namesakes = this.entries.iter().filter(|it| it.entry.name == own.name);
            let modules = Vec::from_iter(namesakes.map(|it| &it.entry.module));
            if modules.iter().filter(|it| ***it == own.module).count() > 1 {
                let path = own.path();
                return Err(format!(
                    "two executables have `{path}`; give only one of them"
                ));
            } else if modules.len() > 1 {
                this.entries[at].name = own.path();
            }
        }
        match this.entries.is_empty() {
            true => Err("there is nothing to serve".to_owned()),
            false => Ok(this),
        }
    }

    fn add(
        &mut self,
        client: &Client,
        args: &Args,
        (program, entries): (&Path, Vec<Entry>),
    ) -> ninf_runtime::Result<()> {
        let on = agents::url_of(program).map_or(args.on.clone(), |url| vec![url.to_owned()]);
        let mut sites = sites(client, &on)?;
        for site in &mut sites {
            *site = site.with_default_program(program);
            if let Some(limit) = args.timeout {
                *site = site.with_timeouts(Timeouts::new().execution(limit));
            }
        }
        let shared = pool(&sites, args)?;
        (self.pools).push((program.display().to_string(), shared.clone()));
        for entry in entries {
            let is_mpi = entry.backend != Backend::Normal;
            let refusal = match entry.kind {
                _ if is_mpi && args.ranks.is_none() => Err("it needs `--ranks`".to_owned()),
                EntryKind::Function => entry.methods.iter().try_for_each(check),
                _ => Ok(()),
            };
            if let Err(why) = refusal {
                self.left_out.push((entry, why));
                continue;
            }
            let own = |site: &Site| {
                let site = site.with_entry(&entry.path());
                (args.ranks.filter(|_| is_mpi)).map_or(site.clone(), |it| site.with_ranks(it))
            };
            let mut methods =
                Vec::from_iter(entry.methods.iter().map(|it| Routine::new(&entry, it)));
            let runner = match entry.kind {
                EntryKind::Function => Runner::Function(Function {
                    routine: methods.remove(0),
                    pool: match is_mpi {
                        true => pool(&Vec::from_iter(sites.iter().map(own)), args)?,
                        false => shared.clone(),
                    },
                }),
                _ => Runner::Class(Box::new(Class {
                    methods,
                    site: own(&sites[0]),
                })),
            };
            if let (Runner::Function(function), true) = (&runner, is_mpi) {
                self.pools.push((entry.path(), function.pool.clone()));
            }
            self.entries.push(Served {
                name: entry.name.clone(),
                entry,
                runner,
            });
        }
        Ok(())
    }

    pub fn function(&self, name: &str) -> Result<&Function, Failure> {
        match &self.find(name)?.runner {
            Runner::Function(function) => Ok(function),
            Runner::Class(_) => Err(Failure::not_found(format_args!(
                "`{name}` is a class; make an object with `new/{name}`"
            ))),
        }
    }

    pub fn class(&self, name: &str) -> Result<&Class, Failure> {
        match &self.find(name)?.runner {
            Runner::Class(class) => Ok(class),
            Runner::Function(_) => Err(Failure::not_found(format_args!(
                "`{name}` is a function; use `call/{name}`"
            ))),
        }
    }

    pub fn find(&self, name: &str) -> Result<&Served, Failure> {
        let is_path = |it: &Entry| name.rsplit_once('/') == Some((&it.module, &it.name));
        let found = (self.entries.iter()).find(|it| it.name == name || is_path(&it.entry));
        found.ok_or_else(|| {
            let left_out = (self.left_out.iter()).find(|it| it.0.name == name || is_path(&it.0));
            let mut names = Vec::from_iter(self.entries.iter().take(LISTED).map(|it| &*it.name));
            names.extend((self.entries.len() > LISTED).then_some("and more, in openapi.json"));
            Failure::not_found(match left_out {
                Some((_, why)) => format!("`{name}` is not served, since {why}"),
                None => format!("there is no `{name}`; there are {}", names.join(", ")),
            })
        })
    }
}

fn pool(sites: &[Site], args: &Args) -> ninf_runtime::Result<Pool> {
    let options = PoolOptions::new(default_workers(args.workers)).least(0);
    let options = options.idle_timeout(args.idle).retries(args.retries);
    sites[0].pool_with(sites[1..].iter().fold(options, PoolOptions::also))
}

/// Refuses a method that cannot be called over HTTP. The error ends a sentence about it.
pub fn check(method: &Method) -> Result<(), String> {
    for param in &method.params {
        let name = &param.name;
        match &param.ty {
            // A path would be one of the server's machine, which is seldom the client's.
            Type::File | Type::Any => return Err(format!("`{name}` is a file")),
            Type::Callback(inner) if inner.iter().any(|it| it.mode.is_returned()) => {
                return Err(format!("its callback `{name}` needs an answer"));
            }
            _ => {}
        }
    }
    check_orders(method, &[]).map_err(|why| format!("of its {why}"))
}
