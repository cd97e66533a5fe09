//! The server's description, in OpenAPI 3.1.

use ninf_runtime::dynamic::{is_implied_size, takes_value};
use ninf_runtime::model::{Method, Number, Param, Role, Shape, Type};
use serde_json::{Map, Value as Json, json};

use super::Server;
use super::catalog::{self, Runner, Served};
use crate::http::reply::{JSON, WITH_NPY};

pub fn describe(server: &Server) -> Json {
    let mut paths = Map::new();
    for served in &server.catalog.entries {
        paths.extend(match &served.runner {
            Runner::Function(it) => of_function(&served.name, it.routine.method()),
            Runner::Class(_) => of_class(served),
        });
    }
    let any = json!({"type": "object"});
    let listed = object([
        ("id", json!({"type": "integer"})),
        ("ended", json!({"type": "boolean"})),
    ]);
    let mut poll = operation("A submitted call's results", None, ("200", &any));
    poll["responses"]["202"] = response("It has not ended", &id());
    let delete = |summary| operation(summary, None, ("200", &any));
    let list = operation("The submitted calls", None, ("200", &list(&listed)));
    let wait = operation("Waits for a submitted call's results", None, ("200", &any));
    let general = [
        ("/calls", json!({"get": list})),
        (
            "/calls/{id}",
            json!({"get": poll, "delete": delete("Cancels a call, and forgets it")}),
        ),
        ("/calls/{id}/wait", json!({"get": wait})),
        (
            "/objects/{id}",
            json!({"delete": delete("Closes an object")}),
        ),
    ];
    paths.extend(general.map(|(path, item)| (path.to_owned(), item)));
    for (_, item) in paths.iter_mut().filter(|it| it.0.contains("{id}")) {
        item["parameters"] =
            json!([{"name": "id", "in": "path", "required": true, "schema": {"type": "integer"}}]);
    }
    let text = || json!({"type": "string"});
    let error = object([("error", object([("type", text()), ("message", text())]))]);
    json!({
        "openapi": "3.1.0",
        "info": {"title": "ninf serve", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": server.base}],
        "paths": paths,
        "components": {"schemas": {"Error": error}},
    })
}

fn of_function(name: &str, method: &Method) -> Vec<(String, Json)> {
    let mut paths = of_method("", name, method);
    let row = json!({"oneOf": [object([("results", results(method))]), error()]});
    let (rows, summary) = (
        list(&arguments(method)),
        format!("Calls {name} for each row"),
    );
    let sweep = operation(&summary, Some(&rows), ("200", &list(&row)));
    paths.push((format!("/sweep/{name}"), json!({"post": sweep})));
    paths
}

fn of_class(Served { name, entry, .. }: &Served) -> Vec<(String, Json)> {
    let new = |path: &str, method: &Method| {
        let made = operation(
            &format!("Makes a {name}"),
            Some(&arguments(method)),
            ("201", &id()),
        );
        (format!("/new/{path}"), json!({"post": made}))
    };
    let mut paths = Vec::new();
    for method in entry.methods.iter().filter(|it| catalog::check(it).is_ok()) {
        match method.role {
            Role::Constructor => paths.push(new(&format!("{name}.{}", method.name), method)),
            _ => paths.extend(of_method(
                "/objects/{id}",
                &format!("{name}.{}", method.name),
                method,
            )),
        }
    }
    if entry.methods.iter().all(|it| it.role != Role::Constructor) {
        paths.push(new(name, &Method::new("new", Vec::new())));
    }
    paths
}

fn of_method(before: &str, name: &str, method: &Method) -> Vec<(String, Json)> {
    let (arguments, signature) = (
        arguments(method),
        format!("{name}{}", method.params_to_idl()),
    );
    let mut call = operation(&signature, Some(&arguments), ("200", &results(method)));
    call["description"] = method.description.as_str().into();
    let submit = operation(&format!("Submits {name}"), Some(&arguments), ("202", &id()));
    vec![
        (format!("{before}/call/{name}"), json!({"post": call})),
        (format!("{before}/submit/{name}"), json!({"post": submit})),
    ]
}

fn operation(summary: &str, body: Option<&Json>, (status, schema): (&str, &Json)) -> Json {
    let responses =
        json!({status: response("Success", schema), "default": response("An error", &error())});
    let mut operation = json!({"summary": summary, "responses": responses});
    if let Some(schema) = body {
        let description = format!("As {WITH_NPY}, this is one line, and .npy files follow it.");
        operation["requestBody"] = json!({"required": true, "description": description, "content": {JSON: {"schema": schema}}});
    }
    operation
}

fn response(description: &str, schema: &Json) -> Json {
    json!({"description": description, "content": {JSON: {"schema": schema}}})
}

fn arguments(method: &Method) -> Json {
    let given = || {
        method
            .params
            .iter()
            .enumerate()
            .filter(|it| takes_value(it.1))
    };
    let mut all = object(given().map(|(_, it)| (&*it.name, schema(method, it))));
    let needed = given().filter(|(at, it)| !it.is_optional && !is_implied_size(method, *at));
    all["required"] = needed.map(|it| &*it.1.name).collect();
    all
}

fn results(method: &Method) -> Json {
    let returned = method.params.iter().filter(|it| it.mode.is_returned());
    object(returned.map(|it| (&*it.name, schema(method, it))))
}

fn schema(method: &Method, param: &Param) -> Json {
    let one = match param.ty {
        _ if param.is_character && param.takes_letter() => {
            json!({"type": "string", "minLength": 1, "maxLength": 1})
        }
        Type::Number(number) => of_number(number),
        Type::String => json!({"type": ["string", "null"]}),
        _ => json!({}),
    };
    let nested = |rank| (0..rank).fold(one.clone(), |inner, _| list(&inner));
    let mut all = match &param.shape {
        _ if param.is_single() => one.clone(),
        Shape::Array(dims) => nested(dims.len()),
        Shape::Dynamic(Some(rank)) => nested(*rank),
        _ => json!({}),
    };
    if param.is_optional {
        all = json!({"anyOf": [all, {"type": "null"}]});
    }
    all["description"] = param.to_idl(&method.params).into();
    all
}

fn of_number(number: Number) -> Json {
    let real = json!({"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]});
    let between =
        |least: i64, most: u64| json!({"type": "integer", "minimum": least, "maximum": most});
    let unused = 64usize.saturating_sub(8 * number.size());
    match number {
        Number::Bool => json!({"type": "boolean"}),
        Number::F32 | Number::F64 => real,
        Number::C32 | Number::C64 => {
            json!({"type": "array", "items": real, "minItems": 2, "maxItems": 2})
        }
        Number::U8 | Number::U16 | Number::U32 | Number::U64 => between(0, u64::MAX >> unused),
        Number::I8 | Number::I16 | Number::I32 | Number::I64 => {
            between(i64::MIN >> unused, u64::MAX >> (unused + 1))
        }
        _ => json!({"type": ["integer", "string"]}),
    }
}

fn object<'n>(fields: impl IntoIterator<Item = (&'n str, Json)>) -> Json {
    let fields = Map::from_iter(fields.into_iter().map(|(name, it)| (name.to_owned(), it)));
    let names = Vec::from_iter(fields.keys());
    json!({"type": "object", "properties": fields, "required": names, "additionalProperties": false})
}

fn list(item: &Json) -> Json {
    json!({"type": "array", "items": item})
}

fn id() -> Json {
    object([("id", json!({"type": "integer"}))])
}

fn error() -> Json {
    json!({"$ref": "#/components/schemas/Error"})
}
