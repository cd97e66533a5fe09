//! Causes and remedies, recognised in the words of ssh, the shell and the dynamic loader.

use super::options::Destination;
use super::prompts::UNANSWERED;
use crate::Ending;

const PROMPTS: &str = "A password or a second factor needs a terminal, with this program in its \
    foreground. Without one, log in first with `ControlMaster auto`, `ControlPath` and \
    `ControlPersist` set in ~/.ssh/config, use a key, or set SSH_ASKPASS";
const DENIED: &str = "Permission denied (";
pub const MOVE_CACHE: &str =
    "name another folder with the `setup` line `export XDG_CACHE_HOME=FOLDER`";

/// Signs of a failure that trying again does not cure, even if a dropped connection follows.
const LASTING: [(&[&str], &str); 8] = [
    (&[UNANSWERED], PROMPTS),
    (
        &["has changed and you have", "IDENTIFICATION HAS CHANGED"],
        "The host's key has changed: it was reinstalled, or another machine poses as it. Ask its \
         administrator for the fingerprint, and only if that matches remove the old key with \
         `ssh-keygen -R` and run ssh once in a terminal",
    ),
    (
        &["Host key verification failed"],
        "The host's key is unknown; run ssh once in a terminal to check and accept it",
    ),
    (
        &[DENIED],
        "Check the user name, as in `ssh://user@host`, and that the site knows your key. Name the \
         key with `-i` in `ssh_options`, or add it to an agent (`ssh-add`), as one with a \
         passphrase must be",
    ),
    (
        &["Too many authentication failures"],
        "Check the user name, and offer only the right key, with `-i` and `-o IdentitiesOnly=yes` \
         in `ssh_options`",
    ),
    (
        &["Received disconnect from"],
        "The host, or a jump host on the way, has refused the login; try it by hand",
    ),
    (
        &["Could not resolve"],
        "Check the host's name, and your aliases in ~/.ssh/config",
    ),
    (
        &["connect to host", "open failed", "forwarding failed"],
        "Check the host and the port, and whether it takes a VPN or a jump host to get there",
    ),
];

fn has_any(said: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| said.contains(sign))
}

fn lasting(said: &str) -> Option<&'static str> {
    let found = LASTING.iter().find(|(signs, _)| has_any(said, signs));
    found.map(|(_, advice)| *advice)
}

/// Whether the server hung up before the login, as a busy one does.
pub fn was_dropped(said: &str) -> bool {
    let signs = [
        "_exchange_identification",
        "Connection closed by",
        "Connection reset by",
    ];
    has_any(said, &signs) && lasting(said).is_none()
}

/// Whether the server refused the user, or ssh the server.
pub fn was_denied(said: &str) -> bool {
    has_any(
        said,
        &[
            DENIED,
            UNANSWERED,
            "Too many authentication",
            "Host key verification failed",
        ],
    )
}

/// The line that names the cause. That is the last, unless a jump host's failure came before it.
pub fn last_words(said: &str) -> &str {
    let lines = || said.rsplit(" | ");
    let known = LASTING
        .iter()
        .find_map(|(signs, _)| lines().find(|line| has_any(line, signs)));
    known.or_else(|| lines().next()).unwrap_or_default()
}

pub fn for_login(said: &str, destination: &Destination) -> String {
    let advice = match lasting(said) {
        Some(advice) => advice.to_owned(),
        None if was_dropped(said) => {
            "The server dropped every attempt; it may be limiting logins (MaxStartups), so try later"
                .to_owned()
        }
        None => format!(
            "Check that `ssh {} /bin/sh -c true` works, with the same options and no prompt",
            destination.host
        ),
    };
    let mut words = destination.arguments.iter();
    let joined = words.find_map(|word| match word.as_encoded_bytes() {
        [b'-', letter, b' ', ..] => Some(char::from(*letter)),
        _ => None,
    });
    match joined {
        Some(letter) => format!(
            "`ssh_options` takes one word each, so write `\"-{letter}\", \"VALUE\"`. {advice}"
        ),
        None => advice,
    }
}

pub fn for_setup(said: &str) -> &'static str {
    if has_any(said, &["module: not found", "module: command not found"]) {
        "`module` was not found, nor does /etc/profile define it. If the site has modules, first \
         read their start-up file, in a line such as `. /usr/share/lmod/lmod/init/sh`"
    } else {
        "Setup lines run in /bin/sh, without input"
    }
}

pub fn for_copy(said: &str) -> String {
    if has_any(said, &["No space left", "uota exceeded"]) {
        format!("the disk is full or your quota is used up; make room, or {MOVE_CACHE}")
    } else if said.contains("differs from the original") {
        "the copy failed its check; if the file was being written, try again".to_owned()
    } else {
        format!("check the folder, or {MOVE_CACHE}")
    }
}

/// Explains a program that ended, as the shell's `ending` tells, before it became the far end.
pub fn for_start(ending: Option<&Ending>, said: &str, staged: bool) -> String {
    let status = match ending {
        Some(Ending::Exited(status)) => *status,
        _ => -1,
    };
    let old_library = ["GLIBC_", "GLIBCXX_", "CXXABI_", "GFORTRAN_"];
    let advice = if has_any(said, &old_library) && said.contains("not found") {
        "A library on the site is too old for this build, and Ninf has none to bring in its place. \
         Set `build = \"site\"`, or build on an older system and name that in `builds`"
    } else if has_any(said, &["loading shared librar"]) {
        "A shared library is missing on the site. Ninf brings only those that the program finds on \
         this machine, and never MPI or a driver. Load it in a `setup` line, name its file in \
         `stage`, or set `build = \"site\"`"
    } else if has_any(said, &["Exec format error", "cannot execute binary"]) {
        "The program is built for another architecture. Name one for this processor in `builds` or \
         `executable`"
    } else if status == 128 + libc::SIGILL {
        "It met an illegal instruction, so the site's processor is probably older than the build \
         assumes. Build without `target-cpu=native` or `-march=native`"
    } else if status == 127 && staged {
        "The site lacks the program's dynamic loader, so its C library is of another kind. Build \
         for a musl target, which links statically"
    } else if status == 127 {
        "The program, or its dynamic loader, is not on the site. Check `executable`"
    } else if status == 126 {
        "The program may not be run. Check its mode, and that its disk is not mounted noexec"
    } else {
        crate::NOT_A_SERVER
    };
    advice.to_owned()
}
