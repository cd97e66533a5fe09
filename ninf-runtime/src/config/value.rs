//! Reading one TOML value as the type that its key wants.
//!
//! A reader that gives nothing has recorded why, so that one run shows every mistake.

use std::cell::RefCell;
use std::ffi::OsString;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use toml::Spanned;
use toml::de::DeValue;

use super::file::File;
use super::url::is_word;
use super::{list, resources, suggestion};

/// Deadlines are sums of these, which must not overflow.
const MAX_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);
/// Of cores, nodes and the like.
const MAX_COUNT: u32 = 1 << 20;

/// Messages, each with its offset in the file.
pub(super) type Problems = RefCell<Vec<(usize, String)>>;

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub file: &'a File,
    pub problems: &'a Problems,
    /// The key that it stands under.
    pub key: &'a str,
    pub raw: &'a Spanned<DeValue<'a>>,
    /// Whether its site is the one asked for. The files of the others need not exist.
    pub in_use: bool,
}

impl<'a> Value<'a> {
    pub fn refuse<T>(self, why: impl std::fmt::Display) -> Option<T> {
        let message = format!("`{}`: {why}", self.key.escape_debug());
        let offset = self.raw.span().start;
        self.problems.borrow_mut().push((offset, message));
        None
    }

    pub fn check<T>(self, result: Result<T, String>) -> Option<T> {
        result.map_or_else(|why| self.refuse(why), Some)
    }

    fn expected<T>(self, what: &str) -> Option<T> {
        let found = self.raw.get_ref().type_str();
        self.refuse(format_args!(
            "expected {what}, but the value's type is {found}"
        ))
    }

    /// A string, which may be empty.
    pub fn any_text(self) -> Option<&'a str> {
        match self.raw.get_ref().as_str() {
            None => self.expected("a string in quotes"),
            Some(text) if text.contains('\0') => self.refuse("a value cannot hold a NUL"),
            Some(text) if text.contains('\u{FFFD}') => {
                self.refuse("the value is not UTF-8; save the file as UTF-8")
            }
            text => text,
        }
    }

    pub fn text(self) -> Option<&'a str> {
        match self.any_text()? {
            "" => self.refuse("the string is empty; fill it in or remove it"),
            text => Some(text),
        }
    }

    pub fn line(self) -> Option<String> {
        self.check(resources::one_line(self.text()?))
    }

    pub fn count(self, least: u32) -> Option<u32> {
        let Some(number) = self.raw.get_ref().as_integer() else {
            return self.expected("a whole number, without quotes");
        };
        let number = u32::from_str_radix(number.as_str(), number.radix()).ok();
        let number = number.filter(|number| (least..=MAX_COUNT).contains(number));
        number.or_else(|| self.refuse(format_args!("it must be from {least} to {MAX_COUNT}")))
    }

    pub fn size(self) -> Option<u64> {
        let form = r#"a size with its unit, such as "4G" or "512MiB""#;
        let Some(text) = self.raw.get_ref().as_str() else {
            return self.expected(form);
        };
        resources::parse_size(text).or_else(|| self.refuse(format_args!("{text:?} is not {form}")))
    }

    pub fn flag(self) -> Option<bool> {
        let flag = self.raw.get_ref().as_bool();
        flag.or_else(|| self.expected("true or false, without quotes"))
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text()?;
        let names = || choices.iter().map(|(name, _)| *name);
        match choices.iter().find(|(name, _)| *name == text) {
            Some((_, choice)) => Some(*choice),
            None => self.refuse(format_args!(
                "expected one of {}{}",
                list(names()),
                suggestion(text, names())
            )),
        }
    }

    pub fn duration(self) -> Option<Duration> {
        let form = r#"a duration with its unit, such as "90s" or "2h""#;
        let Some(text) = self.raw.get_ref().as_str() else {
            return self.expected(form);
        };
        match humantime::parse_duration(text) {
            Ok(time) if !time.is_zero() && time <= MAX_DURATION => Some(time),
            Ok(_) => self.refuse("a duration must be above zero and at most a year"),
            Err(_) => self.refuse(format_args!("{text:?} is not {form}")),
        }
    }

    /// The items of a list that `read` accepts.
    pub fn list<T>(self, read: impl Fn(Self) -> Option<T>) -> Option<Vec<T>> {
        let Some(items) = self.raw.get_ref().as_array() else {
            return self.expected(r#"a list, such as ["a", "b"]"#);
        };
        let items = items.iter().map(|raw| Self { raw, ..self });
        Some(items.filter_map(read).collect())
    }

    /// The entries of a table, in the file's order.
    pub fn table(self) -> Option<Vec<Self>> {
        let Some(table) = self.raw.get_ref().as_table() else {
            return self.expected(r#"a table, such as { name = "value" }"#);
        };
        let entry = |(key, raw): (&'a Spanned<toml::de::DeString<'a>>, _)| Self {
            key: key.get_ref(),
            raw,
            ..self
        };
        let mut entries: Vec<_> = table.iter().map(entry).collect();
        entries.sort_by_key(|entry| entry.raw.span().start);
        Some(entries)
    }

    pub fn local_path(self) -> Option<PathBuf> {
        self.check(self.file.resolve(self.text()?))
    }

    pub fn local_file(self) -> Option<PathBuf> {
        let path = self.local_path()?;
        if !self.in_use {
            return Some(path);
        }
        match path.metadata() {
            Ok(found) if found.is_file() => Some(path),
            Ok(_) => self.refuse(format_args!("{path:?} is not a file")),
            Err(why) => self.refuse(format_args!("{path:?}: {why}")),
        }
    }

    pub fn local_file_or_folder(self) -> Option<PathBuf> {
        let path = self.local_path()?;
        match path.is_dir() {
            true => Some(path),
            false => self.local_file(),
        }
    }

    /// A path on the site, which is this machine if `is_local`.
    pub fn site_path(self, is_local: bool) -> Option<PathBuf> {
        if is_local {
            self.local_path()
        } else {
            self.text().map(PathBuf::from)
        }
    }

    /// A program on this machine: a bare name is left for `$PATH`.
    pub fn program(self) -> Option<OsString> {
        self.word(self.text()?, true)
    }

    /// A program and its arguments, as a list or as a string with the shell's quoting.
    pub fn command(self) -> Option<Vec<OsString>> {
        let words = match self.raw.get_ref().is_str() {
            true => shlex::split(self.any_text()?).or_else(|| self.refuse("a quote is not closed")),
            false => self.list(|item| item.any_text().map(str::to_owned)),
        }?;
        if words.first().is_none_or(String::is_empty) {
            return self.refuse("name a program");
        }
        let words = words.iter().enumerate();
        words.map(|(at, word)| self.word(word, at == 0)).collect()
    }

    pub fn argument(self) -> Option<OsString> {
        self.word(self.any_text()?, false)
    }

    /// A word of a command line, resolved if it can only be a path.
    fn word(self, word: &str, is_program: bool) -> Option<OsString> {
        let marked = ["./", "../", "~/"].iter().any(|s| word.starts_with(s));
        if marked || (is_program && word.contains('/')) {
            self.check(self.file.resolve(word)).map(Into::into)
        } else {
            Some(word.into())
        }
    }

    pub fn address(self) -> Option<String> {
        let text = self.text()?;
        match text.parse::<IpAddr>() {
            Ok(address) if address.is_unspecified() => {
                self.refuse("workers cannot dial that; remove the key to offer every address")
            }
            Err(_) if !is_word(text, "._-") => self.refuse(format_args!(
                "{text:?} is not a host name or IP address; a port goes in `ports`"
            )),
            _ => Some(text.to_owned()),
        }
    }

    /// The digits of an integer, or else a string.
    pub fn text_or_integer(self) -> Option<String> {
        match self.raw.get_ref() {
            DeValue::Integer(number) => Some(number.to_string()),
            _ => self.any_text().map(str::to_owned),
        }
    }

    pub fn ports(self) -> Option<RangeInclusive<u16>> {
        if !matches!(self.raw.get_ref(), DeValue::Integer(_) | DeValue::String(_)) {
            return self.expected(r#"a port or a range such as "20000-20099""#);
        }
        let text = self.text_or_integer()?;
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        let range = self.check(port(first.trim()))?..=self.check(port(last.trim()))?;
        if range.is_empty() {
            return self.refuse("put the lower port first");
        }
        Some(range)
    }
}

pub(super) fn port(text: &str) -> Result<u16, String> {
    let port = text.parse().ok().filter(|port| *port != 0);
    port.ok_or_else(|| format!("{text:?} is not a port from 1 to 65535"))
}
