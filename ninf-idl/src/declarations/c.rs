//! Functions and types as a C caller sees them.

use std::fmt;

use ninf_model::Number;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Function {
    pub name: String,
    /// The C++ namespaces or classes, or the Fortran module, that it is in.
    pub scope: Vec<String>,
    pub symbol: String,
    pub params: Vec<(String, CType)>,
    /// The names of those that point or refer to what is `const`.
    pub read_only: Vec<String>,
    pub result: CType,
    pub is_variadic: bool,
    /// Whether it has no prototype, and so receives small scalars promoted.
    pub is_old_style: bool,
    /// Whether the object only refers to it.
    pub is_declaration: bool,
    /// How many of the last parameters are lengths of strings that it has no use for.
    pub spare_lengths: usize,
}

/// The numbers are bytes; for a complex number, those of one part.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum CType {
    #[default]
    Void,
    Bool(u8),
    Signed(u8),
    Unsigned(u8),
    Real(u8),
    Complex(u8),
    /// A struct of two reals, which may stand for a complex number.
    Pair(u8),
    Pointer(Box<CType>),
    Reference(Box<CType>),
    Function(Box<Function>),
    /// An array, or a struct whose fields all have one type. An array of numbers may have a constant count.
    Array(Box<CType>, Option<i64>),
    /// A Fortran array of this rank that brings its shape with it.
    Descriptor(Box<CType>, usize),
    /// A Fortran string.
    Text,
    Other(String),
}

const NUMBERS: [(Number, CType, &str); 13] = [
    (Number::Bool, CType::Bool(1), "ninf_glue_bool"),
    (Number::I8, CType::Signed(1), "char"),
    (Number::U8, CType::Unsigned(1), "unsigned char"),
    (Number::I16, CType::Signed(2), "short"),
    (Number::U16, CType::Unsigned(2), "unsigned short"),
    (Number::I32, CType::Signed(4), "int"),
    (Number::U32, CType::Unsigned(4), "unsigned int"),
    (Number::I64, CType::Signed(8), "long"),
    (Number::U64, CType::Unsigned(8), "unsigned long"),
    (Number::F32, CType::Real(4), "float"),
    (Number::F64, CType::Real(8), "double"),
    (Number::C32, CType::Complex(4), "scomplex"),
    (Number::C64, CType::Complex(8), "dcomplex"),
];

/// How the generated C spells a number's type.
pub(crate) fn spelling(number: Number) -> &'static str {
    let found = NUMBERS.iter().find(|(known, ..)| *known == number);
    found.expect("the IDL has no other number").2
}

impl CType {
    pub fn of(number: Number) -> Self {
        let found = NUMBERS.iter().find(|(known, ..)| *known == number);
        found.map_or(Self::Void, |(_, ty, _)| ty.clone())
    }

    /// The IDL's type for it.
    pub fn number(&self) -> Option<Number> {
        let ty = match self {
            Self::Pair(bytes) => &Self::Complex(*bytes),
            ty => ty,
        };
        (NUMBERS.iter().find(|(_, known, _)| known == ty)).map(|(number, ..)| *number)
    }

    pub fn pointer(self) -> Self {
        Self::Pointer(Box::new(self))
    }

    /// What a pointer or a reference leads to, with arrays taken as their elements.
    pub fn target(&self) -> Option<&Self> {
        let (Self::Pointer(target) | Self::Reference(target)) = self else {
            return None;
        };
        let mut target = &**target;
        while let Self::Array(element, _) = target {
            target = element;
        }
        Some(target)
    }
}

impl fmt::Display for CType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.number()) {
            (_, Some(number)) => number.fmt(f),
            (Self::Void, _) => f.write_str("void"),
            (Self::Pointer(_) | Self::Reference(_), _) => {
                let mark = if matches!(self, Self::Pointer(_)) {
                    '*'
                } else {
                    '&'
                };
                match self.target().unwrap_or(&Self::Void) {
                    Self::Function(function) => f.write_str(&function.prototype("(*)")),
                    target @ Self::Pointer(_) => write!(f, "{target}{mark}"),
                    target => write!(f, "{target} {mark}"),
                }
            }
            (Self::Other(name), _) => f.write_str(name),
            (Self::Real(_), _) => f.write_str("long double"),
            (Self::Array(element, _), _) => write!(f, "a struct of {element}"),
            _ => f.write_str("a type that the IDL lacks"),
        }
    }
}

impl Function {
    /// Its declaration in C, under this name.
    pub fn prototype(&self, name: &str) -> String {
        let mut params: Vec<_> = self.params.iter().map(|(_, ty)| ty.to_string()).collect();
        params.extend(self.is_variadic.then(|| "...".to_owned()));
        format!("{} {name}({})", self.result, params.join(", "))
    }
}
