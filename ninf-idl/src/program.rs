//! A checked IDL file: its interface, and beside each part of that the code which implements it.

use ninf_model::{Entry, Interface, Method};

use crate::Dialect;
use crate::diagnostics::{Span, Spanned};

#[derive(Default)]
pub(crate) struct Program {
    pub module: String,
    pub dialect: Dialect,
    pub interface: Interface,
    /// One for each of the interface's entries.
    pub code: Vec<EntryCode>,
    pub globals: Vec<Span>,
    pub compiler: Option<Spanned<String>>,
    pub linker: Option<Spanned<String>>,
    pub compile_options: Vec<Spanned<String>>,
    pub libraries: Vec<Spanned<String>>,
}

impl Program {
    pub fn entries(&self) -> impl Iterator<Item = (&Entry, &EntryCode)> {
        self.interface.entries.iter().zip(&self.code)
    }

    /// The first entry with an MPI or BLACS back end.
    pub fn mpi_entry(&self) -> Option<&EntryCode> {
        self.entries()
            .find(|(entry, _)| entry.backend != ninf_model::Backend::Normal)
            .map(|(_, code)| code)
    }

    /// Every method of every entry, in the order of the C ABI's table.
    pub fn methods(&self) -> impl Iterator<Item = (&Method, &MethodCode)> {
        self.entries()
            .flat_map(|(entry, code)| entry.methods.iter().zip(&code.methods))
    }
}

#[derive(Default)]
pub(crate) struct EntryCode {
    /// Of its name.
    pub span: Span,
    /// The `DefState` blocks of a class written in C.
    pub state: Vec<Span>,
    /// The `DefState` type of a class written in Rust.
    pub rust_state: Option<String>,
    /// One file name each.
    pub required: Vec<Spanned<String>>,
    pub is_cpp: bool,
    /// One for each of the entry's methods.
    pub methods: Vec<MethodCode>,
}

pub(crate) struct MethodCode {
    /// Of its name.
    pub span: Span,
    /// One for each of the method's parameters.
    pub params: Vec<ParamCode>,
    pub body: Body,
}

impl MethodCode {
    pub fn is_rust(&self) -> bool {
        matches!(self.body, Body::Rust { .. })
    }
}

/// What the model leaves out about a parameter.
pub(crate) struct ParamCode {
    /// Of its name.
    pub span: Span,
    /// One element, as C spells it.
    pub c_type: &'static str,
    /// A callback's own parameters.
    pub inner: Vec<ParamCode>,
    /// Whether it is declared `rowmajor`.
    pub is_row_major: bool,
    /// Whether it is the value that a callback returns.
    pub is_result: bool,
}

impl ParamCode {
    pub const STREAM: &str = "FILE *";

    pub fn new(span: Span, c_type: &'static str) -> Self {
        Self {
            span,
            c_type,
            inner: Vec::new(),
            is_row_major: false,
            is_result: false,
        }
    }

    /// Whether this is an OmniRPC `filepointer`.
    pub fn is_stream(&self) -> bool {
        self.c_type == Self::STREAM
    }
}

pub(crate) enum Body {
    Block(Span),
    Call(Call),
    /// A path, and the positions of the parameters that are passed to it.
    Rust {
        path: Vec<String>,
        args: Vec<usize>,
    },
}

/// A call of a C, C++ or Fortran routine.
pub(crate) struct Call {
    pub span: Span,
    /// As written, before `FortranFormat` makes the symbol of it.
    pub name: String,
    pub symbol: String,
    pub language: Language,
    pub args: Vec<Arg>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    C,
    Cpp,
    Fortran,
}

/// An argument of a [`Call`]. The numbers are positions of parameters.
pub(crate) enum Arg {
    Value(usize),
    Address(usize),
    /// The hidden length of a Fortran string.
    Length(usize),
    Global(String),
}
