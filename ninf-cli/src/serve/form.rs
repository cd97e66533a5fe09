//! The part of the live page in which a function is tried.

use ninf_runtime::dynamic::{is_implied_size, takes_value};
use ninf_runtime::model::{Method, Number, Param, Shape, Type};

use super::catalog::{Catalog, Runner};
use crate::drawing::text::escape;
use crate::http::reply::Failure;

/// The form, whose fields the page fetches for the function that is chosen.
pub fn chooser(catalog: &Catalog, base: &str) -> String {
    let functions = (catalog.entries.iter()).filter(|it| matches!(it.runner, Runner::Function(_)));
    let option = |name: String| format!("<option value=\"{name}\">{name}</option>");
    let options = String::from_iter(functions.map(|it| option(escape(&it.name))));
    let link = |file| format!("<a href=\"{base}/{file}\">{file}</a>");
    let [octave, r, java, openapi] = ["Ninf.m", "ninf.R", "Ninf.java", "openapi.json"].map(link);
    let links = format!(
        "<p class=\"aside\">For programs: {octave} (Octave and MATLAB), {r}, {java} and {openapi}.</p>"
    );
    if options.is_empty() {
        return links;
    }
    format!(
        "{links}<details><summary>Try a routine</summary><form id=\"try\" autocomplete=\"off\">\
         <label>Routine <select id=\"routine\">{options}</select></label><div id=\"fields\"></div>\
         <p><button>Call</button> <button type=\"button\" id=\"cancel\" disabled>Cancel</button></p>\
         <output id=\"result\"></output></form></details>"
    )
}

/// A field for each parameter that takes a value.
pub fn fields(catalog: &Catalog, name: &str) -> Result<String, Failure> {
    let served = catalog.find(name)?;
    let method = catalog.function(name)?.routine.method();
    let texts = [&served.entry.description, &method.description];
    let text = texts.into_iter().find(|it| !it.is_empty());
    let mut html = text.map_or_else(String::new, |it| format!("<p>{}</p>", escape(it)));
    for (at, param) in method.params.iter().enumerate() {
        if takes_value(param) {
            html += &field(method, at, param);
        }
    }
    let results = method.params.iter().filter(|it| it.mode.is_returned());
    let results = Vec::from_iter(results.map(|it| escape(&it.name))).join(", ");
    let results = if results.is_empty() {
        "nothing"
    } else {
        &results
    };
    Ok(html + &format!("<p class=\"aside\">It gives {results}.</p>"))
}

fn field(method: &Method, at: usize, param: &Param) -> String {
    let rank = match &param.shape {
        _ if param.is_single() => 0,
        Shape::Array(dims) => dims.len(),
        Shape::Dynamic(rank) => rank.unwrap_or(1),
        _ => 0,
    };
    let is_text = rank == 0 && (param.is_character || param.ty == Type::String);
    let hint = match (&param.ty, rank) {
        _ if is_implied_size(method, at) => "follows from the arrays",
        _ if param.is_optional => "may be left out",
        (Type::Serde, _) => "JSON",
        (Type::String, 0) => "text",
        (Type::String, _) => r#"such as ["a", "b"]"#,
        (Type::Number(Number::Bool), 0) => "true or false",
        (Type::Number(Number::C32 | Number::C64), 0) => "such as [1, -2], for 1 − 2i",
        (_, 0) if param.is_character => "one character",
        _ if param.takes_letter() => "a letter or a number",
        (_, 0) => "a number",
        (_, 1) => "such as [1, 2, 3]",
        _ => "row by row, such as [[1, 2], [3, 4]]",
    };
    let [name, declared, hint] = [&param.name, &param.to_idl(&method.params), hint].map(escape);
    // The script sends a text as it is typed, and an empty one unless the parameter is optional.
    let kind = match (is_text, param.is_optional) {
        (false, _) => "json",
        (true, false) => "text",
        (true, true) => "optional-text",
    };
    format!(
        "<label><span>{name} <span class=\"aside\">{declared}</span></span><input data-name=\"{name}\" \
         data-kind=\"{kind}\" placeholder=\"{hint}\" spellcheck=\"false\" autocapitalize=\"off\"></label>"
    )
}
