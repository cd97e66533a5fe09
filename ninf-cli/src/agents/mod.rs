//! The commands for detached runs and named agents.

pub mod collect;
pub mod end;
pub mod named;
pub mod status;

use std::path::{Path, PathBuf};

use ninf_runtime::agent::Handover;
use ninf_runtime::model::Interface;
use ninf_runtime::{Client, Error};
use serde::{Deserialize, Serialize};

use crate::call::arguments::Place;
use crate::map::numbers::Mark;
use crate::map::table::Table;

/// What `ninf collect` must know of the command that has made a run. It is stored with the run.
#[derive(Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "lowercase")]
pub enum Note {
    Call { places: Vec<Place> },
    Map(TableNote),
    Run(TableNote),
}

/// How the table that is enclosed with a run was read.
#[derive(Serialize, Deserialize)]
pub struct TableNote {
    name: PathBuf,
    wanted: Vec<String>,
    has_byte_order_mark: bool,
    mark: Mark,
}

impl TableNote {
    pub fn new(table: &Table, path: &Path, wanted: &[&str], mark: Mark) -> Self {
        Self {
            name: path.to_string_lossy().into_owned().into(),
            wanted: wanted.iter().map(|it| it.to_string()).collect(),
            has_byte_order_mark: table.text.encoding.is_some(),
            mark,
        }
    }
}

/// Starts the run, and prints its id.
pub fn finish(mut handover: Handover, note: &Note, table: Option<&Table>) -> Result<(), String> {
    handover.note(serde_json::to_string(note).map_err(|it| it.to_string())?);
    let enclosed = table.map_or(Ok(()), |it| handover.enclose(it.text.from(0)));
    let run = enclosed.and_then(|()| handover.finish()).map_err(text)?;
    println!("{}", run.id());
    if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
        eprintln!(
            "detached; see `ninf status`, and later `ninf collect {} --wait`",
            run.id()
        );
    }
    Ok(())
}

/// The URL, if a command has been given an agent in place of an executable.
pub fn url_of(program: &Path) -> Option<&str> {
    program.to_str().filter(|it| it.starts_with("agent://"))
}

/// The interface of a server executable, or of the agent whose URL stands in its place.
pub fn interface_of(client: &Client, program: &Path) -> Result<Interface, String> {
    let ask = |url| client.site(url)?.handle()?.interface().cloned();
    match url_of(program) {
        Some(url) => ask(url).map_err(text),
        None => crate::server_executable::interface_of(program),
    }
}

fn text(error: Error) -> String {
    error.to_string()
}
