//! An entry as the XML in which Ninf-G's tools describe it.

use std::fmt::Write;

use crate::{Backend, BinaryOp, Entry, Expr, Interface, Method, Mode, Param, Shape, Type};

const NAMESPACE: &str = "http://ninf.apgrid.org/2006/12/RemoteClassInformation";

impl Entry {
    /// The `rci:class` element of `.inf` and `.nrf` files.
    #[doc(hidden)]
    pub fn to_ninfg_xml(&self) -> String {
        Xml::class(self, "rci:", "")
    }

    /// The `class` element of a `.ngdef` file, which has no namespace and holds our description.
    #[doc(hidden)]
    pub fn to_ninfg4_xml(&self) -> String {
        Xml::class(self, "", &self.to_description_xml())
    }

    /// Our own description as an element. It has what Ninf-G's lacks, such as parameter names.
    #[doc(hidden)]
    pub fn to_description_xml(&self) -> String {
        let json = escape_xml(&Interface::new(vec![self.clone()]).to_description());
        format!("<ninf:description xmlns:ninf=\"urn:ninf\">{json}</ninf:description>\n")
    }
}

/// Text for an element's content. What XML cannot hold becomes a space.
#[doc(hidden)]
pub fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(
            |c| matches!(c, '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}'),
            " ",
        )
}

struct Xml {
    prefix: &'static str,
    depth: usize,
    text: String,
}

impl Xml {
    fn class(entry: &Entry, prefix: &'static str, extra: &str) -> String {
        let mut xml = Self {
            prefix,
            depth: 0,
            text: String::new(),
        };
        let namespace = match prefix {
            "" => String::new(),
            _ => format!(" xmlns:rci=\"{NAMESPACE}\""),
        };
        let (name, count) = (entry.path(), entry.methods.len());
        let head = format!("{namespace} name=\"{name}\" version=\"1.0\" numMethods=\"{count}\"");
        xml.element("class", &head, |xml| {
            for (id, method) in entry.methods.iter().enumerate() {
                xml.method(method, id);
            }
            let backend = match entry.backend {
                Backend::Normal => "normal",
                Backend::Mpi => "mpi",
                Backend::Blacs => "blacs",
            };
            let attributes = format!(" backend=\"{backend}\" language=\"C\"");
            xml.element("classAttribute", &attributes, |xml| {
                xml.description(&entry.description);
            });
            xml.text += extra;
        });
        xml.text
    }

    fn method(&mut self, method: &Method, id: usize) {
        let head = format!(" name=\"{}\" id=\"{id}\"", method.name);
        self.element("method", &head, |xml| {
            for param in &method.params {
                xml.arg(param, method.shrink);
            }
            let shrink = if method.shrink { "yes" } else { "no" };
            xml.element("methodAttribute", &format!(" shrink=\"{shrink}\""), |xml| {
                xml.holder("calculationOrder", method.calc_order.as_ref());
                xml.description(&method.description);
            });
        });
    }

    fn arg(&mut self, param: &Param, shrink: bool) {
        let mode = match (&param.ty, param.mode) {
            (Type::Callback(_), _) => "none",
            (_, Mode::In) => "in",
            (_, Mode::Out) => "out",
            (_, Mode::InOut) => "inout",
            (_, Mode::Work) => "work",
        };
        let head = format!(" ioMode=\"{mode}\" dataType=\"{}\"", param.ty);
        self.element("arg", &head, |xml| {
            if let Type::Callback(params) = &param.ty {
                let mut callback = Method::new(&param.name, params.clone());
                callback.shrink = shrink;
                xml.method(&callback, 0);
            }
            let Shape::Array(dims) = &param.shape else {
                return;
            };
            for dim in dims {
                xml.element("subscript", "", |xml| {
                    let mut exprs = dim.exprs();
                    for name in ["size", "start", "end", "skip"] {
                        xml.holder(name, exprs.next());
                    }
                });
            }
        });
    }

    fn holder(&mut self, name: &str, expr: Option<&Expr>) {
        self.element(name, "", |xml| xml.expression(expr));
    }

    fn expression(&mut self, expr: Option<&Expr>) {
        self.element("expression", "", |xml| {
            let (element, key, value, operands) = match expr {
                None => return xml.element("noValue", "", |_| {}),
                Some(Expr::Const(value)) => ("immediate", "val", value.to_string(), vec![]),
                Some(Expr::Param(at)) => ("scalarref", "val", at.to_string(), vec![]),
                Some(Expr::Neg(a)) => ("monoArithmetic", "name", "neg".into(), vec![a]),
                Some(Expr::Binary(op, a, b)) => {
                    ("biArithmetic", "name", operator(*op).into(), vec![a, b])
                }
                Some(Expr::Select(a, b, c)) => {
                    ("triArithmetic", "name", "tri".into(), vec![a, b, c])
                }
            };
            xml.element(element, &format!(" {key}=\"{value}\""), |xml| {
                operands
                    .iter()
                    .for_each(|inner| xml.expression(Some(inner)));
            });
        });
    }

    fn description(&mut self, text: &str) {
        let (prefix, indent, text) = (self.prefix, " ".repeat(self.depth), escape_xml(text));
        let _ = writeln!(
            self.text,
            "{indent}<{prefix}description>{text}</{prefix}description>"
        );
    }

    fn element(&mut self, name: &str, attributes: &str, content: impl FnOnce(&mut Self)) {
        let (prefix, indent) = (self.prefix, " ".repeat(self.depth));
        let _ = writeln!(self.text, "{indent}<{prefix}{name}{attributes}>");
        let start = self.text.len();
        self.depth += 1;
        content(self);
        self.depth -= 1;
        if self.text.len() == start {
            self.text.insert(start - 2, '/');
        } else {
            let _ = writeln!(self.text, "{indent}</{prefix}{name}>");
        }
    }
}

fn operator(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Mul => "mul",
        BinaryOp::Div => "div",
        BinaryOp::Rem => "mod",
        BinaryOp::Add => "add",
        BinaryOp::Sub => "sub",
        BinaryOp::Lt => "lt",
        BinaryOp::Le => "le",
        BinaryOp::Gt => "gt",
        BinaryOp::Ge => "ge",
        BinaryOp::Eq => "eq",
        BinaryOp::Ne => "neq",
        BinaryOp::Pow => "pow",
        BinaryOp::Max => "max",
        BinaryOp::Min => "min",
    }
}
