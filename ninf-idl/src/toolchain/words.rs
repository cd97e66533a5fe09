//! Text that Ninf-G left to `make` and the shell. Here it becomes arguments, and no shell sees it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::{Compilation, Failure};
use crate::diagnostics::Spanned;

impl Compilation<'_> {
    /// Expands `$(NAME)` and `${NAME}` from the environment, and splits at unquoted spaces.
    pub(super) fn words(&mut self, text: &Spanned<String>) -> Result<Vec<String>, Failure> {
        let refuse = || {
            Failure::new(text.span, "commands in this text are not run")
                .help("put the output in an environment variable, and write `$(NAME)`")
        };
        if text.value.contains('`') {
            return Err(refuse());
        }
        let (mut expanded, mut rest) = (String::new(), &*text.value);
        while let Some((before, after)) = rest.split_once('$') {
            expanded += before;
            let Some(inner) = after.strip_prefix(['(', '{']) else {
                expanded.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let (name, after) = inner.split_once([')', '}']).ok_or_else(refuse)?;
            if name.is_empty() || !name.bytes().all(crate::c_text::is_name_byte) {
                return Err(refuse());
            }
            // As in make, some have defaults and the rest are empty.
            let default = match name {
                "CC" => "cc",
                "CXX" => "c++",
                "FC" => "gfortran",
                _ => "",
            };
            expanded += self.variable(name).as_deref().unwrap_or(default);
            rest = after;
        }
        shlex::split(&(expanded + rest)).ok_or_else(|| {
            Failure::new(text.span, "a quotation in this text is never closed")
                .help("quote words as in a shell")
        })
    }

    /// The words of a `Compiler` or `Linker` statement, unless there are none.
    pub(super) fn command(
        &mut self,
        text: &Spanned<String>,
    ) -> Result<Option<Vec<String>>, Failure> {
        Ok(Some(self.words(text)?).filter(|words| !words.is_empty()))
    }
}

/// The files after the colon of the make rule that `cc -MMD` writes.
pub(super) fn prerequisites(rule: &[u8]) -> Vec<PathBuf> {
    let mut names = vec![Vec::new()];
    let mut bytes = rule
        .iter()
        .copied()
        .skip_while(|&byte| byte != b':')
        .skip(1)
        .peekable();
    while let Some(byte) = bytes.next() {
        let literal = match byte {
            b'\\' if bytes.peek() == Some(&b'\n') => continue,
            b'\\' => bytes.next_if(|next| b" #".contains(next)).unwrap_or(byte),
            b'$' => bytes.next_if_eq(&b'$').unwrap_or(byte),
            b' ' | b'\n' => {
                names.push(Vec::new());
                continue;
            }
            _ => byte,
        };
        names
            .last_mut()
            .into_iter()
            .for_each(|name| name.push(literal));
    }
    names
        .into_iter()
        .filter(|name| !name.is_empty())
        .map(|name| OsString::from_vec(name).into())
        .collect()
}
