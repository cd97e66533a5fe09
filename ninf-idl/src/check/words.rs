//! The words before a parameter's name: its mode, distribution and type.

use ninf_model::{Distribution, Mode, Number, Type};

use super::Checker;
use crate::diagnostics::{Spanned, closest};
use crate::parse::WORDS;
use crate::parse::ast::Text;
use crate::program::ParamCode;

pub(super) struct Specifiers {
    pub mode: Spanned<Mode>,
    pub distribution: Distribution,
    pub ty: Type,
    pub c_type: &'static str,
    pub is_row_major: bool,
}

/// The word by which an array in brackets goes to Fortran as it lies in memory.
pub(super) const ROW_MAJOR: &str = "rowmajor";

impl Checker<'_> {
    /// `None` after an error.
    pub(super) fn specifiers(
        &mut self,
        words: &[Text],
        name: &Text,
        is_scalar: bool,
    ) -> Option<Specifiers> {
        let modes: Vec<_> = words
            .iter()
            .enumerate()
            .filter_map(|(at, word)| Some((at, mode(&word.value)?)))
            .collect();
        if let [(first, _), (second, _), ..] = modes[..] {
            let error = self
                .diagnostics
                .error(words[second].span, "a parameter has only one mode");
            let end = words[second - 1].span.after();
            match WORDS.contains(&&*words[second - 1].value) {
                true => error
                    .related(words[first].span, "its mode is given here")
                    .help("write `INOUT` for both ways"),
                false => error.fix("separate parameters with a comma", end, ","),
            };
            return None;
        }
        let is_type = |word: &&Text| {
            mode(&word.value).is_none()
                && distribution(&word.value).is_none()
                && word.value != ROW_MAJOR
        };
        let typed = self.element_type(&words.iter().filter(is_type).collect::<Vec<_>>(), name);
        let start = words.first().unwrap_or(name).span;
        let mode = match modes.first() {
            Some(&(at, value)) => Spanned {
                value,
                span: words[at].span,
            },
            // The word that is no type may be the mode, misspelt.
            None if typed.is_none() => return None,
            None if self.is_omnirpc() => {
                let value = if is_scalar { Mode::In } else { Mode::Work };
                self.diagnostics
                    .warning(
                        name.span,
                        format!("`{}` has no mode, and is taken as {value}", name.value),
                    )
                    .fix(
                        "say which way it travels",
                        start.before(),
                        format!("{value} "),
                    );
                Spanned { value, span: start }
            }
            None => {
                self.diagnostics
                    .error(name.span, format!("`{}` has no mode", name.value))
                    .fix("add `IN`, `OUT`, `INOUT` or `WORK`", start.before(), "IN ");
                return None;
            }
        };

        let mut chosen = Distribution::None;
        for (at, word) in words.iter().enumerate() {
            let Some(distribution) = distribution(&word.value) else {
                continue;
            };
            if chosen != Distribution::None {
                self.diagnostics
                    .error(
                        word.span,
                        "a parameter takes one of `broadcast` and `allocate`",
                    )
                    .fix("remove this", word.span, "");
            } else if modes
                .first()
                .is_none_or(|(mode_at, _)| mode_at.abs_diff(at) != 1)
            {
                self.diagnostics
                    .error(
                        word.span,
                        format!("`{}` must stand next to the mode", word.value),
                    )
                    .help(format!("write `{} {}`", mode.value, word.value));
            } else if distribution == Distribution::Broadcast && !mode.value.is_sent() {
                self.diagnostics
                    .error(
                        word.span,
                        format!(
                            "`broadcast` needs a value to send, and this parameter is {}",
                            mode.value
                        ),
                    )
                    .fix(
                        "give the other ranks a buffer instead",
                        word.span,
                        "allocate",
                    );
            }
            chosen = distribution;
        }
        let (ty, c_type) = typed?;
        Some(Specifiers {
            mode,
            distribution: chosen,
            ty,
            c_type,
            is_row_major: words.iter().any(|word| word.value == ROW_MAJOR),
        })
    }

    pub(super) fn element_type(
        &mut self,
        words: &[&Text],
        name: &Text,
    ) -> Option<(Type, &'static str)> {
        let (Some(first), Some(last)) = (words.first(), words.last()) else {
            let error = self
                .diagnostics
                .error(name.span, format!("`{}` has no type", name.value));
            match &*name.value {
                "void" => error.fix("an empty list is written `()`", name.span, ""),
                _ => error.help("declare a parameter like `IN double x[n]`"),
            };
            return None;
        };
        let spelling = words
            .iter()
            .map(|word| &*word.value)
            .collect::<Vec<_>>()
            .join(" ");
        if let Some(found) = lookup(&spelling, self.is_omnirpc()) {
            return Some(found);
        }
        let span = first.span.to(last.span);
        let Some(unknown) = words.iter().find(|word| !WORDS.contains(&&*word.value)) else {
            let error = self
                .diagnostics
                .error(span, format!("`{spelling}` is not a type of the IDL"));
            match &*spelling {
                "long double" => {
                    error.fix("the widest floating-point type is `double`", first.span, "")
                }
                _ => error.help(TYPES),
            };
            return None;
        };
        let (word, span) = (&*unknown.value, unknown.span);
        let error = self
            .diagnostics
            .error(span, format!("`{word}` is not a mode or a type of the IDL"));
        let replacement = match word {
            "size_t" | "uint64_t" => Some("unsigned long"),
            "longlong" | "int64_t" => Some("long long"),
            "int32_t" => Some("int"),
            "void" | "uint8_t" => Some("unsigned char"),
            _ => closest(word, WORDS.into_iter().chain([ROW_MAJOR])),
        };
        match (word, replacement) {
            ("const" | "signed" | "restrict" | "register", _) => error.fix("remove it", span, ""),
            _ if FORTRAN_WORDS.contains(&&*word.to_ascii_lowercase()) => error.help(FORTRAN_TYPES),
            (_, Some(replacement)) => {
                error.fix(format!("did you mean `{replacement}`?"), span, replacement)
            }
            _ => error.help(TYPES),
        };
        None
    }
}

const TYPES: &str = "the types are `char`, `short`, `int`, `long` and `long long`, each also `unsigned`,\n\
                     `bool`, `float`, `double`, `scomplex`, `dcomplex`, `string` and `filename`";

const FORTRAN_WORDS: [&str; 6] = [
    "integer",
    "real",
    "precision",
    "complex",
    "logical",
    "character",
];

const FORTRAN_TYPES: &str = "Fortran's `integer` is `int`, `logical` is `bool`, `real` is `float`, `double precision` is `double`,\n\
                             `complex` is `scomplex` or `dcomplex`, and `character(*)` is `string`";

pub(super) fn mode(word: &str) -> Option<Mode> {
    match word {
        "IN" | "mode_in" => Some(Mode::In),
        "OUT" | "mode_out" => Some(Mode::Out),
        "INOUT" | "mode_inout" => Some(Mode::InOut),
        "WORK" | "mode_work" => Some(Mode::Work),
        _ => None,
    }
}

fn distribution(word: &str) -> Option<Distribution> {
    match word {
        "broadcast" => Some(Distribution::Broadcast),
        "allocate" => Some(Distribution::Allocate),
        _ => None,
    }
}

/// The model's type, and C's.
fn lookup(spelling: &str, is_omnirpc: bool) -> Option<(Type, &'static str)> {
    let (number, c_type) = match spelling {
        "bool" => (Number::Bool, "ninf_glue_bool"),
        "char" => (Number::I8, "char"),
        "short" | "short int" => (Number::I16, "short"),
        "int" => (Number::I32, "int"),
        "long" | "long int" => (Number::I64, "long"),
        "long long" | "long long int" => (Number::I64, "long long"),
        "longlong" if is_omnirpc => (Number::I64, "long long"),
        "unsigned char" => (Number::U8, "unsigned char"),
        "unsigned short" | "unsigned short int" => (Number::U16, "unsigned short"),
        "unsigned" | "unsigned int" => (Number::U32, "unsigned int"),
        "unsigned long" | "unsigned long int" => (Number::U64, "unsigned long"),
        "unsigned long long" | "unsigned long long int" => (Number::U64, "unsigned long long"),
        "unsigned longlong" if is_omnirpc => (Number::U64, "unsigned long long"),
        "float" => (Number::F32, "float"),
        "double" | "long float" => (Number::F64, "double"),
        "scomplex" => (Number::C32, "scomplex"),
        "dcomplex" => (Number::C64, "dcomplex"),
        "string" => return Some((Type::String, "char *")),
        "filename" => return Some((Type::File, "char *")),
        "filepointer" if is_omnirpc => return Some((Type::File, ParamCode::STREAM)),
        _ => return None,
    };
    Some((Type::Number(number), c_type))
}
