//! What all of a sweep's runs share, and what each row adds to it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use glob::Pattern;
use ninf_runtime::model::Template;
use serde::{Deserialize, Serialize};

use super::inputs::{Input, stays_inside};

/// A worker is sent this once. The templates take a [`Task`]'s values.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub program: Program,
    pub arguments: Vec<Template>,
    /// Each has its path in the directory, and its permissions.
    pub templates: Vec<(OsString, u32, Template)>,
    pub inputs: Vec<Input>,
    /// The path in the directory of the file that is the standard input.
    pub stdin: Option<Template>,
    pub outputs: Vec<Template>,
    pub has_ranks: bool,
    /// The worker keeps the time, so that a run which is too slow still sends its files.
    pub timeout: Option<std::time::Duration>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Program {
    /// A name to look for on the site's `PATH`, or an absolute path that only the site has.
    OnSite(OsString),
    /// A file of the client's.
    Brought(Input),
    /// One of the templates or inputs, by its path in the directory.
    Inside(OsString),
}

/// One row.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub number: u64,
    pub values: Vec<OsString>,
    /// The inputs that only this row names.
    pub inputs: Vec<Input>,
}

impl Task {
    pub fn fill(&self, template: &Template) -> OsString {
        OsString::from_vec(template.fill(|at| self.values[at].as_encoded_bytes()))
    }

    /// An `--output` for this row, and whether it names just one file. Values are no wildcards.
    pub fn output(&self, template: &Template) -> Result<(Pattern, bool), String> {
        let escaped = template.fill(|at| Pattern::escape(&self.values[at].to_string_lossy()));
        let escaped = PathBuf::from(OsString::from_vec(escaped));
        let shown = self.fill(template);
        let shown = Path::new(&shown).display();
        let relative = super::inputs::name_of(&escaped);
        if !stays_inside(&escaped) || relative.as_os_str().is_empty() {
            return Err(format!(
                "the output `{shown}` is not inside the run's directory; give a relative path \
                 without `..`"
            ));
        }
        let pattern = Pattern::new(&relative.to_string_lossy());
        let pattern =
            pattern.map_err(|it| format!("the output `{shown}` is no pattern: {}", it.msg));
        let is_one = !template.fill(|_| "").iter().any(|it| b"*?[".contains(it));
        Ok((pattern?, is_one))
    }
}

/// How a run has ended.
#[derive(Default, Serialize, Deserialize)]
pub struct Ended {
    /// The status is as a shell gives it, and is missing if the program never ran to its end.
    pub status: Option<i32>,
    /// The end of the standard output.
    pub stdout: String,
    /// The JSON object on its last line, or else nothing.
    pub object: String,
    pub error: Option<String>,
}

impl Program {
    /// Its name in messages.
    pub fn shown(&self) -> String {
        let (Self::Brought(Input { name, .. }) | Self::Inside(name) | Self::OnSite(name)) = self;
        name.to_string_lossy().into_owned()
    }
}
