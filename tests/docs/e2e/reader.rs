//! Takes a page's blocks in order, in a scratch folder with a shell that keeps its state.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use support::*;

use crate::markdown::{Block, Page};

/// Makes `cd` and `export` last from one command to the next.
const PRELUDE: &str = r#"exec 2>&1
. ~/.state
trap '{ export -p; printf "cd %q\n" "$PWD"; } >~/.state' EXIT
"#;

pub struct Reader {
    home: Project,
    /// Commands that contain one of these are not run. Each has the number of them so far.
    left_out: Vec<(&'static str, usize)>,
}

impl Reader {
    /// In an empty home, but for the installed tree as `~/ninf`.
    pub fn new() -> Self {
        let home = Project::new();
        home.write(".state", "");
        symlink(prefix(), home.path("ninf")).unwrap();
        let left_out = Vec::new();
        Self { home, left_out }
    }

    /// Fails outside the testbed, where the page's hosts and queues would be somebody's real ones.
    #[track_caller]
    pub fn beside(self, systems: &[&str]) -> Self {
        for system in systems {
            let is_up = Path::new("/run/testbed").join(system).exists();
            assert!(is_up, "run this under tests/testbed/run, with {system}");
        }
        self
    }

    /// Runs a command that the page takes for granted. `$REPOSITORY` is the checkout.
    #[track_caller]
    pub fn given(self, command: &str) -> Self {
        self.run(command, false)
            .unwrap_or_else(|why| panic!("{why}"));
        self
    }

    pub fn leaving_out(mut self, commands: &[&'static str]) -> Self {
        self.left_out.extend(commands.iter().map(|&it| (it, 0)));
        self
    }

    pub fn follow(mut self, page: &Page) -> Result<(), String> {
        for block in &page.blocks {
            (self.take(block)).map_err(|why| format!("{}: {why}", block.line))?;
        }
        match self.left_out.iter().find(|(_, count)| *count == 0) {
            Some((command, _)) => Err(format!(" there is no `{command}` to leave out")),
            None => Ok(()),
        }
    }

    fn take(&mut self, block: &Block) -> Result<(), String> {
        let text = &block.text;
        let words: Vec<_> = block.words.iter().map(String::as_str).collect();
        match (block.language.as_str(), words.as_slice()) {
            // `pages.rs` checks that other tests have the first two.
            ("rust" | "python", _) | ("text", []) => Ok(()),
            ("sh", []) => (commands(text)?.iter()).try_for_each(|it| self.try_out(it, "", false)),
            ("console", [] | ["fails"]) => (transcript(text)?.iter())
                .try_for_each(|(command, shown)| self.try_out(command, shown, !words.is_empty())),
            ("toml", []) => {
                self.home.write("block.toml", text);
                self.check("NINF_CONFIG=~/block.toml ninf exec local -- true")
            }
            ("c", []) => {
                let has_module = text.lines().any(|it| it.starts_with("Module "));
                let module = if has_module { "" } else { "Module block; " };
                self.home.write("block.idl", format!("{module}{text}"));
                self.check("ninf check ~/block.idl")
            }
            (_, [name]) if name.contains('.') => {
                self.home.write(".block", text);
                self.check(&format!("cp ~/.block '{name}'"))
            }
            (language, _) => Err(format!(
                "tests/docs/README.md has no block `{language}` with the words {words:?}"
            )),
        }
    }

    fn try_out(&mut self, command: &str, shown: &str, fails: bool) -> Result<(), String> {
        match (self.left_out.iter_mut()).find(|(part, _)| command.contains(part)) {
            Some((_, count)) => *count += 1,
            None => compare(shown, &self.run(command, fails)?)?,
        }
        Ok(())
    }

    fn check(&self, command: &str) -> Result<(), String> {
        self.run(command, false).map(drop)
    }

    /// Gives what it printed, on both streams.
    fn run(&self, command: &str, fails: bool) -> Result<String, String> {
        let mut shell = self.home.command("bash");
        shell.args(["-eo", "pipefail", "-c", &format!("{PRELUDE}{command}")]);
        shell.env("REPOSITORY", repository());
        // A page that needs it must say so.
        shell.env_remove("NG_DIR").env_remove("NINF_TRACE");
        let output = shell.stdin(Stdio::null()).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        println!("$ {}\n{printed}", command.trim_end());
        match output.status.success() == fails {
            true => Err(format!(
                "`{command}` ended with {}\n{printed}",
                output.status
            )),
            false => Ok(printed),
        }
    }
}

/// Splits a script into whole commands, since `bash -e` passes over a failure before `&&`.
pub fn commands(script: &str) -> Result<Vec<String>, String> {
    let (mut whole, mut open, mut complaint) = (Vec::new(), String::new(), Vec::new());
    for line in script.split_inclusive('\n') {
        open.push_str(line);
        let parsed = Command::new("bash").args(["-nc", &open]).output();
        complaint = parsed.unwrap().stderr;
        if complaint.is_empty() && !line.ends_with("\\\n") {
            whole.push(std::mem::take(&mut open));
        }
    }
    match open.is_empty() {
        true => Ok(whole),
        false => Err(String::from_utf8_lossy(&complaint).into_owned()),
    }
}

/// Each command of a `console` block, with the output that is shown for it.
fn transcript(text: &str) -> Result<Vec<(String, String)>, String> {
    let mut steps: Vec<(String, String)> = Vec::new();
    for line in text.split_inclusive('\n') {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some(command), _) => steps.push((command.to_owned(), String::new())),
            (None, Some((command, _))) if command.ends_with("\\\n") => command.push_str(line),
            (None, Some((_, shown))) => shown.push_str(line),
            (None, None) => return Err("a console block starts with `$ `".into()),
        }
    }
    Ok(steps)
}

/// The lines that are shown must be among those printed, in order.
fn compare(shown: &str, printed: &str) -> Result<(), String> {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut lines = printed.lines().map(squeeze);
    for pattern in shown.lines().map(squeeze) {
        if !["", "..."].contains(&&*pattern) && !lines.any(|it| fits(&pattern, &it)) {
            return Err(format!("it did not print `{pattern}`, but\n{printed}"));
        }
    }
    Ok(())
}

/// In the pattern, `...` stands for any text.
fn fits(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else {
        return pattern == line;
    };
    line.strip_prefix(start).is_some_and(|line| {
        (0..=line.len()).any(|at| line.get(at..).is_some_and(|it| fits(rest, it)))
    })
}

#[test]
fn wrong_pages_are_refused() {
    for (block, why) in [
        ("\nx", "has no block"),
        ("sh fials\ntrue", "has no block"),
        ("sh\nfalse | true", "exit status: 1"),
        ("sh\nfalse && true\ntrue", "exit status: 1"),
        ("sh\nif true", "syntax error"),
        ("console fails\n$ true", "exit status: 0"),
        ("console\ntrue", "starts with"),
        ("console\n$ echo a; echo b\nb\na", "did not print `a`"),
        ("console\n$ echo 12\n1", "did not print `1`"),
        ("console\n$ echo abc\na...b", "did not print `a...b`"),
        ("toml\n[sites.a]\nurl = 'slurm'\nqeue = 'x'", "unknown key"),
        ("c\nDefine f(IN dubble x) {}", "dubble"),
    ] {
        let page = Page::parse(&format!("```{block}\n```\n"));
        let error = Reader::new().follow(&page).expect_err(block);
        assert!(error.contains(why), "{block}\n{error}");
    }
    let stale = Reader::new()
        .leaving_out(&["cargo"])
        .follow(&Page::default());
    says(&stale.unwrap_err(), &["no `cargo`"]);
}
