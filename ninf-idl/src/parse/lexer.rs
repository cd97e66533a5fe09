//! Bytes to tokens. Written by hand because a C block is one token, found by matching braces.

use ninf_model::BinaryOp;

use super::literal;
use super::token::{Keyword, Token, WORDS};
use crate::Dialect;
use crate::c_text::{self, is_name_byte};
use crate::diagnostics::{Diagnostics, Span, Spanned};
use crate::emit_idl::{MODE_GAP, PARAMETERS_GAP, SIZE_GAP, TYPE_GAP};
use crate::limits::{MAX_NAME_BYTES, MAX_NESTING, MAX_OPERATORS, MAX_TOKENS};

#[derive(Default)]
pub(super) struct Lexed {
    pub tokens: Vec<Spanned<Token>>,
    /// System `#include` lines that stand outside any block.
    pub includes: Vec<Span>,
    /// Whether an error, already reported, hid the rest of the file.
    pub is_cut_short: bool,
}

pub(super) fn lex(text: &[u8], dialect: Dialect, diagnostics: &mut Diagnostics) -> Lexed {
    let mut lexer = Lexer {
        text,
        at: 0,
        dialect,
        diagnostics,
        lexed: Lexed::default(),
        class_brace_is_next: false,
        in_signature: false,
        parens: 0,
        squares: 0,
        sizes_at: None,
        operators: 0,
    };
    lexer.lexed.is_cut_short = lexer.run().is_none();
    lexer.lexed
}

struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    dialect: Dialect,
    diagnostics: &'a mut Diagnostics,
    lexed: Lexed,
    class_brace_is_next: bool,
    in_signature: bool,
    parens: usize,
    squares: usize,
    /// The value of `parens` inside Fortran's declarator, while one is open.
    sizes_at: Option<usize>,
    /// Operators in the current parameter or option.
    operators: usize,
}

impl Lexer<'_> {
    /// `None` when it has to give up.
    fn run(&mut self) -> Option<()> {
        while let Some(&byte) = self.text.get(self.at) {
            let start = self.at;
            if self.diagnostics.is_full() {
                return None;
            } else if byte.is_ascii_whitespace() || byte == 0x0b || byte == 0x1a {
                self.at += 1;
            } else if let Some(end) = c_text::continuation_end(self.text, start) {
                self.at = end;
            } else if let Some(comment) = c_text::comment_end(self.text, start) {
                let Some(end) = comment else {
                    return self.give_up(
                        start,
                        2,
                        "this comment is never closed",
                        "end it with `*/`",
                    );
                };
                self.at = end;
            } else if byte == b'#' {
                self.directive();
            } else if let Some(token) = self.token(byte)? {
                self.push(
                    token,
                    Span {
                        start,
                        end: self.at,
                    },
                )?;
            }
        }
        Some(())
    }

    fn give_up<T>(&mut self, start: usize, len: usize, message: &str, help: &str) -> Option<T> {
        let span = Span {
            start,
            end: start + len,
        };
        self.diagnostics.error(span, message).help(help);
        None
    }

    fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> Span {
        let start = self.at;
        self.at += self.text[start..]
            .iter()
            .take_while(|&&byte| keep(byte))
            .count();
        Span {
            start,
            end: self.at,
        }
    }

    fn directive(&mut self) {
        let start = self.at;
        let span = self.take_while(|byte| byte != b'\n');
        let before = self.text[..start]
            .iter()
            .rfind(|byte| !b" \t".contains(byte));
        if self.dialect == Dialect::OmniRpc {
            self.diagnostics
                .error(span, "the OmniRPC dialect has no preprocessor")
                .help("put directives for the C compiler inside `Globals { ... }`");
        } else if before.is_some_and(|&byte| byte != b'\n') {
            self.diagnostics
                .error(span, "a directive must start its line")
                .help("move it to a line of its own");
        } else if self.text[start..].starts_with(b"#include") {
            self.lexed.includes.push(span);
        }
    }

    /// The token that starts with `byte`, if there is one.
    fn token(&mut self, byte: u8) -> Option<Option<Token>> {
        let start = self.at;
        let next = self.text.get(start + 1).copied().unwrap_or(0);
        if byte.is_ascii_digit() || (byte == b'.' && next.is_ascii_digit()) {
            let is_part = |byte| is_name_byte(byte) || byte == b'.';
            let mut span = self.take_while(is_part);
            if let [b'e' | b'E' | b'd' | b'D', b'+' | b'-', b'0'..=b'9', ..] =
                self.text[self.at - 1..]
                && !matches!(next, b'x' | b'X')
            {
                self.at += 1;
                span = span.to(self.take_while(is_part));
            }
            if let Some(real) = literal::real(&self.text[span.range()]) {
                return Some(Some(Token::Real(real)));
            }
            return Some(Some(Token::Integer(literal::integer(
                self.text,
                span,
                self.diagnostics,
            ))));
        }
        if is_name_byte(byte) {
            let span = self.take_while(is_name_byte);
            if span.end - start > MAX_NAME_BYTES {
                let message = format!("this name is over {MAX_NAME_BYTES} characters long");
                return self.give_up(start, 1, &message, "shorten it");
            }
            let name = String::from_utf8_lossy(&self.text[span.range()]);
            return Some(Some(Token::from_identifier(&name)));
        }
        if byte == b'<'
            && let Some(token) = self.gap()
        {
            return Some(token);
        }
        let (token, len) = match (byte, next) {
            (b'"' | b'\'', _) => return self.quoted(byte).map(Some),
            (b'{', _) if !self.class_brace_is_next => return self.block().map(Some),
            (b':', b':') => (Token::PathSeparator, 2),
            (b'<', b'=') => (Token::Comparison(BinaryOp::Le), 2),
            (b'>', b'=') => (Token::Comparison(BinaryOp::Ge), 2),
            (b'=', b'=') => (Token::Comparison(BinaryOp::Eq), 2),
            (b'!', b'=') => (Token::Comparison(BinaryOp::Ne), 2),
            (b'<' | b'>' | b'&' | b'|', _) if next == byte => (Token::ForeignOperator, 2),
            (b'<', _) => (Token::Comparison(BinaryOp::Lt), 1),
            (b'>', _) => (Token::Comparison(BinaryOp::Gt), 1),
            (b'&' | b'|' | b'!' | b'~', _) => (Token::ForeignOperator, 1),
            _ if byte.is_ascii_graphic() && (byte, next) != (b'\\', b'U') => {
                (Token::Mark(byte.into()), 1)
            }
            _ => {
                self.stray();
                return Some(None);
            }
        };
        self.at += len;
        Some(Some(token))
    }

    /// Reports a gap that `ninf bind` has left, and gives a token with which the parser can go on.
    fn gap(&mut self) -> Option<Option<Token>> {
        let word = |word: &str| Some(Token::Word(word.to_owned()));
        let gaps = [
            (
                MODE_GAP,
                "write `IN`, `OUT`, `INOUT` or `WORK`; a scalar that comes back needs a `*` before its name",
                word("IN"),
            ),
            (
                SIZE_GAP,
                "write the size, as a constant or from IN integers",
                Some(Token::Integer(None)),
            ),
            (
                TYPE_GAP,
                "write the type that the routine uses",
                word("double"),
            ),
            (
                PARAMETERS_GAP,
                "write the parameters with which the routine calls back, as in `IN double x`",
                None,
            ),
        ];
        let (gap, help, token) = gaps
            .into_iter()
            .find(|it| self.text[self.at..].starts_with(it.0.as_bytes()))?;
        let start = self.at;
        self.at += gap.len();
        (self.diagnostics.error(
            Span {
                start,
                end: self.at,
            },
            "this gap must be filled",
        ))
        .help(help);
        Some(token)
    }

    fn stray(&mut self) {
        let span = self.take_while(|byte| {
            !byte.is_ascii_whitespace() && (!byte.is_ascii_punctuation() || byte == b'\\')
        });
        let bytes = &self.text[span.range()];
        let first = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        // The preprocessor writes a letter that is not ASCII as `\U000000e9`.
        let escaped = first
            .strip_prefix("\\U")
            .and_then(|hex| u32::from_str_radix(hex.get(..8)?, 16).ok());
        let what = match escaped.or(first.chars().next().map(u32::from)) {
            Some(code) => format!("character U+{code:04X}"),
            None => format!("byte 0x{:02X}", bytes[0]),
        };
        self.diagnostics
            .error(span, format!("unexpected {what}"))
            .help("outside comments, strings and C blocks, use only ASCII, with plain spaces and quotes");
    }

    fn quoted(&mut self, quote: u8) -> Option<Token> {
        let start = self.at;
        let Some((bytes, end)) = literal::quoted(self.text, start) else {
            let help = format!("end it with `{}`", quote as char);
            return self.give_up(start, 1, "this quotation is never closed", &help);
        };
        self.at = end;
        Some(match bytes[..] {
            _ if quote == b'"' => Token::Text(String::from_utf8_lossy(&bytes).into()),
            [byte] => Token::Integer(Some(byte.into())),
            _ => {
                self.diagnostics
                    .error(
                        Span { start, end },
                        "a character constant holds one character",
                    )
                    .help("write text in double quotes");
                Token::Text(String::from_utf8_lossy(&bytes).into())
            }
        })
    }

    fn block(&mut self) -> Option<Token> {
        let start = self.at;
        let mut depth = 0usize;
        for piece in c_text::pieces(self.text, start) {
            match &self.text[piece.clone()] {
                b"{" => depth += 1,
                b"}" if depth > 1 => depth -= 1,
                b"}" => {
                    self.at = piece.end;
                    return Some(Token::Block(Span {
                        start: start + 1,
                        end: piece.start,
                    }));
                }
                _ => {}
            }
        }
        let help = "add the missing `}`; braces in comments and quotes do not count";
        self.give_up(start, 1, "this block is never closed", help)
    }

    /// Whether the `(` that was just read opens an array's sizes, and not a callback's parameters.
    fn opens_sizes(&self) -> bool {
        let follows_name = matches!(
            &self.lexed.tokens[..],
            [
                ..,
                Spanned {
                    value: Token::Word(_),
                    ..
                },
                Spanned {
                    value: Token::Name(_),
                    ..
                }
            ]
        );
        let starts_parameters = || {
            let next = c_text::pieces(self.text, self.at)
                .next()
                .unwrap_or_default();
            let rest = &self.text[next.start..];
            let next = String::from_utf8_lossy(&self.text[next]);
            next == ")"
                || [MODE_GAP, PARAMETERS_GAP]
                    .iter()
                    .any(|gap| rest.starts_with(gap.as_bytes()))
                || WORDS.contains(&&*next)
        };
        follows_name && self.in_signature && self.sizes_at.is_none() && !starts_parameters()
    }

    fn push(&mut self, mut token: Token, span: Span) -> Option<()> {
        if let (Token::Text(_), [.., before, last]) = (&token, &mut self.lexed.tokens[..])
            && let Token::Name(name) = &last.value
            && before.value != Token::Keyword(Keyword::DefClass)
        {
            match name.as_str() {
                "Check" => last.value = Token::Keyword(Keyword::Check),
                "Isolate" => last.value = Token::Keyword(Keyword::Isolate),
                "Runs" => last.value = Token::Keyword(Keyword::Runs),
                _ => {}
            }
        }
        // In a signature, a name before another word stands where a mode or a type belongs.
        // That finds the types that are not reserved words, and misspellings.
        let follows_type = matches!(token, Token::Name(_) | Token::Word(_) | Token::Mark('*'));
        if follows_type
            && self.in_signature
            && self.parens > 0
            && self.squares == 0
            && self.sizes_at.is_none()
            && let Some(last) = self.lexed.tokens.last_mut()
            && let Token::Name(name) = &mut last.value
        {
            last.value = Token::Word(std::mem::take(name));
        }
        match token {
            Token::Keyword(keyword) => {
                self.in_signature = matches!(keyword, Keyword::Define | Keyword::DefMethod);
                self.class_brace_is_next = match keyword {
                    Keyword::DefClass => true,
                    Keyword::Define | Keyword::DefMethod | Keyword::DefState | Keyword::Globals => {
                        false
                    }
                    _ => self.class_brace_is_next,
                };
                (self.parens, self.squares, self.operators) = (0, 0, 0);
                self.sizes_at = None;
            }
            Token::Mark('{') => self.class_brace_is_next = false,
            Token::Mark('(') => {
                self.parens += 1;
                if self.opens_sizes() {
                    (token, self.sizes_at) = (Token::Sizes, Some(self.parens));
                }
            }
            Token::Mark(')') => {
                self.sizes_at.take_if(|at| *at == self.parens);
                self.parens = self.parens.saturating_sub(1);
            }
            Token::Mark('[') => self.squares += 1,
            Token::Mark(']') => self.squares = self.squares.saturating_sub(1),
            Token::Mark(',')
                if self.squares == 0 && self.parens <= 2 && self.sizes_at.is_none() =>
            {
                self.operators = 0
            }
            Token::Mark('+' | '-' | '*' | '?') | Token::ForeignOperator => self.operators += 1,
            _ => {}
        }
        let excess = if self.parens + self.squares > MAX_NESTING {
            format!("brackets are nested over {MAX_NESTING} deep")
        } else if self.operators > MAX_OPERATORS {
            format!("this parameter or option has over {MAX_OPERATORS} operators")
        } else if self.lexed.tokens.len() >= MAX_TOKENS {
            format!("the file has over {MAX_TOKENS} tokens outside its C blocks")
        } else {
            self.lexed.tokens.push(Spanned { value: token, span });
            return Some(());
        };
        self.give_up(span.start, 1, &excess, "simplify it, or split it up")
    }
}
