//! The parts of a page that `ninf report` and the live page share.
//!
//! The functions here take HTML, so a caller must [`escape`](text::escape) any text of the user's.

pub mod chart;
pub mod graph;
pub mod text;

use self::text::count;

/// A whole page. `head` has further elements for its head.
pub fn document(title: &str, head: &str, body: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">{head}\
         <meta name=\"viewport\" content=\"width=device-width\">\
         <title>{title}</title>\n<style>{}</style></head><body>\n{body}</body></html>\n",
        include_str!("style.css")
    )
}

/// A figure that counts something, as in "2 workers lost".
pub fn counted_figure(number: u64, noun: &str, rest: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("<b>{}</b> {noun}{plural}{rest}", count(number))
}

/// A row of headline figures, each with its number in `<b>`.
pub fn figures(all: impl IntoIterator<Item = String>) -> String {
    let all = String::from_iter(all.into_iter().map(|it| format!("<div>{it}</div>")));
    format!("<div class=\"figures\">{all}</div>\n")
}

/// A name, behind a square of its class's colour.
pub fn key(class: &str, name: &str) -> String {
    format!("<i class=\"key {class}\"></i>{name}")
}

pub fn legend(keys: impl IntoIterator<Item = String>) -> String {
    let keys = String::from_iter(keys.into_iter().map(|it| format!("<span>{it}</span>")));
    format!("<p class=\"legend\">{keys}</p>\n")
}

/// Each part has its class, its share of the whole bar, and its tooltip.
pub fn bar<C: AsRef<str>>(parts: impl IntoIterator<Item = (C, f64, String)>) -> String {
    let part = |(class, share, tip): (C, f64, String)| {
        let (class, width) = (class.as_ref(), 100.0 * share);
        format!("<i class=\"{class}\" style=\"width:{width:.2}%\" title=\"{tip}\"></i>")
    };
    let parts = String::from_iter(parts.into_iter().map(part));
    format!("<div class=\"bar\">{parts}</div>")
}

/// A table that is too wide for the screen scrolls by itself.
pub fn table<const N: usize>(
    class: &str,
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows = rows.map(|row| format!("<tr><td>{}</td></tr>\n", row.join("</td><td>")));
    let (heads, rows) = (heads.join("</th><th>"), rows.collect::<String>());
    format!(
        "<div class=\"wide\"><table class=\"{class}\"><tr><th>{heads}</th></tr>\n{rows}</table></div>\n"
    )
}
