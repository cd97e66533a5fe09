//! A run's id: a random name with a checksum, and then `@` and its login if it is on another machine.

use crate::config::agents::AgentId;
use crate::{Error, ErrorKind, Result, os};

const RANDOM_DIGITS: usize = 10;

fn with_checksum(random: &str) -> String {
    format!("{random}{:02x}", crc32fast::hash(random.as_bytes()) as u8)
}

pub(super) fn new() -> Result<AgentId> {
    let random = os::random_hex(RANDOM_DIGITS / 2).map_err(|it| Error::system("name a run", it))?;
    let (is_run, name) = (true, with_checksum(&random));
    Ok(AgentId { is_run, name })
}

pub(super) fn is_whole(name: &str) -> bool {
    let random = name.get(..RANDOM_DIGITS);
    random
        .is_some_and(|it| it.bytes().all(|it| it.is_ascii_hexdigit()) && with_checksum(it) == name)
}

/// Reads an id, and gives its login too.
pub(super) fn parse(text: &str) -> Result<(AgentId, Option<&str>)> {
    let text = text.trim();
    let (name, login) = text
        .split_once('@')
        .map_or((text, None), |it| (it.0, Some(it.1)));
    if !is_whole(name) {
        let why = format!(
            "{text:?} is not the id of a run, or has been mistyped or cut short; `ninf status` lists the ids"
        );
        return Err(Error::new(ErrorKind::Argument, why));
    }
    let (is_run, name) = (true, name.to_owned());
    Ok((AgentId { is_run, name }, login))
}

/// What a user calls a run or an agent that is at this login.
pub(super) fn show(id: &AgentId, login: &str) -> String {
    let scheme = if id.is_run { "" } else { "agent://" };
    let at = if login.is_empty() { "" } else { "@" };
    format!("{scheme}{}{at}{login}", id.name)
}
