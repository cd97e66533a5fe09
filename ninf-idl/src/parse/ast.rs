//! An IDL file as written, before any checks.

use ninf_model::{BinaryOp, MAX_EXPR_DEPTH};

use super::Keyword;
use crate::diagnostics::{Span, Spanned};

/// A name, or the content of a string.
pub(crate) type Text = Spanned<String>;

pub(crate) enum Statement {
    Module(Text),
    Globals(Span),
    Setting(Keyword, Text),
    StringConvention(Text),
    Define(Box<Method>),
    Class(Class),
    Semicolon,
    /// Text that the parser has reported and skipped.
    Error,
}

pub(crate) struct Class {
    pub name: Text,
    pub description: Option<Text>,
    pub options: Vec<Spanned<Opt>>,
    pub members: Vec<Spanned<Member>>,
}

pub(crate) enum Member {
    State(Span),
    Method(Box<Method>),
    Semicolon,
    Error,
}

pub(crate) struct Method {
    pub name: Text,
    pub params: Vec<Param>,
    pub description: Option<Text>,
    pub options: Vec<Spanned<Opt>>,
    pub body: Body,
}

pub(crate) enum Opt {
    Required(Text),
    Backend(Text),
    Shrink(Text),
    Language(Text),
    Check(Text),
    Isolate(Text),
    CalcOrder(Expr),
}

pub(crate) enum Body {
    Block(Span),
    Calls(Call),
    Runs(Text),
}

pub(crate) struct Call {
    pub language: Option<Text>,
    /// The parameter that keeps the function's result.
    pub result: Option<Text>,
    /// The routine's name, after those of its modules or namespaces. Never empty.
    pub path: Vec<Text>,
    pub args: Vec<Argument>,
}

pub(crate) struct Argument {
    pub keyword: Option<Text>,
    pub value: Expr,
}

pub(crate) enum Param {
    Data(Vec<Text>, Declarator),
    Callback(Vec<Text>, Text, Vec<Param>),
    Error,
}

impl Param {
    /// Callbacks may not nest, so deeper lists are dropped here and no pass recurses far.
    pub(super) fn callback(words: Vec<Text>, name: Text, mut params: Vec<Self>) -> Self {
        for param in &mut params {
            if let Self::Callback(_, _, nested) = param {
                nested.clear();
            }
        }
        Self::Callback(words, name, params)
    }

    pub fn name(&self) -> Option<&Text> {
        match self {
            Self::Data(_, Declarator { name, .. }) | Self::Callback(_, name, _) => Some(name),
            Self::Error => None,
        }
    }
}

pub(crate) struct Declarator {
    pub name: Text,
    /// From the name outwards, as C reads them.
    pub suffixes: Vec<Spanned<Suffix>>,
}

impl Declarator {
    pub(super) fn with(mut self, span: Span, value: Suffix) -> Self {
        self.suffixes.push(Spanned { value, span });
        self
    }
}

pub(crate) enum Suffix {
    Pointer,
    Empty,
    /// A size, and what follows its colon.
    Sized(Expr, Vec<Expr>),
    /// `(m, n)`
    Fortran(Vec<Extent>),
}

impl Suffix {
    /// Whether it declares one element.
    pub fn is_one(&self) -> bool {
        match self {
            Self::Pointer | Self::Empty => true,
            Self::Sized(size, range) => matches!(size.kind, ExprKind::Const(1)) && range.is_empty(),
            Self::Fortran(_) => false,
        }
    }
}

/// One dimension in Fortran's declarator.
pub(crate) enum Extent {
    Size(Expr),
    /// `:`
    Open,
    /// `0:n`
    Bounds(Expr, Expr),
    /// `*`
    Assumed(Span),
}

pub(crate) struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    pub is_bracketed: bool,
    depth: usize,
}

pub(crate) enum ExprKind {
    Const(i64),
    Real(String),
    Text(String),
    Name(String),
    Neg(Box<Expr>),
    Binary(BinaryOp, Box<[Expr; 2]>),
    Select(Box<[Expr; 3]>),
    /// Uses the operator at this place, which only C has.
    Foreign(Span),
    /// An indexing, or a call of a function other than `max` and `min`.
    Postfix,
    TooDeep,
    /// Wrong in a way that has been reported.
    Reported,
}

impl Expr {
    pub(super) fn leaf(span: Span, kind: ExprKind) -> Self {
        Self::node(span, 0, kind)
    }

    pub(super) fn foreign(span: Span, operator: Span) -> Self {
        Self::leaf(span, ExprKind::Foreign(operator))
    }

    pub(super) fn negate(sign: Span, a: Self) -> Self {
        Self::node(sign.to(a.span), a.depth + 1, ExprKind::Neg(Box::new(a)))
    }

    pub(super) fn binary(op: BinaryOp, a: Self, b: Self) -> Self {
        let (span, depth) = (a.span.to(b.span), a.depth.max(b.depth) + 1);
        Self::node(span, depth, ExprKind::Binary(op, Box::new([a, b])))
    }

    pub(super) fn function(name: Text, args: Vec<Self>, end: Span) -> Self {
        let span = name.span.to(end);
        let op = BinaryOp::from_symbol(&name.value.to_ascii_lowercase()).filter(|_| args.len() > 1);
        op.and_then(|op| args.into_iter().reduce(|a, b| Self::binary(op, a, b)))
            .map_or(Self::leaf(span, ExprKind::Postfix), |it| it.bracketed(span))
    }

    pub(super) fn select(a: Self, b: Self, c: Self) -> Self {
        let (span, depth) = (a.span.to(c.span), a.depth.max(b.depth).max(c.depth) + 1);
        Self::node(span, depth, ExprKind::Select(Box::new([a, b, c])))
    }

    pub(super) fn bracketed(self, span: Span) -> Self {
        Self {
            span,
            is_bracketed: true,
            ..self
        }
    }

    /// Cuts a deep tree off as it is built, since even dropping one recurses.
    fn node(span: Span, depth: usize, kind: ExprKind) -> Self {
        let kind = if depth > MAX_EXPR_DEPTH {
            ExprKind::TooDeep
        } else {
            kind
        };
        Self {
            kind,
            span,
            is_bracketed: false,
            depth,
        }
    }
}
