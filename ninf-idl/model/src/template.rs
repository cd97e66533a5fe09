//! Text with `{name}` in it: a program's argument, or one of its input files.

/// A longer text between braces is no name.
const LONGEST_NAME: usize = 200;
const SHELLS: [&str; 8] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "csh", "tcsh"];

/// Text in which `{name}` stands for a value, and `{{name}}` for the text `{name}`. All other
/// braces are text, so that JSON, awk and `{2*r}` need no change.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Template {
    text: Vec<u8>,
    /// Where in the text each value goes, with that value's number.
    gaps: Vec<(usize, usize)>,
}

/// Why a text is no [`Template`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TemplateError {
    /// No value has this name.
    #[error("nothing is called `{name}`; if `{{{name}}}` is meant as text, write `{{{{{name}}}}}`")]
    Unknown {
        /// The name.
        name: String,
        /// Its line, from 1.
        line: usize,
    },
    /// A value has this name, but it is written as a shell's variable is.
    #[error(
        "`${{{name}}}` may be a shell's variable; write `{{{name}}}` for the value, or \
         `${{{{{name}}}}}` for the variable"
    )]
    Variable {
        /// The name.
        name: String,
        /// Its line, from 1.
        line: usize,
    },
    /// A value's name has a format after it, as in Python.
    #[error("`{{{name}}}` has a format, but values are filled in as they are; leave it out")]
    Format {
        /// The name and the format.
        name: String,
        /// Its line, from 1.
        line: usize,
    },
}

impl TemplateError {
    /// The line of the mistake, from 1.
    pub fn line(&self) -> usize {
        match self {
            Self::Unknown { line, .. }
            | Self::Variable { line, .. }
            | Self::Format { line, .. } => *line,
        }
    }
}

/// A text between braces, with as many of them as it has on both sides.
struct Braced<'a> {
    name: &'a str,
    start: usize,
    pairs: usize,
}

fn braced(text: &[u8]) -> impl Iterator<Item = Braced<'_>> {
    let is_last_opening = |&at: &usize| text[at] == b'{' && text.get(at + 1) != Some(&b'{');
    (0..text.len()).filter(is_last_opening).filter_map(|at| {
        let mut inside = text[at + 1..].iter().take(LONGEST_NAME + 1);
        let end = at + 1 + inside.position(|byte| b"{}\n".contains(byte))?;
        let before = text[..=at].iter().rev().take_while(|it| **it == b'{');
        let after = text[end..].iter().take_while(|it| **it == b'}');
        let pairs = before.zip(after).count();
        let name = str::from_utf8(&text[at + 1..end]).ok()?;
        (pairs > 0 && !name.is_empty()).then_some(Braced {
            name,
            start: at + 1 - pairs,
            pairs,
        })
    })
}

fn is_identifier(name: &str) -> bool {
    let is_part = |letter: char| letter.is_alphanumeric() || letter == '_';
    name.chars().all(is_part) && !name.starts_with(char::is_numeric)
}

/// The name in a text such as `x:.3f`.
fn before_format(text: &str) -> Option<&str> {
    let (name, format) = text.rsplit_once(':')?;
    let digits = format.strip_suffix(['d', 'e', 'f', 'g', 's', 'E', 'G'])?;
    (digits
        .chars()
        .all(|it| it.is_ascii_digit() || ".+<>".contains(it)))
    .then_some(name)
}

impl Template {
    /// Reads `text`. `find` gives the number of the value that has a name. Without one, it is an
    /// error if the name is a word, and otherwise the braces are text.
    pub fn parse(
        text: &[u8],
        mut find: impl FnMut(&str) -> Option<usize>,
    ) -> Result<Self, TemplateError> {
        let (mut this, mut done) = (Self::default(), 0);
        for Braced { name, start, pairs } in braced(text) {
            let is_value = pairs % 2 == 1;
            let value = (is_value || !is_identifier(name)).then(|| find(name));
            let line = || 1 + text[..start].iter().filter(|it| **it == b'\n').count();
            if value == Some(None) && !is_identifier(name) {
                if is_value && before_format(name).and_then(&mut find).is_some() {
                    let (name, line) = (name.to_owned(), line());
                    return Err(TemplateError::Format { name, line });
                }
                continue;
            }
            this.text.extend(&text[done..start]);
            this.text.extend(b"{".repeat(pairs / 2));
            match value.flatten() {
                _ if !is_value => this.text.extend(name.bytes()),
                Some(_) if text[..start].ends_with(b"$") && pairs == 1 => {
                    let (name, line) = (name.to_owned(), line());
                    return Err(TemplateError::Variable { name, line });
                }
                Some(value) => this.gaps.push((this.text.len(), value)),
                None => {
                    let (name, line) = (name.to_owned(), line());
                    return Err(TemplateError::Unknown { name, line });
                }
            }
            this.text.extend(b"}".repeat(pairs / 2));
            done = start + name.len() + 2 * pairs;
        }
        this.text.extend(&text[done..]);
        Ok(this)
    }

    /// All that may be a value's name in `text`.
    pub fn names(text: &[u8]) -> impl Iterator<Item = &str> {
        braced(text).map(|it| it.name)
    }

    /// The number of each value that it takes.
    pub fn values(&self) -> impl Iterator<Item = usize> {
        self.gaps.iter().map(|gap| gap.1)
    }

    /// The number of its value, if it is that and nothing else.
    pub fn only_value(&self) -> Option<usize> {
        match self.gaps[..] {
            [(_, value)] if self.text.is_empty() => Some(value),
            _ => None,
        }
    }

    /// The text with its values, which are not searched for names.
    pub fn fill<T: AsRef<[u8]>>(&self, mut value: impl FnMut(usize) -> T) -> Vec<u8> {
        let (mut filled, mut done) = (Vec::with_capacity(self.text.len()), 0);
        for &(at, number) in &self.gaps {
            filled.extend(&self.text[done..at]);
            filled.extend(value(number).as_ref());
            done = at;
        }
        filled.extend(&self.text[done..]);
        filled
    }

    /// The position of the word that a shell would read as code, as in `sh -c WORD`.
    pub fn shell_script(words: &[Self]) -> Option<usize> {
        let is_shell = |word: &Self| {
            let name = word.text.rsplit(|it| *it == b'/').next();
            SHELLS.iter().any(|it| Some(it.as_bytes()) == name)
        };
        let takes_script = |word: &Self| match &word.text[..] {
            [b'-', letters @ ..] => {
                letters.contains(&b'c') && letters.iter().all(u8::is_ascii_alphabetic)
            }
            _ => false,
        };
        let shell = words.iter().position(is_shell)?;
        let option = shell + words[shell..].iter().position(takes_script)?;
        (option..words.len()).find(|&at| !words[at].text.starts_with(b"-"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Template, TemplateError> {
        let find = |name: &str| ["x", "load (kN)"].iter().position(|it| *it == name);
        Template::parse(text.as_bytes(), find)
    }

    #[test]
    fn only_names_between_braces_change() {
        for (text, filled) in [
            ("a{x}b{x}", "a{y}b{y}"),
            ("{load (kN)}", "7"),
            (
                "{{x}} {{other}} ${{x}} {{load (kN)}}",
                "{x} {other} ${x} {load (kN)}",
            ),
            ("{{{load (kN)}}}", "{7}"),
            (r#"{"a":{"b":{load (kN)}}}"#, r#"{"a":{"b":7}}"#),
            (
                "{2*x} {} {1} {{a b}} {x\n} }{",
                "{2*x} {} {1} {{a b}} {x\n} }{",
            ),
        ] {
            let made = parse(text).unwrap().fill(|at| ["{y}", "7"][at]);
            assert_eq!(String::from_utf8(made).unwrap(), filled);
        }
    }

    #[test]
    fn an_unknown_name_or_a_shells_variable_is_refused_with_its_line() {
        let unknown = parse("{x}\n{gian}").unwrap_err();
        assert!(unknown.to_string().ends_with("write `{{gian}}`") && unknown.line() == 2);
        assert!(matches!(parse("${x}"), Err(TemplateError::Variable { .. })));
        assert!(matches!(
            parse("{x:.3f}"),
            Err(TemplateError::Format { .. })
        ));
    }

    #[test]
    fn a_shells_script_is_found() {
        let script = |line: &str| {
            Template::shell_script(&Vec::from_iter(
                line.split(' ').map(|it| parse(it).unwrap()),
            ))
        };
        assert_eq!(script("env /bin/bash -o pipefail -ec -- {x} {x}"), Some(6));
        assert_eq!(script("cc -c {x}"), None);
        assert_eq!(script("sh job.sh {x}"), None);
    }
}
