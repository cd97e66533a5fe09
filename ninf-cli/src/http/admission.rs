//! Lets in only those who have the token, and no page of another site.

use std::{fmt, io};

use hyper::{HeaderMap, header};
use subtle::ConstantTimeEq;

/// A page that reaches the port under any other name has had its own name pointed at it.
const OWN_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

pub struct Token(String);

impl Token {
    pub fn new() -> io::Result<Self> {
        let mut bytes = [0; 16];
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
        Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes))))
    }

    /// The rest of the path, if the request may come in.
    pub fn admit<'p>(&self, path: &'p str, headers: &HeaderMap) -> Option<&'p str> {
        let path = path.strip_prefix('/')?;
        let (token, rest) = path.split_once('/').unwrap_or((path, ""));
        let is_known: bool = token.as_bytes().ct_eq(self.0.as_bytes()).into();
        (is_known && is_from_here(headers)?).then_some(rest)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The host's port is not checked, since `ssh -L` may change it.
fn is_from_here(headers: &HeaderMap) -> Option<bool> {
    let host = headers.get(header::HOST)?.to_str().ok()?;
    let name = host
        .rsplit_once(':')
        .filter(|it| it.1.parse::<u16>().is_ok());
    let name = name.map_or(host, |it| it.0);
    let mut origins = headers.get_all(header::ORIGIN).iter();
    // A browser sends no `Origin` for another site's image or script, but it sends this.
    let mut fetches = headers.get_all("sec-fetch-site").iter();
    Some(
        OWN_NAMES.iter().any(|it| it.eq_ignore_ascii_case(name))
            && origins.all(|it| it.as_bytes().strip_prefix(b"http://") == Some(host.as_bytes()))
            && fetches.all(|it| it == "same-origin" || it == "none"),
    )
}
