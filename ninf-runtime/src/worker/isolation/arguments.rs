//! The files that a task writes at or beside its `filename` arguments, and that no reply carries.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use ninf_model::Method;

use super::kept::Keeper;
use crate::data::Repr;
use crate::os::files::Scratch;
use crate::{Result, Value};

/// The temporary files that stand for a call's arguments, each with its parameter's name and
/// whether it is sent back.
pub(super) struct Arguments(Vec<(PathBuf, String, bool)>);

impl Arguments {
    pub fn of(method: &Method, values: &[Value], scratch: &Scratch) -> Self {
        let mut files = Vec::new();
        for (param, value) in method.params.iter().zip(values) {
            if let Repr::Files(paths) = &value.0 {
                for (at, path) in paths.iter().enumerate() {
                    let name = match paths.len() {
                        1 => param.name.clone(),
                        _ => format!("{}-{at}", param.name),
                    };
                    let path = path.clone().filter(|it| scratch.holds(it));
                    files.extend(path.map(|it| (it, name, param.mode.is_returned())));
                }
            }
        }
        Self(files)
    }

    /// Keeps the files whose names are made from an argument's, and a failed task's own output.
    pub fn keep(&self, keeper: &mut Keeper, has_failed: bool) -> Result<()> {
        let folder = self.0.first().and_then(|it| it.0.parent());
        for entry in folder
            .into_iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
        {
            let (path, name) = (entry.path(), entry.file_name());
            for (argument, param, is_returned) in &self.0 {
                let stem = argument.file_stem().unwrap_or_default().to_string_lossy();
                let Some(rest) = name.to_str().and_then(|it| it.strip_prefix(&*stem)) else {
                    continue;
                };
                let has_content = entry
                    .metadata()
                    .is_ok_and(|it| it.is_file() && it.len() > 0);
                if has_content && (path != *argument || (has_failed && *is_returned)) {
                    keeper.keep_apart(&path, &OsString::from(format!("{param}{rest}")))?;
                }
                if path != *argument {
                    let _ = fs::remove_file(&path);
                }
            }
        }
        Ok(())
    }
}
