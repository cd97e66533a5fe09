//! What the compilers say that a source defines. Nothing here parses C or Fortran itself.
//!
//! C and C++ are read from an object's debug information. That lacks Fortran's intents, optional
//! arguments and size expressions, so Fortran is read from the compiler's table of symbols.

pub(crate) mod c;
pub(crate) mod dwarf;
pub(crate) mod flang;
pub(crate) mod fortran;
pub(crate) mod gfortran;
pub(crate) mod gfortran_module;

/// Splits at each `separator` that stands outside brackets and quotes, and drops empty parts.
fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0, false);
    let is_separator = |c: char| {
        is_quoted ^= c == '\'';
        match c {
            _ if is_quoted => {}
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => {}
        }
        c == separator && depth == 0 && !is_quoted
    };
    let parts = text.split(is_separator).map(str::trim);
    parts.filter(|part| !part.is_empty()).collect()
}

/// The text inside the parentheses, if it starts and ends with one.
fn inside(text: &str) -> Option<&str> {
    text.strip_prefix('(')?.strip_suffix(')')
}
