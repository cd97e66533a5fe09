//! The function that a client calls: it packs the arguments into a `Call`.

use ninf_model::{Entry, EntryKind, Method, Mode, Order, Param, Shape, Type};

use super::code::Code;
use super::names::Scope;
use super::types::{self, is_argument, is_lent, is_number, is_result};

/// Writes `pub fn name` for the method with this `number` in the module.
pub(super) fn write(out: &mut Code, name: &str, entry: &Entry, method: &Method, number: usize) {
    // A parameter cannot shadow a static or a variant.
    let mut scope = Scope::without(&["MODULE", "Ok", "Err", "Some", "None"]);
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
    let mut callbacks = Vec::new();
    let (mut borrows_in, mut borrows_out) = (false, false);
    for (at, (param, name)) in method
        .params
        .iter()
        .zip(&names)
        .enumerate()
        .filter(|(_, (param, _))| is_argument(param))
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
        formals.push(format!("{name}: {ty}"));
    }
    let closures: Vec<_> = (0..callbacks.len()).map(|k| format!("F{k}")).collect();
    let lifetimes = [borrows_in.then_some("'i"), borrows_out.then_some("'o")];
    let generics: Vec<_> = lifetimes
        .into_iter()
        .flatten()
        .chain(closures.iter().map(String::as_str))
        .collect();
    let generics = if generics.is_empty() {
        String::new()
    } else {
        format!("<{}>", generics.join(", "))
    };
    let [i, o] = lifetimes.map(|lifetime| lifetime.unwrap_or("'static"));
    let returned = format!("Call<{i}, {o}, {}", types::results(&method.params));

    document(out, entry, method);
    let open = format!("pub fn {name}{generics}(");
    if callbacks.is_empty() {
        out.list(&open, &formals, &format!(") -> {returned}> {{"));
    } else {
        out.list(
            &open,
            &formals,
            &format!(
                ") -> {returned}, ::std::convert::Infallible, ({},)>",
                closures.join(", ")
            ),
        );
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
            out.line(format!(
                "    {closure}: FnMut({}){result},",
                taken.join(", ")
            ));
        }
        out.line("{");
    }

    let packed: Vec<_> = method
        .params
        .iter()
        .zip(&names)
        .map(|(param, name)| match types::is_letter(param) {
            true => format!("rt::letter::<{}>({name})", types::element(param)),
            false => types::argument(param, name),
        })
        .collect();
    out.list(&format!("let {args} = vec!["), &packed, "];");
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
        out.line(format!(
            "rt::with_callbacks({call}, ({},), |callbacks, param, values| {{",
            given.join(", ")
        ));
        for (k, (at, params)) in callbacks.iter().enumerate() {
            out.line(format!("if param == {at} {{"));
            answer(out, k, params);
            out.line("}");
        }
        out.line("Ok(())\n})");
    }
    out.line("}");
}

fn document(out: &mut Code, entry: &Entry, method: &Method) {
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
fn answer(out: &mut Code, k: usize, params: &[Param]) {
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
    out.list(&format!("{binding}(callbacks.{k})("), &args, ");");
    for at in stored {
        let is_by_columns = params[at].order == Order::ColumnMajor && types::rank(&params[at]) > 1;
        let put = if is_by_columns { "put_columns" } else { "put" };
        out.line(format!("rt::{put}(p{at}, r{at});"));
    }
}
