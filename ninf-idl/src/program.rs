//! A checked IDL file: its interface, and beside each part of that the code which implements it.

use std::collections::BTreeSet;
use std::path::Path;

use ninf_model::{Entry, Expr, Interface, Method, Mode, Param, Shape};

use crate::Dialect;
use crate::diagnostics::{Span, Spanned};

/// Parameters, each by its method's position in [`Program::methods`] and then by its own.
pub(crate) type Characters = BTreeSet<(usize, usize)>;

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

    /// The interface's description, with the `characters` that only compiling can find.
    pub fn description(&self, characters: &Characters) -> String {
        let mut interface = self.interface.clone();
        let methods = interface.entries.iter_mut().flat_map(|it| &mut it.methods);
        for (number, method) in methods.enumerate() {
            for (at, param) in method.params.iter_mut().enumerate() {
                param.is_character |= characters.contains(&(number, at));
            }
        }
        interface.to_description()
    }

    /// The files that its `Runs` entries bring along, each with its entry's place and whether it
    /// is the program.
    pub fn brought(&self) -> impl Iterator<Item = (&Path, Span, bool)> {
        let commands = (self.methods()).filter_map(|it| Some((it.0.command.as_ref()?, it.1.span)));
        commands.flat_map(|(command, span)| {
            let program = (command.is_brought).then_some((&*command.program, span, true));
            let files = command.files.iter().map(move |it| (&*it.0, span, false));
            program.into_iter().chain(files)
        })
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
    /// Whether it says `Isolate "no"`.
    pub declines_isolation: bool,
    /// One for each of the entry's methods.
    pub methods: Vec<MethodCode>,
}

pub(crate) struct MethodCode {
    /// Of its name.
    pub span: Span,
    /// One for each of the method's parameters.
    pub params: Vec<ParamCode>,
    pub body: Body,
    /// Whether a mismatch with the routines' definitions is an error, as it is without `Check "no"`.
    pub is_checked: bool,
}

impl MethodCode {
    pub fn is_rust(&self) -> bool {
        matches!(self.body, Body::Rust { .. })
    }

    /// Whether it gets glue in C.
    pub fn has_c(&self) -> bool {
        matches!(self.body, Body::Block(_) | Body::Call(_))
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
    /// The place of the command line. The model's method has the rest.
    Runs(Span),
    /// A path, and the positions of the parameters that are passed to it.
    Rust {
        path: Vec<String>,
        args: Vec<usize>,
    },
}

/// A call of a C, C++ or Fortran routine, as it is written.
pub(crate) struct Call {
    pub span: Span,
    /// The Fortran module or the C++ namespaces that are named before it.
    pub scope: Vec<String>,
    pub name: String,
    /// What `FortranFormat` makes of the name, if the file has one.
    pub formatted: Option<String>,
    pub language: Language,
    pub lengths: Lengths,
    pub args: Vec<Argument>,
    /// The position of the parameter that keeps the result.
    pub result: Option<usize>,
}

impl Call {
    pub fn passes(&self, position: usize) -> bool {
        self.args
            .iter()
            .any(|arg| arg.value == Arg::Param(position))
    }

    /// The first OUT parameter that the call gives no value.
    pub fn unset<'p>(&self, params: &'p [Param]) -> Option<&'p Param> {
        let is_length = |at| {
            params.iter().any(|param| matches!(&param.shape, Shape::Array(dims) if dims.iter().any(|dim| dim.length == Some(at))))
        };
        let is_set = |at| self.passes(at) || self.result == Some(at) || is_length(at);
        // A global may be the parameter misspelt, or a macro that sets it.
        let has_globals = self
            .args
            .iter()
            .any(|arg| matches!(&arg.value, Arg::Global(name) if name != "NULL"));
        let mut unset = (0..params.len()).filter(|&at| params[at].mode == Mode::Out && !is_set(at));
        unset.next().filter(|_| !has_globals).map(|at| &params[at])
    }
}

/// Where the hidden lengths of Fortran's strings go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lengths {
    Absent,
    Last,
    JustAfter,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    C,
    Cpp,
    Fortran,
}

#[derive(Clone)]
pub(crate) struct Argument {
    /// The dummy argument that it is for, as in `tol = t`.
    pub keyword: Option<String>,
    pub value: Arg,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Arg {
    /// The parameter at this position.
    Param(usize),
    Global(String),
    Integer(Expr),
    /// A floating-point constant, as C spells it.
    Real(String),
    Text(String),
    Bool(bool),
}
