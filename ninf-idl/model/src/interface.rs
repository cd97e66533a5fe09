//! Entries, methods and parameters.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Expr, Template};

/// Everything that one server executable serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interface {
    /// The functions and classes of all its modules.
    pub entries: Vec<Entry>,
}

impl Interface {
    /// An interface of these entries.
    pub fn new(entries: Vec<Entry>) -> Self {
        Self { entries }
    }

    /// The entry called `module/name`.
    pub fn entry(&self, path: &str) -> Option<&Entry> {
        let (module, name) = path.rsplit_once('/')?;
        self.entries
            .iter()
            .find(|entry| entry.module == module && entry.name == name)
    }
}

/// A remote function or class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The IDL module, or the Rust module path.
    pub module: String,
    /// The name within the module.
    pub name: String,
    /// Function or class.
    pub kind: EntryKind,
    /// The author's text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// How its processes are started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend: Backend,
    /// Whether a pool keeps its calls apart. Only a server executable's own description tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
    /// Whether the build has found that it prints. Only a server executable's own description tells.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prints: bool,
    /// In source order. A function has one, called [`Method::DEFAULT`].
    pub methods: Vec<Method>,
}

impl Entry {
    /// An entry with no description and no parallel back end.
    pub fn new(module: &str, name: &str, kind: EntryKind, methods: Vec<Method>) -> Self {
        Self {
            module: module.to_owned(),
            name: name.to_owned(),
            kind,
            description: String::new(),
            backend: Backend::Normal,
            isolation: None,
            prints: false,
            methods,
        }
    }

    /// `module/name`, by which clients address it.
    pub fn path(&self) -> String {
        format!("{}/{}", self.module, self.name)
    }
}

/// Whether an entry keeps state between calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    /// `Define`, or a marked function.
    Function,
    /// `DefClass`, or a marked `impl` block.
    Class,
}

/// Whether a pool keeps the calls of a C, C++ or Fortran entry apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Isolation {
    /// It does, for this reason.
    Isolated(String),
    /// There is no need: the entry has no writable variable, and calls nothing unknown.
    Stateless,
    /// The entry says `Isolate "no"`.
    Declined,
}

/// The parallel library that an entry runs under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// One process.
    #[default]
    Normal,
    /// Every MPI rank runs the body.
    Mpi,
    /// As `Mpi`, with BLACS started too.
    Blacs,
}

/// One routine that can be called.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Method {
    /// The name within its entry.
    pub name: String,
    /// The author's text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// When it runs, besides being called.
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Role,
    /// Whether only the selected part of a numeric array with a [`Range`] travels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shrink: bool,
    /// An estimate of its cost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calc_order: Option<Expr>,
    /// In declaration order.
    pub params: Vec<Param>,
    /// The program that is its body, if it says `Runs`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Option<Box<Command>>,
}

/// A command line that is a method's body. Its templates take the method's parameters by position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Command {
    /// A name to look up on the site, or else a path.
    pub program: PathBuf,
    /// Whether `program` is a file of the machine that built the executable, to be brought along.
    pub is_brought: bool,
    /// The words after the program.
    pub arguments: Vec<Template>,
    /// The `filename` parameter that is the program's standard input.
    pub stdin: Option<usize>,
    /// The one that is its standard output.
    pub stdout: Option<usize>,
    /// The files and folders to bring along, each with its path in a run's directory.
    pub files: Vec<(PathBuf, PathBuf)>,
}

impl Method {
    /// The name of a function's only method.
    pub const DEFAULT: &str = "__default__";

    /// An ordinary method with no description and no options.
    pub fn new(name: &str, params: Vec<Param>) -> Self {
        Self {
            name: name.to_owned(),
            description: String::new(),
            role: Role::Plain,
            shrink: false,
            calc_order: None,
            params,
            command: None,
        }
    }
}

/// A method's part in the life of an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Runs only when called.
    #[default]
    Plain,
    /// Also runs once before the first call.
    Initialize,
    /// Also runs when the handle closes.
    Finalize,
    /// Makes the object; must be the first call on its handle.
    Constructor,
}

/// A parameter of a method or of a callback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Param {
    /// As declared.
    pub name: String,
    /// Which way it travels. A callback itself counts as `In`.
    pub mode: Mode,
    /// The type of one element.
    #[serde(rename = "type")]
    pub ty: Type,
    /// How many elements there are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shape: Shape,
    /// How the routine expects an array's elements to lie in memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: Order,
    /// What MPI ranks other than the first get.
    #[serde(default, skip_serializing_if = "is_default")]
    pub distribution: Distribution,
    /// The caller may give no value, as for Rust's `Option<&[f64]>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_optional: bool,
    /// The routine reads this `char` as text, as Fortran reads a `character`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_character: bool,
}

impl Param {
    /// A parameter that only the first MPI rank sees.
    pub fn new(name: &str, mode: Mode, ty: Type, shape: Shape) -> Self {
        Self {
            name: name.to_owned(),
            mode,
            ty,
            shape,
            order: Order::RowMajor,
            distribution: Distribution::None,
            is_optional: false,
            is_character: false,
        }
    }

    /// Whether a size expression may name this parameter.
    pub fn can_size(&self) -> bool {
        self.mode == Mode::In
            && !self.is_optional
            && self.shape == Shape::Scalar
            && matches!(self.ty, Type::Number(number) if number.is_integer())
    }

    /// Whether it is one value: a scalar, or the IDL's `*x`.
    pub fn is_single(&self) -> bool {
        match &self.shape {
            Shape::Array(dims) => {
                matches!(&dims[..], [dim] if dim.size == Expr::Const(1) && dim.length.is_none())
            }
            shape => *shape == Shape::Scalar,
        }
    }

    /// Whether the routine says how much of it comes back, as with `x(count <= bound)`.
    pub fn has_length(&self) -> bool {
        matches!(&self.shape, Shape::Array(dims) if dims.iter().any(|dim| dim.length.is_some()))
    }

    /// Whether it can be a [`Dim::length`].
    pub fn can_give_length(&self) -> bool {
        self.mode.is_returned()
            && self.is_single()
            && matches!(self.ty, Type::Number(number) if number.is_integer())
    }
}

/// Which way a parameter travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// To the routine.
    In,
    /// Back to the caller.
    Out,
    /// Both ways.
    InOut,
    /// Neither way: scratch space for the routine.
    Work,
}

impl Mode {
    /// Whether the value goes to the routine.
    pub fn is_sent(self) -> bool {
        matches!(self, Self::In | Self::InOut)
    }

    /// Whether the value comes back.
    pub fn is_returned(self) -> bool {
        matches!(self, Self::Out | Self::InOut)
    }
}

/// The type of one element of a parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Type {
    /// Text, or NULL.
    String,
    /// A path, whose file's content is what travels.
    File,
    /// A Rust value that travels through serde.
    Serde,
    /// Bytes, or a data handle to anything. No IDL has it: it is for routines without types.
    Any,
    /// A function in the client. Its sizes name the parameters of the *outer* method.
    Callback(Vec<Param>),
    /// A number.
    #[serde(untagged)]
    Number(Number),
}

/// The numeric types. C's `char` is `I8`, and both `long` and `long long` are `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Number {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    I128,
    U128,
    F32,
    F64,
    /// Two `F32`: the real part, then the imaginary part.
    C32,
    /// Two `F64`.
    C64,
}

impl Number {
    /// The bytes in one element.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::C32 => 8,
            Self::I128 | Self::U128 | Self::C64 => 16,
        }
    }

    /// Whether this is a signed or unsigned integer.
    pub const fn is_integer(self) -> bool {
        !matches!(
            self,
            Self::Bool | Self::F32 | Self::F64 | Self::C32 | Self::C64
        )
    }
}

/// How many elements a parameter has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Shape {
    /// One value.
    #[default]
    Scalar,
    /// One block, with its dimensions in the order of a caller's indices. The IDL's `*x` and `x[]` are `x[1]`.
    Array(Vec<Dim>),
    /// An array that brings its shape with it, of this rank if one is given.
    Dynamic(Option<usize>),
}

/// How an array's elements lie in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Order {
    /// The last index varies fastest, as in C's `a[m][n]`.
    #[default]
    RowMajor,
    /// The first index varies fastest, as in Fortran's `a(m, n)`.
    ColumnMajor,
    /// The array is declared in brackets and goes to Fortran. Flat memory travels as it is, but a
    /// matrix is refused, since the routine would see it transposed.
    Unstated,
}

/// One dimension of an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dim {
    /// The number of indices.
    pub size: Expr,
    /// The selected indices.
    #[serde(default, skip_serializing_if = "is_default")]
    pub range: Option<Range>,
    /// The position of an OUT integer that tells how many indices come back, as `count` does in
    /// `x[count <= size]`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub length: Option<usize>,
}

impl Dim {
    /// A dimension whose indices all travel.
    pub fn new(size: Expr) -> Self {
        Self {
            size,
            range: None,
            length: None,
        }
    }
}

/// The indices `start`, `start + step`, ... below `end`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    /// The first index.
    pub start: Expr,
    /// Exclusive; 0 means the dimension's size.
    pub end: Expr,
    /// 0 means 1.
    pub step: Expr,
}

/// What MPI ranks other than the first get for a parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Distribution {
    /// Nothing.
    #[default]
    None,
    /// A buffer of full size.
    Allocate,
    /// The first rank's value.
    Broadcast,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
