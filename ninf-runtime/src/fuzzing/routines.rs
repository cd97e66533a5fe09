//! Routines with every kind of parameter, and sound values for them.

use ninf_model::{Dim, Entry, EntryKind, Expr, Method, Mode, Number, Param, Range, Shape, Type};

use super::FOLDER;
use crate::stub::Module;
use crate::{Arg, Value};

pub(super) static MODULE: Module = Module::built(entry);

/// A caller may ask for OUT and WORK arrays of any size, so only a narrow scalar sizes those.
fn entry() -> Entry {
    use Mode::{In, InOut, Out, Work};
    let number = Type::Number;
    let array = |range| {
        let size = Expr::Param(0);
        Shape::Array(vec![Dim {
            range,
            ..Dim::new(size)
        }])
    };
    let size = |ty| Param::new("n", In, number(ty), Shape::Scalar);
    let sized = |mode, ty| Param::new("a", mode, ty, array(None));
    let free = |mode, ty| Param::new("d", mode, ty, Shape::Dynamic(None));
    let one = |mode, ty| Param::new("s", mode, ty, Shape::Scalar);
    let (bytes, reals) = (|| number(Number::U8), || number(Number::F64));
    let every_other = Range {
        start: Expr::Const(0),
        end: Expr::Param(0),
        step: Expr::Const(2),
    };
    let section = Param::new("e", InOut, reals(), array(Some(every_other)));
    let callback = Type::Callback(vec![sized(InOut, reals()), free(In, bytes())]);
    let mut methods = [
        vec![free(InOut, bytes())],
        vec![size(Number::I64), sized(InOut, reals()), one(In, callback)],
        vec![
            size(Number::I16),
            sized(In, number(Number::Bool)),
            sized(Out, reals()),
            sized(Work, bytes()),
            one(Out, reals()),
        ],
        vec![
            size(Number::I16),
            sized(InOut, Type::String),
            one(Out, Type::String),
        ],
        vec![one(InOut, Type::File)],
        vec![size(Number::I64), section],
    ]
    .map(|params| Method::new("m", params));
    methods[5].shrink = true;
    Entry::new("fuzz", "all", EntryKind::Class, methods.into())
}

pub(super) fn arguments(params: &[Param], len: usize) -> Vec<Arg<'static, 'static>> {
    let value = |param: &Param| -> Value {
        match param.ty {
            _ if !param.mode.is_sent() => Value::default(),
            Type::Number(Number::I64) => (len as i64).into(),
            Type::Number(Number::I16) => (len as i16).into(),
            Type::Number(Number::U8) => vec![7u8; len].into(),
            Type::Number(Number::Bool) => vec![true; len].into(),
            Type::Number(_) => vec![0.5; len].into(),
            Type::String => vec![String::from("text"); len].into(),
            Type::File => {
                let path = FOLDER.join("file.txt");
                std::fs::write(&path, vec![7; len]).unwrap();
                vec![Some(path)].into()
            }
            _ => Value::default(),
        }
    };
    params.iter().map(|param| value(param).into()).collect()
}
