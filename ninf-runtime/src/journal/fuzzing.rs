//! Reads any bytes as a journal, for the `journal` target in `fuzz/`.

use std::path::Path;

use super::record::Head;
use super::{Code, Journal, JournalOptions, MAGIC, OldResults, outcome};
use crate::{ErrorKind, Routine};

/// Reads the bytes as they are, and then with their checksums put right, since a fuzzer would
/// seldom get past those.
pub(crate) fn exercise(bytes: &[u8], path: &Path) {
    for (bytes, choice) in [
        (bytes, OldResults::Rerun),
        (&repair(bytes), OldResults::Keep),
    ] {
        std::fs::write(path, bytes).unwrap();
        let options = JournalOptions::new(path).old_results(choice).partial();
        if let Err(error) = read_all(&options) {
            assert_eq!(error.kind(), ErrorKind::Config, "{error}");
        }
    }
}

fn repair(bytes: &[u8]) -> Vec<u8> {
    let mut repaired = bytes.to_vec();
    let mut rest = repaired.get_mut(MAGIC.len() + 4..).unwrap_or_default();
    while let Some(head) = rest.split_off_mut(..Head::LEN as usize) {
        let len = usize::from_le_bytes(head[8..16].try_into().unwrap());
        let body = rest.split_off_mut(..len).unwrap_or_default();
        head[32..36].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        let own = crc32fast::hash(&head[..36]);
        head[36..].copy_from_slice(&own.to_le_bytes());
    }
    repaired
}

fn read_all(options: &JournalOptions) -> crate::Result<()> {
    let mut journal = Journal::open(options)?;
    let fingerprint = journal.identity.as_ref().map_or(0, |it| it.fingerprint);
    journal.begin(
        &Routine::built_in("fuzz", fingerprint),
        Code::named("a"),
        options,
    )?;
    let mut tasks = Vec::new();
    for (key, _) in journal.tasks.clone() {
        tasks.push(journal.find(key, |_| true)?);
    }
    for (key, _) in journal.indexed.clone() {
        journal.find_indexed(key, None, |_| true)?;
        tasks.push(journal.find_indexed(key, Some(key.repeat), |_| true)?);
    }
    for task in tasks {
        let (task, mut body, mut again) = (task.expect("a listed task is found"), vec![], vec![]);
        outcome::write(&mut body, &task.files, &task.outcome);
        let task = outcome::read(&body).ok().expect("our own record is read");
        outcome::write(&mut again, &task.files, &task.outcome);
        assert_eq!(again, body);
    }
    Ok(())
}
