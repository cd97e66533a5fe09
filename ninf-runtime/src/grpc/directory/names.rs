//! Server names as Ninf-G 4.2.4 allows them: `host[:port][/jobmanager][:subject]`.

use crate::grpc::HandleAttributes;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Contact<'a> {
    host: &'a str,
    port: Option<u16>,
    job_manager: Option<&'a str>,
    subject: Option<&'a str>,
}

impl<'a> Contact<'a> {
    /// `None` if the name does not have this form.
    pub fn split(name: &'a str) -> Option<Self> {
        if name.parse::<std::net::Ipv6Addr>().is_ok() {
            return None;
        }
        let (host, mut rest) = name.split_at(name.find([':', '/'])?);
        let mut part = |mark: char, ends: &[char]| {
            let text = rest.strip_prefix(mark)?;
            let (part, after) = text.split_at(text.find(ends).unwrap_or(text.len()));
            rest = after;
            Some(part).filter(|part| !part.is_empty())
        };
        Some(Self {
            host,
            port: part(':', &[':', '/']).map(str::parse).transpose().ok()?,
            job_manager: part('/', &[':']),
            subject: part(':', &[]),
        })
    }

    /// Sets what the handle's own attributes do not, and gives the host.
    pub fn fill(self, asked: &mut HandleAttributes) -> &'a str {
        asked.port = asked.port.or(self.port);
        asked.job_manager = (asked.job_manager.take()).or(self.job_manager.map(Into::into));
        asked.subject = asked.subject.take().or(self.subject.map(Into::into));
        self.host
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_split() {
        let parts = |name| Contact::split(name).map(|c| (c.host, c.port, c.job_manager, c.subject));
        let (manager, subject) = (Some("jobmanager-pbs"), Some("/O=Grid/CN=host/a:b"));
        assert_eq!(parts("a:22"), Some(("a", Some(22), None, None)));
        assert_eq!(parts("a/jobmanager-pbs"), Some(("a", None, manager, None)));
        assert_eq!(parts("a:/jobmanager-pbs"), Some(("a", None, manager, None)));
        let all = parts("a:1/jobmanager-pbs:/O=Grid/CN=host/a:b");
        assert_eq!(all, Some(("a", Some(1), manager, subject)));
        let only_subject = parts("a::/O=Grid/CN=host/a:b");
        assert_eq!(only_subject, Some(("a", None, None, subject)));
        for plain in ["a", "a:port", "a:70000", "::1"] {
            assert_eq!(parts(plain), None);
        }
    }
}
