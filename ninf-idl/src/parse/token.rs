//! The tokens of the IDL.

use ninf_model::BinaryOp;

use crate::diagnostics::Span;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token {
    Keyword(Keyword),
    /// A mode, a type, or whatever else stands before a parameter's name.
    Word(String),
    Name(String),
    /// `None` for a constant that has been reported as unusable.
    Integer(Option<i64>),
    /// A floating-point constant, as it is written.
    Real(String),
    Text(String),
    /// The `(` of Fortran's declarator.
    Sizes,
    /// C text, without its braces.
    Block(Span),
    Comparison(BinaryOp),
    /// An operator of C that the IDL lacks.
    ForeignOperator,
    PathSeparator,
    Mark(char),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keyword {
    Module,
    Globals,
    Library,
    Compiler,
    CompileOptions,
    Linker,
    FortranFormat,
    FortranStringConvention,
    Define,
    DefClass,
    DefMethod,
    DefState,
    Calls,
    Required,
    Backend,
    Shrink,
    Language,
    CalcOrder,
    /// These three are keywords only before a string, since Ninf-G does not reserve them.
    Check,
    Isolate,
    Runs,
    /// Reserved, but valid nowhere.
    Callback,
}

/// The reserved words that may stand before a parameter's name.
pub(crate) const WORDS: [&str; 21] = [
    "IN",
    "OUT",
    "INOUT",
    "WORK",
    "mode_in",
    "mode_out",
    "mode_inout",
    "mode_work",
    "allocate",
    "broadcast",
    "char",
    "short",
    "int",
    "long",
    "float",
    "double",
    "string",
    "scomplex",
    "dcomplex",
    "filename",
    "unsigned",
];

impl Token {
    pub(super) fn from_identifier(text: &str) -> Self {
        Self::Keyword(match text {
            "Module" => Keyword::Module,
            "Globals" => Keyword::Globals,
            "Library" => Keyword::Library,
            "Compiler" => Keyword::Compiler,
            "CompileOptions" => Keyword::CompileOptions,
            "Linker" => Keyword::Linker,
            "FortranFormat" => Keyword::FortranFormat,
            "FortranStringConvention" => Keyword::FortranStringConvention,
            "Define" => Keyword::Define,
            "DefClass" => Keyword::DefClass,
            "DefMethod" => Keyword::DefMethod,
            "DefState" => Keyword::DefState,
            "Calls" => Keyword::Calls,
            "Required" => Keyword::Required,
            "Backend" => Keyword::Backend,
            "Shrink" => Keyword::Shrink,
            "Language" => Keyword::Language,
            "CalcOrder" => Keyword::CalcOrder,
            "CALLBACK" => Keyword::Callback,
            _ if WORDS.contains(&text) => return Self::Word(text.to_owned()),
            _ => return Self::Name(text.to_owned()),
        })
    }
}
