//! From the text of `ninf.toml` to its sites, or to a list of all its mistakes.
//!
//! Messages give a line's number but never the line, which may hold a secret.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::file::File;
use super::keys::{INVOKE_SERVER, KEYS, URL};
use super::url::Url;
use super::value::{Problems, Value};
use super::{Settings, error, list, suggestion};
use crate::Result;

const MAX_SHOWN: usize = 50;

/// Every site in the file. Only the files that `wanted` names must exist.
pub(super) fn sites(file: &File, wanted: &str) -> Result<Vec<Settings>> {
    let (root, syntax) = DeTable::parse_recoverable(&file.text);
    let problems = Problems::default();
    let raw = Spanned::new(root.span(), DeValue::Table(root.into_inner()));
    let root = Value {
        file,
        problems: &problems,
        key: "",
        raw: &raw,
        in_use: false,
    };
    let mut sites = Vec::new();
    // What the parser recovers after a syntax error is a guess, and would give false reports.
    if syntax.is_empty() {
        for section in root.table().unwrap_or_default() {
            sites.extend(read_section(section, wanted).unwrap_or_default());
        }
    }
    let mut problems = problems.take();
    problems.extend(syntax.iter().map(|mistake| syntax_problem(file, mistake)));
    if problems.is_empty() {
        return Ok(sites);
    }
    problems.sort_by_key(|(offset, _)| *offset);
    problems.dedup_by_key(|(offset, _)| *offset);
    let show = |(offset, why): &(usize, String)| format!("{}: {why}", file.place(*offset));
    let mut lines: Vec<_> = problems.iter().take(MAX_SHOWN).map(show).collect();
    if problems.len() > MAX_SHOWN {
        lines.push(format!("and {} more", problems.len() - MAX_SHOWN));
    }
    Err(error(lines.join("\n")))
}

fn syntax_problem(file: &File, mistake: &toml::de::Error) -> (usize, String) {
    let offset = mistake.span().map_or(0, |span| span.start);
    let rest = file.text.get(offset..).unwrap_or_default();
    let line = file
        .text
        .get(..offset)
        .and_then(|before| before.rsplit('\n').next());
    // What a word processor or a web page puts in place of plain characters.
    let hint = match rest.chars().next() {
        Some('“' | '”' | '‘' | '’') => "; replace the curly quotes with straight ones",
        Some('\u{A0}') => "; replace the no-break space with a plain one",
        _ if line.is_some_and(|line| line.starts_with("```")) => "; remove this Markdown fence",
        _ => "",
    };
    (offset, format!("{}{hint}", mistake.message()))
}

fn read_section(section: Value<'_>, wanted: &str) -> Option<Vec<Settings>> {
    if section.key != "sites" {
        return section.refuse(format_args!(
            "unknown here, since every key belongs under a heading `[sites.NAME]`{}",
            suggestion(section.key, ["sites"])
        ));
    }
    let site = |mut table: Value<'_>| {
        table.in_use = table.key == wanted;
        read_site(table)
    };
    if !section.raw.get_ref().is_table() {
        return section.refuse("write each site under a heading `[sites.NAME]`");
    }
    Some(section.table()?.into_iter().filter_map(site).collect())
}

fn read_site(table: Value<'_>) -> Option<Settings> {
    if !table.raw.get_ref().is_table() {
        return table.refuse("write each site under a heading `[sites.NAME]`, with a `url`");
    }
    let entries = table.table()?;
    let get = |key: &str| entries.iter().copied().find(|entry| entry.key == key);
    let server = get(INVOKE_SERVER);
    let url = match get(URL) {
        Some(value) => read_url(table.key, value, server.is_some()),
        None if table.key == "local" => table.check(Url::parse("local", false)),
        None => table.refuse(
            r#"this site needs a line such as `url = "ssh://host"`; a name with dots goes in quotes"#,
        ),
    };
    // With a bad URL the other values are still checked, as those of an ssh site.
    let kind_is_known = url.is_some();
    let url = url.or_else(|| Url::parse("ssh://host", false).ok())?;
    let mut site = Settings::new(table.key, url);
    site.invoke_server = server.map(|value| value.command().unwrap_or_default());

    for &entry in &entries {
        match KEYS.iter().find(|(key, ..)| *key == entry.key) {
            Some((_, scope, _)) if kind_is_known && !(scope.includes)(&site) => {
                entry.refuse(format_args!(
                    "it is only for {}, and would have no effect on `{}`; remove it",
                    scope.description, site.name
                ))
            }
            Some((_, _, read)) => read(&mut site, entry),
            None if [URL, INVOKE_SERVER].contains(&entry.key) => continue,
            None => entry.refuse(unknown_key(entry.key)),
        };
    }
    if let (Some(_), Some(builds)) = (get("executable"), get("builds").or(get("build"))) {
        return builds
            .refuse("with `executable` no build is copied or made; remove one of the two");
    }
    Some(site)
}

fn read_url(name: &str, value: Value<'_>, any_scheme: bool) -> Option<Url> {
    let url = value.check(Url::parse(value.text()?, any_scheme))?;
    if name == "local" && !url.is_local() {
        return value.refuse("the site `local` is always this machine; give this one another name");
    }
    Some(url)
}

fn unknown_key(key: &str) -> String {
    let keys = || {
        let others = KEYS.iter().map(|(key, ..)| *key);
        [URL, INVOKE_SERVER].into_iter().chain(others)
    };
    match key {
        "host" | "hostname" | "port" | "user" | "username" => {
            return "unknown key; put it in the URL, `ssh://user@host:port`".to_owned();
        }
        "identity_file" => {
            return r#"unknown key; write `ssh_options = ["-i", "FILE"]`"#.to_owned();
        }
        _ => {}
    }
    match suggestion(key, keys()) {
        hint if hint.is_empty() => format!("unknown key; the keys are {}", list(keys())),
        hint => format!("unknown key{hint}"),
    }
}
