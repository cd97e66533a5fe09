//! The function that a client calls: it packs the arguments into a `Call`.

use ninf_model::{Entry, EntryKind, Method, Mode, Order, Param, Shape, Type};

use super::code::Code;
use super::names::Scope;
use super::types::{self, is_argument, is_lent, is_number, is_result};

/// One of the functions through which a method is called.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Plain,
    /// It leaves out the sizes that follow from the arrays.
    Auto,
    /// It takes async callbacks.
    Async,
}

impl Form {
    /// The further forms that the method has, each with the ending of its name.
    pub fn others(method: &Method) -> impl Iterator<Item = (Self, &'static str)> {
        let has_sizes = (0..method.params.len()).any(|at| is_inferred(method, at));
        let has_callbacks = method
            .params
            .iter()
            .any(|it| matches!(it.ty, Type::Callback(_)));
        let auto = has_sizes.then_some((Self::Auto, "_auto"));
        auto.into_iter()
            .chain(has_callbacks.then_some((Self::Async, "_async")))
    }
}

/// Whether a size of an array that the caller gives names this parameter and no other.
fn is_inferred(method: &Method, position: usize) -> bool {
    let arrays = method.params.iter().filter(|it| is_argument(it));
    let mut dims = arrays.flat_map(|param| match &param.shape {
        Shape::Array(dims) => &dims[..],
        _ => &[],
    });
    dims.any(|dim| {
        let mut named = Vec::new();
        dim.size.for_each_param(&mut |at| named.push(at));
        !named.is_empty() && named.iter().all(|&at| at == position)
    })
}

/// Writes `pub fn name` for the method with this `number` in the module.
pub(super) fn write(
    out: &mut Code,
    (name, form): (&str, Form),
    entry: &Entry,
    method: &Method,
    number: usize,
) {
    // A parameter cannot shadow a static or a variant.
    let mut scope = Scope::without(&["MODULE", "Ok", "Err", "Some", "None"]);
    let is_left_out = |at| form == Form::Auto && is_inferred(method, at);
    let names: Vec<_> = method
        .params
        .iter()
        .map(|param| scope.name(&param.name))
        .collect();
    let [target, args, call] = ["target", "args", "call"].map(|name| scope.name(name));
    let (receiver, target) = match entry.kind {
        EntryKind::Function => (format!("{target}: &impl Target"), target),
        EntryKind::Class => ("&self".to_owned(), "&self.handle".to_owned()),
    };

    let mut formals = vec![receiver];
    let (mut callbacks, mut matrices) = (Vec::new(), Vec::new());
    let (mut borrows_in, mut borrows_out) = (false, false);
    for (at, (param, name)) in method
        .params
        .iter()
        .zip(&names)
        .enumerate()
        .filter(|&(at, (param, _))| is_argument(param) && !is_left_out(at))
    {
        let ty = if let Type::Callback(params) = &param.ty {
            callbacks.push((at, params));
            format!("F{}", callbacks.len() - 1)
        } else if is_lent(param) {
            borrows_out = true;
            format!("impl InOut<'o, {}>", types::element(param))
        } else if types::is_letter(param) {
            format!("impl ::ninf_runtime::Letter<{}>", types::element(param))
        } else if is_number(param) && param.shape == Shape::Scalar {
            types::element(param).to_owned()
        } else {
            borrows_in = true;
            format!("impl Input<'i, {}>", types::element(param))
        };
        // A matrix's type gets a name, so that its rank can be checked.
        match ty
            .strip_prefix("impl ")
            .filter(|_| is_number(param) && types::rank(param) > 1)
        {
            Some(bound) => {
                formals.push(format!("{name}: M{}", matrices.len()));
                matrices.push((format!("M{}: {bound}", matrices.len()), param));
            }
            None => formals.push(format!("{name}: {ty}")),
        }
    }
    let closures: Vec<_> = (0..callbacks.len()).map(|k| format!("F{k}")).collect();
    let lifetimes = [borrows_in.then_some("'i"), borrows_out.then_some("'o")];
    let generics: Vec<_> = lifetimes
        .into_iter()
        .flatten()
        .chain(closures.iter().map(String::as_str))
        .chain(matrices.iter().map(|it| it.0.as_str()))
        .collect();
    let generics = if generics.is_empty() {
        String::new()
    } else {
        format!("<{}>", generics.join(", "))
    };
    let [i, o] = lifetimes.map(|lifetime| lifetime.unwrap_or("'static"));
    let returned = format!("Call<{i}, {o}, {}", types::results(&method.params));

    document(out, entry, method, form);
    let keywords = if form == Form::Async {
        "pub async fn"
    } else {
        "pub fn"
    };
    let open = format!("{keywords} {name}{generics}(");
    if callbacks.is_empty() {
        out.list(&open, &formals, &format!(") -> {returned}> {{"));
    } else {
        let close = match form {
            Form::Async => format!(") -> Result<{}>", types::results(&method.params)),
            _ => format!(
                ") -> {returned}, ::std::convert::Infallible, ({},)>",
                closures.join(", ")
            ),
        };
        out.list(&open, &formals, &close);
        out.line("where");
        for (closure, (_, params)) in closures.iter().zip(&callbacks) {
            let taken: Vec<_> = params
                .iter()
                .filter(|param| is_argument(param))
                .map(types::in_closure)
                .collect();
            let result = if params.iter().any(is_result) {
                format!(" -> {}", types::results(params))
            } else {
                String::new()
            };
            let bound = if form == Form::Async {
                "::std::ops::AsyncFnMut"
            } else {
                "FnMut"
            };
            out.line(format!(
                "    {closure}: {bound}({}){result},",
                taken.join(", ")
            ));
        }
        out.line("{");
    }

    for (k, (_, param)) in matrices.iter().enumerate() {
        let (name, rank) = (&param.name, types::rank(param));
        let why = format!("the array for `{name}` must have {rank} dimensions, or be flat");
        out.line(format!(
            "const {{ assert!(rt::fits_rank(M{k}::RANK, {rank}), {why:?}) }};"
        ));
    }
    let pack = |(at, (param, name)): (usize, (&Param, &String))| match types::is_letter(param) {
        _ if is_left_out(at) => "rt::none()".to_owned(),
        true => format!("rt::letter::<{}>({name})", types::element(param)),
        false => types::argument(param, name),
    };
    let packed = Vec::from_iter(method.params.iter().zip(&names).enumerate().map(pack));
    out.list(&format!("let {args} = vec!["), &packed, "];");
    if form == Form::Auto {
        out.line(format!(
            "let {args} = rt::infer_sizes(MODULE.routine({number}), {args});"
        ));
    }
    let operands = [
        target,
        format!("MODULE.routine({number})"),
        args,
        types::extractor(&method.params),
    ];
    if callbacks.is_empty() {
        out.list("rt::call(", &operands, ")");
    } else {
        out.list(&format!("let {call} = rt::call("), &operands, ");");
        let given: Vec<_> = callbacks.iter().map(|&(at, _)| &*names[at]).collect();
        let given = given.join(", ");
        out.line(match form {
            Form::Async => format!(
                "let (mut callbacks, mut {call}) = (({given},), rt::AsyncCallbacks::new({call}));
while let Some((param, mut taken, turn)) = {call}.next().await {{
let answer = async {{
let values = &mut taken[..];"
            ),
            _ => format!("rt::with_callbacks({call}, ({given},), |callbacks, param, values| {{"),
        });
        for (k, (at, params)) in callbacks.iter().enumerate() {
            out.line(format!("if param == {at} {{"));
            answer(out, k, params, form);
            out.line("}");
        }
        out.line(match form {
            Form::Async => format!(
                "Ok(())
}};
let ran = {call}.attend(&turn, answer).await;
turn.reply(taken, ran);
}}
{call}.finish()"
            ),
            _ => "Ok(())\n})".to_owned(),
        });
    }
    out.line("}");
}

fn document(out: &mut Code, entry: &Entry, method: &Method, form: Form) {
    let (description, name) = match entry.kind {
        EntryKind::Function => (&entry.description, &entry.name),
        EntryKind::Class => (&method.description, &method.name),
    };
    out.doc(description);
    out.line(format!(
        "/// Builds a call of `{name}`, which is declared as:\n///\n/// ```text"
    ));
    let params: Vec<_> = method
        .params
        .iter()
        .map(|param| param.to_idl(&method.params))
        .collect();
    let separator = format!(",\n/// {} ", " ".repeat(name.len()));
    out.line(format!("/// {name}({})\n/// ```", params.join(&separator)));
    match form {
        Form::Auto => {
            out.line("///\n/// The sizes that are left out follow from the arrays' shapes.")
        }
        Form::Async => out.line("///\n/// Its callbacks are async. Await it to make the call."),
        Form::Plain => {}
    }
    let results = method.params.iter().filter(|param| is_result(param));
    let results: Vec<_> = results.map(|param| param.name.clone()).collect();
    if !results.is_empty() {
        out.line(format!(
            "///\n/// The call returns `{}`.",
            types::bundle(&results)
        ));
    }
}

/// Runs closure `k` on the `values` that the routine sent, and stores what goes back.
fn answer(out: &mut Code, k: usize, params: &[Param], form: Form) {
    out.line(types::unpack(params.len(), |at| {
        params[at].mode != Mode::Work
    }));
    let (mut args, mut results, mut stored) = (Vec::new(), Vec::new(), Vec::new());
    for (at, param) in params
        .iter()
        .enumerate()
        .filter(|(_, param)| param.mode != Mode::Work)
    {
        let element = types::element(param);
        match (is_number(param), is_lent(param)) {
            _ if is_result(param) => {
                results.push(format!("r{at}"));
                stored.push(at);
            }
            (true, false) => args.push(format!("rt::read::<{element}, _>(p{at})?")),
            (true, true) => args.push(format!("rt::write::<{element}, _>(p{at})?")),
            (false, false) if param.mode.is_returned() => {
                out.line(types::copy_paths(param, at));
                args.push(format!("paths{at}"));
            }
            (false, false) => args.push(format!("rt::take(p{at})?")),
            (false, true) => {
                out.line(format!(
                    "let mut r{at}: {} = rt::take(p{at})?;",
                    types::owned(param)
                ));
                args.push(format!("&mut r{at}"));
                stored.push(at);
            }
        }
    }
    let binding = if results.is_empty() {
        String::new()
    } else {
        format!("let {} = ", types::bundle(&results))
    };
    out.list(
        &format!("{binding}(callbacks.{k})("),
        &args,
        if form == Form::Async {
            ").await;"
        } else {
            ");"
        },
    );
    for at in stored {
        let is_by_columns = params[at].order == Order::ColumnMajor && types::rank(&params[at]) > 1;
        let put = if is_by_columns { "put_columns" } else { "put" };
        out.line(format!("rt::{put}(p{at}, r{at});"));
    }
}
