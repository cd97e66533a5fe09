//! Text for a page: escaping, and numbers with their units.

use std::borrow::Cow;

/// Safe as an element's content and in a quoted attribute.
pub fn escape(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => out += "&amp;",
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '"' => out += "&quot;",
            '\'' => out += "&#39;",
            c if c.is_control() && !c.is_ascii_whitespace() => out.push('\u{fffd}'),
            c => out.push(c),
        }
    }
    out
}

/// Safe on one line of a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// At most `most` characters, with an ellipsis for the rest.
pub fn clip(text: &str, most: usize) -> Cow<'_, str> {
    match text.len() > most && text.chars().nth(most).is_some() {
        true => text.chars().take(most - 1).chain(['…']).collect(),
        false => text.into(),
    }
}

pub fn count(number: u64) -> String {
    let mut text = number.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

pub fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// The unit that suits this many microseconds, and its length in them.
pub fn time_unit(micros: f64) -> (&'static str, f64) {
    match micros {
        7.2e9.. => ("h", 3.6e9),
        3e8.. => ("min", 6e7),
        1e6.. => ("s", 1e6),
        1e3.. => ("ms", 1e3),
        _ => ("µs", 1.0),
    }
}

pub fn time(micros: f64) -> String {
    let (unit, length) = time_unit(micros);
    measure(micros / length, unit)
}

pub fn bytes(bytes: f64) -> String {
    let units = ["B", "kB", "MB", "GB", "TB", "PB"];
    let power = ((bytes.log10() / 3.0) as usize).min(units.len() - 1);
    match power {
        0 if bytes > 0.0 => format!("{bytes:.0} B"),
        _ => measure(bytes / 1e3_f64.powi(power as i32), units[power]),
    }
}

pub fn percent(part: f64, whole: f64) -> String {
    match 100.0 * part / whole {
        share if share >= 0.05 => format!("{share:.1}%"),
        share if share > 0.0 => "&lt;0.1%".into(),
        _ => "–".into(),
    }
}

/// Three significant digits.
fn measure(value: f64, unit: &str) -> String {
    match value {
        99.95.. => format!("{value:.0} {unit}"),
        9.995.. => format!("{value:.1} {unit}"),
        0.005.. => format!("{value:.2} {unit}"),
        _ => "–".into(),
    }
}
