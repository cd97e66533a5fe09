//! Fortran procedures as their source declares them. Names are in lower case.

use std::fmt;

use ninf_model::{BinaryOp, Expr, Mode, Number};

use super::c::{CType, Function};

/// What one source defines.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declarations {
    pub procedures: Vec<Procedure>,
    pub generics: Vec<Generic>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Procedure {
    pub name: String,
    pub module: Option<String>,
    /// Its symbol, if it has `bind(c)`.
    pub label: Option<String>,
    pub args: Vec<Variable>,
    pub result: Option<Variable>,
}

/// A generic interface of a module.
#[derive(Clone, Debug)]
pub(crate) struct Generic {
    pub name: String,
    pub module: String,
    pub specifics: Vec<String>,
}

/// A dummy argument or a function's result.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Variable {
    pub name: String,
    pub ty: FType,
    pub dims: Dims,
    pub intent: Option<Mode>,
    pub is_value: bool,
    pub is_optional: bool,
    pub is_allocatable: bool,
    pub is_pointer: bool,
}

/// The numbers are kinds, which count bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum FType {
    Integer(u8),
    Real(u8),
    Complex(u8),
    Logical(u8),
    Character(Length),
    Procedure(Box<Callee>),
    /// A type that the IDL lacks, in words.
    Other(String),
    /// The compiler did not say.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Length {
    Fixed(Size),
    /// `*`
    Assumed,
    /// `:`
    Deferred,
    /// An expression that only the routine can evaluate.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Dims {
    #[default]
    Scalar,
    /// Each extent, or `None` for `*` and for what only the routine can evaluate.
    Explicit(Vec<Option<Size>>),
    /// `(:, :)`, of this rank.
    Open(usize),
    /// `(..)`
    AnyRank,
}

/// What is known of a dummy procedure.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Callee {
    pub result: Option<FType>,
    pub is_subroutine: bool,
    /// The arguments of its interface or, if it has none, of each call of it.
    pub uses: Vec<Vec<Variable>>,
    /// Each routine that it is passed on to, and its position there.
    pub forwards: Vec<(String, usize)>,
}

/// An extent or a length, over the procedure's dummy arguments.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Size {
    Const(i64),
    Value(String),
    /// `size(x)`, or `size(x, dim)` with `dim` counted from 0.
    Extent(String, Option<usize>),
    Binary(BinaryOp, Box<[Size; 2]>),
}

impl Callee {
    /// Adds what another routine, which gets the same procedure, knows of it.
    pub fn absorb(&mut self, other: &Self) {
        if self.uses.is_empty() {
            self.result = other.result.clone().or(self.result.take());
            self.is_subroutine |= other.is_subroutine;
        }
        self.uses.extend(other.uses.iter().cloned());
        for forward in &other.forwards {
            if !self.forwards.contains(forward) {
                self.forwards.push(forward.clone());
            }
        }
    }
}

impl Size {
    pub fn binary(op: BinaryOp, a: Self, b: Self) -> Self {
        Self::Binary(op, Box::new([a, b]))
    }

    pub fn negate(self) -> Self {
        match self {
            Self::Const(value) => Self::Const(value.wrapping_neg()),
            _ => Self::binary(BinaryOp::Sub, Self::Const(0), self),
        }
    }

    /// The extent from `lower` to `upper`.
    pub fn between(lower: Self, upper: Self) -> Self {
        match (lower, upper) {
            (Self::Const(1), upper) => upper,
            (Self::Const(lower), Self::Const(upper)) => {
                Self::Const(upper.saturating_sub(lower).saturating_add(1))
            }
            (Self::Const(lower @ -1_000_000..=0), upper) => {
                Self::binary(BinaryOp::Add, upper, Self::Const(1 - lower))
            }
            (lower, upper) => {
                let difference = Self::binary(BinaryOp::Sub, upper, lower);
                Self::binary(BinaryOp::Add, difference, Self::Const(1))
            }
        }
    }

    /// The intrinsic function `name` of these arguments, of which `None` is one left out.
    pub(super) fn intrinsic(name: &str, args: Vec<Option<Self>>) -> Option<Self> {
        let mut args = args.into_iter();
        match (name, args.next()??) {
            ("int" | "convert", first) => Some(first),
            ("size", Self::Value(array)) => match args.next().flatten() {
                None => Some(Self::Extent(array, None)),
                Some(Self::Const(dim @ 1..)) => Some(Self::Extent(array, Some(dim as usize - 1))),
                _ => None,
            },
            ("max" | "min" | "max0" | "min0", first) => {
                let op = BinaryOp::from_symbol(&name[..3])?;
                args.try_fold(first, |a, b| Some(Self::binary(op, a, b?)))
            }
            ("abs" | "iabs", first) => {
                Some(Self::binary(BinaryOp::Max, first.clone(), first.negate()))
            }
            ("mod", first) => Some(Self::binary(BinaryOp::Rem, first, args.next()??)),
            _ => None,
        }
    }

    /// The same in the IDL, where `leaf` translates a value or an extent.
    pub fn to_expr(&self, leaf: &impl Fn(&Self) -> Option<Expr>) -> Option<Expr> {
        match self {
            Self::Const(value) => Some(Expr::Const(*value)),
            Self::Binary(op, operands) => {
                let [a, b] = operands.each_ref().map(|it| it.to_expr(leaf));
                Some(Expr::binary(*op, a?, b?))
            }
            _ => leaf(self),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = |size: &Self| match size {
            Self::Binary(BinaryOp::Max | BinaryOp::Min, _) => size.to_string(),
            Self::Binary(..) | Self::Const(..0) => format!("({size})"),
            _ => size.to_string(),
        };
        match self {
            Self::Const(value) => value.fmt(f),
            Self::Value(name) => f.write_str(name),
            Self::Extent(array, None) => write!(f, "size({array})"),
            Self::Extent(array, Some(dim)) => write!(f, "size({array}, {})", dim + 1),
            Self::Binary(op, operands) => {
                let [a, b] = operands.each_ref().map(operand);
                match op {
                    BinaryOp::Max | BinaryOp::Min => write!(f, "{}({a}, {b})", op.symbol()),
                    BinaryOp::Rem => write!(f, "mod({a}, {b})"),
                    BinaryOp::Pow => write!(f, "{a}**{b}"),
                    _ => write!(f, "{a} {} {b}", op.symbol()),
                }
            }
        }
    }
}

impl FType {
    /// The type that compilers print as `REAL` and so on, of this kind.
    pub(super) fn intrinsic(name: &str, kind: &str) -> Option<Self> {
        let kind = kind.parse().ok()?;
        match name {
            "INTEGER" => Some(Self::Integer(kind)),
            "REAL" => Some(Self::Real(kind)),
            "COMPLEX" => Some(Self::Complex(kind)),
            "LOGICAL" => Some(Self::Logical(kind)),
            _ => None,
        }
    }

    /// Fortran's type for one of the IDL's.
    pub fn of(number: Number) -> Self {
        let bytes = number.size() as u8;
        match number {
            Number::Bool => Self::Logical(4),
            Number::F32 | Number::F64 => Self::Real(bytes),
            Number::C32 | Number::C64 => Self::Complex(bytes / 2),
            _ => Self::Integer(bytes),
        }
    }

    /// The IDL's type for it.
    pub fn number(&self) -> Option<Number> {
        match self {
            Self::Logical(_) => Some(Number::Bool),
            Self::Character(_) | Self::Procedure(_) => None,
            _ => self.storage(),
        }
    }

    /// The number that C has for one element of it.
    pub fn storage(&self) -> Option<Number> {
        self.to_c().number()
    }

    fn to_c(&self) -> CType {
        match *self {
            Self::Logical(1) => CType::Bool(1),
            Self::Integer(bytes) | Self::Logical(bytes) => CType::Signed(bytes),
            Self::Real(bytes) => CType::Real(bytes),
            Self::Complex(bytes) => CType::Complex(bytes),
            Self::Character(_) => CType::Signed(1),
            Self::Unknown => CType::Void,
            _ => CType::Other(self.to_string()),
        }
    }
}

impl fmt::Display for FType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(kind) => write!(f, "integer({kind})"),
            Self::Real(kind) => write!(f, "real({kind})"),
            Self::Complex(kind) => write!(f, "complex({kind})"),
            Self::Logical(kind) => write!(f, "logical({kind})"),
            Self::Character(Length::Fixed(length)) => write!(f, "character(len={length})"),
            Self::Character(Length::Deferred) => f.write_str("character(len=:)"),
            Self::Character(_) => f.write_str("character(len=*)"),
            Self::Procedure(_) => f.write_str("external"),
            Self::Other(words) => f.write_str(words),
            Self::Unknown => f.write_str("type(*)"),
        }
    }
}

impl Dims {
    /// `None` if it takes any.
    pub fn rank(&self) -> Option<usize> {
        match self {
            Self::Scalar => Some(0),
            Self::Explicit(extents) => Some(extents.len()),
            Self::Open(rank) => Some(*rank),
            Self::AnyRank => None,
        }
    }
}

impl Variable {
    /// Starts the name of a dummy argument whose real name is not known.
    pub const UNNAMED: &str = "argument ";

    pub fn new(name: &str, ty: FType, dims: Dims) -> Self {
        Self {
            name: name.to_owned(),
            ty,
            dims,
            ..Self::default()
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.ty, FType::Character(_))
    }

    /// Whether the routine may choose its shape or its length.
    pub fn is_deferred(&self) -> bool {
        self.is_allocatable || self.is_pointer
    }

    /// Whether a C caller could not pass it.
    pub fn needs_descriptor(&self) -> bool {
        self.is_deferred() || matches!(self.dims, Dims::Open(_) | Dims::AnyRank)
    }

    fn to_c(&self) -> CType {
        match &self.ty {
            _ if self.needs_descriptor() => {
                CType::Other(format!("{self}, which needs `Calls \"Fortran\"`"))
            }
            FType::Procedure(callee) => {
                let used = callee
                    .uses
                    .first()
                    .filter(|args| !args.iter().any(Self::is_text));
                let params = used.into_iter().flatten();
                let function = Function {
                    params: params.map(|it| (it.name.clone(), it.to_c())).collect(),
                    result: callee.result.as_ref().map_or(CType::Void, FType::to_c),
                    is_old_style: used.is_none(),
                    is_variadic: used.is_none(),
                    ..Function::default()
                };
                CType::Function(function.into()).pointer()
            }
            ty if self.is_value => ty.to_c(),
            ty => ty.to_c().pointer(),
        }
    }
}

/// Its declaration.
impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ty.fmt(f)?;
        if let Some(intent) = self.intent {
            write!(f, ", intent({})", intent.to_string().to_lowercase())?;
        }
        for (has_it, attribute) in [
            (self.is_value, "value"),
            (self.is_optional, "optional"),
            (self.is_allocatable, "allocatable"),
            (self.is_pointer, "pointer"),
        ] {
            if has_it {
                write!(f, ", {attribute}")?;
            }
        }
        write!(f, " :: {}", self.name)?;
        let extents = match &self.dims {
            Dims::Scalar => return Ok(()),
            Dims::Explicit(extents) => (extents.iter())
                .map(|it| it.as_ref().map_or("*".to_owned(), Size::to_string))
                .collect(),
            Dims::Open(rank) => vec![":".to_owned(); *rank],
            Dims::AnyRank => vec!["..".to_owned()],
        };
        write!(f, "({})", extents.join(", "))
    }
}

impl Procedure {
    /// Forgets each size that names something other than a dummy argument.
    pub(super) fn without_foreign_sizes(mut self) -> Self {
        let names: Vec<_> = self.args.iter().map(|it| it.name.clone()).collect();
        let is_foreign = |size: &Size| {
            let leaf = |leaf: &Size| match leaf {
                Size::Value(name) | Size::Extent(name, _) if names.contains(name) => {
                    Some(Expr::Const(0))
                }
                _ => None,
            };
            size.to_expr(&leaf).is_none()
        };
        for variable in self.args.iter_mut().chain(&mut self.result) {
            if let Dims::Explicit(extents) = &mut variable.dims {
                extents
                    .iter_mut()
                    .for_each(|extent| drop(extent.take_if(|it| is_foreign(it))));
            }
            if matches!(&variable.ty, FType::Character(Length::Fixed(it)) if is_foreign(it)) {
                variable.ty = FType::Character(Length::Unknown);
            }
        }
        self
    }

    /// The procedure as C would have to call it.
    pub fn to_c(&self, symbol: &str) -> Function {
        let mut params: Vec<_> =
            (self.args.iter().map(|it| (it.name.clone(), it.to_c()))).collect();
        let texts = || (self.args.iter()).filter(|it| it.is_text() && self.label.is_none());
        params.extend(texts().map(|it| (format!("{}_len", it.name), CType::Unsigned(8))));
        let is_one_letter =
            |it: &&Variable| it.ty == FType::Character(Length::Fixed(Size::Const(1)));
        Function {
            name: self.name.clone(),
            symbol: symbol.to_owned(),
            params,
            result: match &self.result {
                None => CType::Void,
                Some(it) if it.dims != Dims::Scalar || it.is_text() || it.is_deferred() => {
                    CType::Other(format!("{it}, which needs `Calls \"Fortran\"`"))
                }
                Some(it) => it.ty.to_c(),
            },
            spare_lengths: texts().rev().take_while(is_one_letter).count(),
            ..Function::default()
        }
    }
}
