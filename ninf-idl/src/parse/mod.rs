//! Text to syntax tree, carrying on after each mistake.

pub(crate) mod ast;
#[rustfmt::skip]
#[allow(clippy::all, unused)]
mod grammar;
mod lexer;
mod literal;
mod token;

use std::convert::Infallible;

use lalrpop_util::{ErrorRecovery, ParseError};

use self::ast::Statement;
pub(crate) use self::literal::quoted;
use self::token::Token;
pub(crate) use self::token::{Keyword, WORDS};
use crate::Dialect;
use crate::diagnostics::{Diagnostics, Span, Spanned, closest};

type Recovery = ErrorRecovery<usize, Token, Infallible>;

pub(crate) fn parse(
    text: &[u8],
    dialect: Dialect,
    diagnostics: &mut Diagnostics,
) -> Vec<Spanned<Statement>> {
    let lexed = lexer::lex(text, dialect, diagnostics);
    let tokens = lexed
        .tokens
        .into_iter()
        .map(|token| (token.span.start, token.value, token.span.end));
    let mut recovered = Vec::new();
    let parsed = grammar::FileParser::new().parse(&mut recovered, tokens);
    let mut errors: Vec<_> = recovered
        .into_iter()
        .map(|recovery| recovery.error)
        .collect();
    let at = |span, value| Spanned { value, span };
    let unparsed = || {
        at(
            Span {
                start: text.len(),
                end: text.len(),
            },
            Statement::Error,
        )
    };

    let includes = lexed.includes.into_iter();
    let mut statements: Vec<_> = includes
        .map(|span| at(span, Statement::Globals(span)))
        .collect();
    statements.extend(parsed.unwrap_or_else(|error| {
        errors.push(error);
        vec![unparsed()]
    }));
    statements.extend(lexed.is_cut_short.then(unparsed));

    let mut quiet_until = 0;
    for error in errors {
        let (found, span, expected) = match error {
            ParseError::UnrecognizedToken {
                token: (start, token, end),
                expected,
            } => (Some(token), Span { start, end }, expected),
            ParseError::UnrecognizedEof { location, expected } if !lexed.is_cut_short => (
                None,
                Span {
                    start: location,
                    end: location,
                },
                expected,
            ),
            _ => continue,
        };
        // A second syntax error on one line is nearly always an echo of the first.
        if span.start >= quiet_until {
            // After a stray `;`, the rest of the entry would be reported too.
            let from = match found {
                Some(Token::Mark(';')) => rest_of_entry(text, span.end).unwrap_or(span.start),
                _ => span.start,
            };
            quiet_until = from
                + text[from..]
                    .iter()
                    .take_while(|&&byte| byte != b'\n')
                    .count();
            report(text, found, span, &expected, diagnostics);
        }
    }
    statements
}

fn report(
    text: &[u8],
    found: Option<Token>,
    mut span: Span,
    expected: &[String],
    diagnostics: &mut Diagnostics,
) {
    let expected: Vec<&str> = expected.iter().map(|name| name.trim_matches('"')).collect();
    let what = match &found {
        None => "the end of the file".to_owned(),
        Some(Token::Text(_)) => "a string".to_owned(),
        Some(Token::Integer(_) | Token::Real(_)) => "a number".to_owned(),
        Some(Token::Block(_)) => {
            span.end = span.start + 1;
            "`{`".to_owned()
        }
        Some(_) => format!("`{}`", String::from_utf8_lossy(&text[span.range()])),
    };
    let expects = |name| expected.contains(&name);
    let before = text[..span.start].trim_ascii_end();
    let error = diagnostics.error(
        span,
        format!("expected {}, found {what}", describe(&expected)),
    );
    match &found {
        Some(Token::Name(name)) => {
            let keywords = expected
                .iter()
                .copied()
                .filter(|word| word.starts_with(char::is_uppercase));
            if let Some(keyword) = closest(name, keywords) {
                error.fix(format!("did you mean `{keyword}`?"), span, keyword);
            } else if expects("string") && !expects("block") && !expects("integer") {
                error.fix("put it in double quotes", span, format!("\"{name}\""));
            }
        }
        Some(Token::Text(_)) if expected == ["name"] => {
            error.help("write the name without quotes");
        }
        Some(Token::Text(_)) if expects("Calls") || expects("{") => {
            error.help(
                "one description may come before the options; adjacent strings are not joined",
            );
        }
        Some(_) if &text[span.range()] == b"!" && !expects("integer") => {
            error.fix("comments are written as in C", span, "//");
        }
        Some(Token::Mark(')')) if before.ends_with(b",") => {
            error.fix(
                "remove the last comma",
                Span {
                    start: before.len() - 1,
                    end: before.len(),
                },
                "",
            );
        }
        Some(Token::Mark(',')) if expects("]") => {
            let spaces = text[span.end..].iter().take_while(|&&byte| byte == b' ');
            let end = span.end + spaces.count();
            error.fix(
                "give each dimension its own brackets",
                Span { end, ..span },
                "][",
            );
        }
        Some(Token::Mark(';'))
            if expects("Required") && rest_of_entry(text, span.end).is_some() =>
        {
            error.fix(
                "remove the `;`; none comes before an option or the body",
                span,
                "",
            );
        }
        Some(Token::Mark(';')) if expects("Calls") => {
            error.help("give it a body `{ ... }`, or name a routine: `Calls \"C\" routine(a, b);`");
        }
        _ if expects("name") => {
            let word = before
                .rsplit(|&byte| !crate::c_text::is_name_byte(byte))
                .next();
            let word = String::from_utf8_lossy(word.unwrap_or_default());
            if matches!(found, Some(Token::Keyword(_) | Token::Word(_))) {
                error.help(format!("{what} is a reserved word, and cannot be a name"));
            } else if WORDS.contains(&&*word) {
                error.help(format!(
                    "`{word}` is a reserved word; the parameter's name must follow it"
                ));
            }
        }
        _ => {}
    }
}

/// Where the next token from `at` on is, if it starts an option or a body.
fn rest_of_entry(text: &[u8], at: usize) -> Option<usize> {
    let starts = [
        "{",
        "Calls",
        "Runs",
        "Required",
        "Backend",
        "Shrink",
        "Language",
        "CalcOrder",
        "Check",
        "Isolate",
    ];
    let next = crate::c_text::pieces(text, at).next()?;
    starts
        .map(str::as_bytes)
        .contains(&&text[next.clone()])
        .then_some(next.start)
}

/// The tokens that could come next, as a phrase.
fn describe(expected: &[&str]) -> String {
    let expects = |name| expected.contains(&name);
    if expects("integer") {
        return "an expression".to_owned();
    }
    let mut phrases = Vec::new();
    for &name in expected {
        let phrase = match name {
            "DefMethod" | "DefState" | "}" => format!("`{name}`"),
            // What may follow a finished statement is too long a list to help.
            _ if expects("Define") && expects("DefMethod") => continue,
            _ if expects("Define") => "a statement such as `Module` or `Define`".to_owned(),
            ";" | "::" | "=" | "sizes" => continue,
            "name" if expects("word") => "a mode, a type or a name".to_owned(),
            "word" | "(" | "*" if expects("word") => continue,
            "name" => "a name".to_owned(),
            "string" => "a string".to_owned(),
            "block" => "a block `{ ... }`".to_owned(),
            "Required" | "Backend" | "Shrink" | "Language" | "CalcOrder" | "Check" | "Isolate" => {
                "an option".to_owned()
            }
            "operator" | "comparison" | "+" | "-" | "*" | "/" | "%" | "^" | "?" => {
                "an operator".to_owned()
            }
            _ => format!("`{name}`"),
        };
        if !phrases.contains(&phrase) {
            phrases.push(phrase);
        }
    }
    match phrases.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} or {last}", rest.join(", ")),
        _ => phrases.concat(),
    }
}
