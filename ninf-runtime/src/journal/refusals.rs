//! Why a journal cannot be used, in the words of the user's language.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::advice::{Language, language};
use crate::os::files::file_error;
use crate::{Error, ErrorKind, Routine};

pub(super) fn failed(verb: &str, path: &Path, error: &io::Error) -> Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        let message = format!("the journal {} shrank while in use", path.display());
        return Error::new(ErrorKind::File, message);
    }
    file_error(&format!("{verb} the journal"), path, error)
}

pub(super) fn refused(path: &Path, why: impl Display) -> Error {
    let message = format!("the journal {} {why}", path.display());
    Error::new(ErrorKind::Config, message)
}

pub(super) fn damaged(path: &Path, offset: u64) -> Error {
    let why = format!(
        "is damaged in the record at byte {offset}; `truncate -s {offset}` on it keeps the tasks \
         before that, and the rest run again"
    );
    refused(path, why)
}

pub(super) fn old_code(path: &Path, count: usize, is_known: bool) -> Error {
    let results = if count == 1 { "result" } else { "results" };
    let cause = match is_known {
        true => "from before the code changed",
        false => "of unknown code, since an older Ninf had a part in them",
    };
    let (rerun, keep, more) = match language() {
        Language::Python => (r#"`old_results="rerun"`"#, r#"`old_results="keep"`"#, ""),
        Language::Rust => (
            "`journal_with` a `JournalOptions` with `.old_results(OldResults::Rerun)`",
            "`OldResults::Keep`",
            ". With `.version(NAME)`, only a new name counts as a change",
        ),
        _ => ("`--old-results rerun`", "`--old-results keep`", ""),
    };
    let why = format!(
        "has {count} {results} {cause}; give {rerun} to compute them again, or {keep} if they \
         are still right{more}"
    );
    refused(path, why)
}

pub(super) fn callbacks(path: &Path, routine: &Routine) -> Error {
    let option = match language() {
        Language::Python => "`skip_callbacks=True`",
        Language::Rust => "`journal_with` a `JournalOptions` with `.skip_callbacks()`",
        _ => "`--skip-callbacks`",
    };
    let why = format!(
        "cannot repeat the callbacks of {routine}, so a resumed sweep would lack what they did; \
         if nothing depends on that, give {option}, and otherwise leave the journal out"
    );
    refused(path, why)
}
