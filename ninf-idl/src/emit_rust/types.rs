//! The Rust types of parameters, as `ninf_runtime::__private` lays them down.

use ninf_model::{Mode, Number, Param, Shape, Type};

/// The type of one element, as `Input` and `InOut` name it.
pub(super) fn element(param: &Param) -> &'static str {
    match param.ty {
        Type::String => "String",
        Type::File => "::std::path::PathBuf",
        Type::Number(Number::Bool) => "bool",
        Type::Number(Number::I8) => "i8",
        Type::Number(Number::U8) => "u8",
        Type::Number(Number::I16) => "i16",
        Type::Number(Number::U16) => "u16",
        Type::Number(Number::I32) => "i32",
        Type::Number(Number::U32) => "u32",
        Type::Number(Number::I64) => "i64",
        Type::Number(Number::U64) => "u64",
        Type::Number(Number::F32) => "f32",
        Type::Number(Number::F64) => "f64",
        Type::Number(Number::C32) => "::ninf_runtime::Complex32",
        Type::Number(Number::C64) => "::ninf_runtime::Complex64",
        _ => unreachable!("the IDL has no other element type"),
    }
}

pub(super) fn is_number(param: &Param) -> bool {
    matches!(param.ty, Type::Number(_))
}

/// Whether a stub or a closure returns it. An OUT file is named by the caller instead.
pub(super) fn is_result(param: &Param) -> bool {
    param.mode == Mode::Out && param.ty != Type::File
}

/// Whether a stub or a closure takes it.
pub(super) fn is_argument(param: &Param) -> bool {
    param.mode != Mode::Work && !is_result(param)
}

/// Whether it is an argument that changes.
pub(super) fn is_lent(param: &Param) -> bool {
    param.mode == Mode::InOut && param.ty != Type::File
}

/// Whether a stub takes a letter for it, as well as a number.
pub(super) fn is_letter(param: &Param) -> bool {
    param.takes_letter() && param.shape == Shape::Scalar
}

/// 0 for a scalar and for an array whose only dimension is the constant 1.
pub(super) fn rank(param: &Param) -> usize {
    match &param.shape {
        Shape::Array(dims) if !param.is_single() => dims.len(),
        Shape::Dynamic(Some(rank)) => *rank,
        _ => 0,
    }
}

/// The type of a value that is handed over.
pub(super) fn owned(param: &Param) -> String {
    let element = element(param);
    match (is_number(param), rank(param)) {
        (true, 0) => element.to_owned(),
        (true, 1) => format!("Vec<{element}>"),
        (true, rank) => format!("{}<{element}>", array("Array", rank)),
        (false, 0) => format!("Option<{element}>"),
        (false, _) => format!("Vec<Option<{element}>>"),
    }
}

/// The type in which a callback's closure takes an argument.
pub(super) fn in_closure(param: &Param) -> String {
    let element = element(param);
    match (is_number(param), rank(param), is_lent(param)) {
        (true, 1, false) => format!("&[{element}]"),
        (true, 1, true) => format!("&mut [{element}]"),
        (true, rank @ 2.., false) => format!("{}<'_, {element}>", array("ArrayView", rank)),
        (true, rank @ 2.., true) => format!("{}<'_, {element}>", array("ArrayViewMut", rank)),
        (_, _, false) => owned(param),
        (_, _, true) => format!("&mut {}", owned(param)),
    }
}

fn array(family: &str, rank: usize) -> String {
    match rank {
        ..=6 => format!("::ninf_runtime::ndarray::{family}{rank}"),
        _ => format!("::ninf_runtime::ndarray::{family}D"),
    }
}

/// One item as it is, and any other number as a tuple.
pub(super) fn bundle(items: &[String]) -> String {
    match items {
        [only] => only.clone(),
        _ => format!("({})", items.join(", ")),
    }
}

/// The type of all the results.
pub(super) fn results(params: &[Param]) -> String {
    bundle(
        &params
            .iter()
            .filter(|param| is_result(param))
            .map(owned)
            .collect::<Vec<_>>(),
    )
}

/// The closure that makes the results from the values that come back.
pub(super) fn extractor(params: &[Param]) -> String {
    let results = params
        .iter()
        .enumerate()
        .filter(|(_, param)| is_result(param));
    let takes: Vec<_> = results
        .map(|(at, _)| format!("rt::take(&mut values[{at}])"))
        .collect();
    match &takes[..] {
        [] => "|_| Ok(())".to_owned(),
        [only] => format!("|values| {only}"),
        _ => format!("|values| Ok(({}?))", takes.join("?, ")),
    }
}

/// The expression that sends the variable `name`.
pub(super) fn argument(param: &Param, name: &str) -> String {
    match param {
        _ if !is_argument(param) || matches!(param.ty, Type::Callback(_)) => {
            "rt::none()".to_owned()
        }
        _ if is_lent(param) => format!("rt::inout::<{}>({name})", element(param)),
        _ if is_number(param) && param.shape == Shape::Scalar => format!("rt::scalar({name})"),
        _ => format!("rt::input::<{}>({name})", element(param)),
    }
}

/// The statements that copy a value's paths to `paths<at>`. It needs them to send the files back.
pub(super) fn copy_paths(param: &Param, at: usize) -> String {
    format!(
        "let paths{at}: {} = rt::take(p{at})?;\nrt::put(p{at}, paths{at}.clone());",
        owned(param)
    )
}

/// The statement that names each value `p0`, `p1`, ..., or `_` unless it `is_used`.
pub(super) fn unpack(count: usize, is_used: impl Fn(usize) -> bool) -> String {
    let names: Vec<_> = (0..count)
        .map(|at| {
            if is_used(at) {
                format!("p{at}")
            } else {
                "_".to_owned()
            }
        })
        .collect();
    format!("let [{}] = rt::unpack(values)?;", names.join(", "))
}
