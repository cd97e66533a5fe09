//! What a client and a worker must agree on, and how to show it when they do not.

use std::fmt::{self, Write};

use crate::{BinaryOp, Dim, Entry, Expr, Method, Mode, Number, Order, Param, Shape, Type};

impl Entry {
    /// Identifies a method by its name and by all that decides how its arguments travel.
    /// Parameter names and descriptions do not count.
    pub fn fingerprint(&self, method: &Method) -> u64 {
        let mut text = format!(
            "{} {} {:?} {} ",
            self.path(),
            method.name,
            self.kind,
            method.shrink
        );
        method
            .params
            .iter()
            .for_each(|param| param.write_essence(&mut text));
        // FNV-1a: stable across compilers, unlike the standard library's hasher.
        text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        })
    }
}

impl Method {
    /// The parameter list as IDL, without its brackets.
    pub fn params_to_idl(&self) -> String {
        list(&self.params, &self.params)
    }

    /// The first way in which `other` travels differently, with each side introduced by its name.
    pub fn difference(&self, side: &str, other: &Self, other_side: &str) -> Option<String> {
        let essence = |param: &Param| {
            let mut text = String::new();
            param.write_essence(&mut text);
            text
        };
        let show = |method: &Self, at: usize| match method.params.get(at) {
            Some(param) => format!("`{}`", param.to_idl(&method.params)),
            None => "missing".to_owned(),
        };
        let differs =
            |&at: &usize| self.params.get(at).map(essence) != other.params.get(at).map(essence);
        if let Some(at) = (0..self.params.len().max(other.params.len())).find(differs) {
            let (ours, theirs) = (show(self, at), show(other, at));
            return Some(format!(
                "parameter {} is {ours} in {side} but {theirs} in {other_side}",
                at + 1
            ));
        }
        let (on, off) = if self.shrink {
            (side, other_side)
        } else {
            (other_side, side)
        };
        (self.shrink != other.shrink).then(|| format!("Shrink is on in {on} but off in {off}"))
    }
}

impl Param {
    /// The declaration as IDL. Sizes take their names from the `outer` method's parameters.
    pub fn to_idl(&self, outer: &[Param]) -> String {
        if let Type::Callback(params) = &self.ty {
            return format!("{}({})", self.name, list(params, outer));
        }
        let is_fortran = self.order == Order::ColumnMajor;
        let dims = match &self.shape {
            Shape::Scalar => String::new(),
            Shape::Array(dims) if is_fortran => {
                let sizes: Vec<_> = dims.iter().map(|dim| dim.size_to_idl(outer)).collect();
                format!("({})", sizes.join(", "))
            }
            Shape::Array(dims) => dims.iter().map(|dim| dim.to_idl(outer)).collect(),
            Shape::Dynamic(Some(rank)) if is_fortran => {
                format!("({})", vec![":"; *rank].join(", "))
            }
            Shape::Dynamic(Some(rank)) => "[*]".repeat(*rank),
            Shape::Dynamic(None) => "[...]".to_owned(),
        };
        let optional = if self.is_optional { "optional " } else { "" };
        format!("{} {optional}{} {}{dims}", self.mode, self.ty, self.name)
    }

    fn write_essence(&self, out: &mut String) {
        let _ = write!(out, "({} {} ", self.mode, self.ty);
        if let Type::Callback(params) = &self.ty {
            params.iter().for_each(|param| param.write_essence(out));
        }
        match &self.shape {
            Shape::Scalar => {}
            Shape::Dynamic(Some(rank)) => out.push_str(&"*".repeat(*rank + 1)),
            Shape::Dynamic(None) => out.push_str("..."),
            Shape::Array(dims) => {
                for dim in dims {
                    out.push('[');
                    dim.exprs().for_each(|expr| expr.write_postfix(out));
                    if let Some(at) = dim.length {
                        let _ = write!(out, "length ${at} ");
                    }
                }
            }
        }
        if self.order == Order::ColumnMajor
            && !matches!(&self.shape, Shape::Array(d) if d.len() == 1)
        {
            out.push_str("columns");
        }
        out.push_str(if self.is_optional { "?)" } else { ")" });
    }
}

impl Dim {
    /// The size, then the range's start, end and step if there is one.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let range = self
            .range
            .iter()
            .flat_map(|range| [&range.start, &range.end, &range.step]);
        std::iter::once(&self.size).chain(range)
    }

    /// The dimension as IDL, with its brackets.
    pub fn to_idl(&self, outer: &[Param]) -> String {
        let parts: Vec<String> = self.exprs().map(|expr| expr.to_idl(outer)).collect();
        match parts.split_first() {
            Some((size, range @ [_, ..])) => format!("[{size} : {}]", range.join(", ")),
            _ => format!("[{}]", self.size_to_idl(outer)),
        }
    }

    fn size_to_idl(&self, outer: &[Param]) -> String {
        match self.length {
            Some(at) => Expr::binary(BinaryOp::Le, Expr::Param(at), self.size.clone()),
            None => self.size.clone(),
        }
        .to_idl(outer)
    }
}

fn list(params: &[Param], outer: &[Param]) -> String {
    params
        .iter()
        .map(|param| param.to_idl(outer))
        .collect::<Vec<_>>()
        .join(", ")
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::In => "IN",
            Self::Out => "OUT",
            Self::InOut => "INOUT",
            Self::Work => "WORK",
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::String => f.write_str("string"),
            Self::File => f.write_str("filename"),
            Self::Serde => f.write_str("serde"),
            Self::Any => f.write_str("any"),
            Self::Callback(_) => f.write_str("callback"),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::I8 => "char",
            Self::U8 => "unsigned char",
            Self::I16 => "short",
            Self::U16 => "unsigned short",
            Self::I32 => "int",
            Self::U32 => "unsigned int",
            Self::I64 => "long",
            Self::U64 => "unsigned long",
            Self::I128 => "i128",
            Self::U128 => "u128",
            Self::F32 => "float",
            Self::F64 => "double",
            Self::C32 => "scomplex",
            Self::C64 => "dcomplex",
        })
    }
}
