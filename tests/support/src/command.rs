//! Running commands, among them the running test itself.

use std::io::{BufRead, BufReader};
use std::ops::{Deref, DerefMut};
use std::process::{ChildStdout, Command, Stdio};

/// Runs a command that must succeed, and gives its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    exits(command, 0).0
}

/// Runs a command that must exit with an error status, and gives its standard error.
#[track_caller]
pub fn fail(command: &mut Command) -> String {
    finish(command, |status| status != 0).1
}

/// Runs a command that must exit with `status`, and gives its standard output and error.
#[track_caller]
pub fn exits(command: &mut Command, status: i32) -> (String, String) {
    finish(command, |found| found == status)
}

#[track_caller]
fn finish(command: &mut Command, is_expected: impl Fn(i32) -> bool) -> (String, String) {
    let output = command.stdin(Stdio::null()).output();
    let what = format!("{:?} {:?}", command.get_program(), command.get_args());
    let output = output.expect(&what);
    let [out, err] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(
        output.status.code().is_some_and(is_expected),
        "{what} ended with {}\n--- stdout\n{out}--- stderr\n{err}",
        output.status
    );
    (out.into_owned(), err.into_owned())
}

/// The name of the running test.
pub fn this_test() -> String {
    std::thread::current().name().unwrap().to_owned()
}

/// A command that runs only this test again, after the words of `launcher`.
pub fn again(launcher: &[&str]) -> Command {
    let program = std::env::current_exe().unwrap();
    let words = [launcher, &[program.to_str().unwrap()]].concat();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).args(["--exact", &this_test()]);
    command.args(["--include-ignored", "--nocapture", "--quiet"]);
    command
}

/// The same command as shell words, for a script that a site names as its executable.
pub fn again_in_shell() -> String {
    let command = again(&[]);
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| format!("'{}' ", word.display())).collect()
}

/// A child that is killed when it is dropped, so that it does not outlive its test.
pub struct Child {
    child: std::process::Child,
    stdout: Option<BufReader<ChildStdout>>,
}

impl Child {
    /// Starts the command.
    pub fn spawn(command: &mut Command) -> Self {
        let (child, stdout) = (command.spawn().unwrap(), None);
        Self { child, stdout }
    }

    /// The further lines of its standard output, which must be piped.
    pub fn lines(&mut self) -> impl Iterator<Item = String> {
        let pipe = || BufReader::new(self.child.stdout.take().unwrap());
        let lines = self.stdout.get_or_insert_with(pipe).lines();
        lines.map(Result::unwrap)
    }

    /// Waits for a line that starts with `prefix`, and gives the words after that.
    #[track_caller]
    pub fn words_after(&mut self, prefix: &str) -> Vec<String> {
        let line = self
            .lines()
            .find(|it| it.starts_with(prefix))
            .expect(prefix);
        let words = line[prefix.len()..].split_whitespace();
        words.map(str::to_owned).collect()
    }
}

impl Deref for Child {
    type Target = std::process::Child;

    fn deref(&self) -> &Self::Target {
        &self.child
    }
}

impl DerefMut for Child {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.child
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
