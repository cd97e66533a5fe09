//! What a worker's error output adds to the message about its end.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use ninf_invoke::Ending;

use crate::lock;
use crate::worker::BACKTRACE_HEADING;

/// This many bytes are kept, since MPI prints a few pages after a backtrace.
const KEPT: usize = 16 << 10;
/// How much is shown of the end, or of each side of a backtrace.
const SHOWN: usize = 2048;
/// The lines before the frames that libgfortran prints under `-fbacktrace`.
const GFORTRAN_HEADINGS: [&str; 2] = ["Backtrace for this error:", "Error termination. Backtrace:"];

/// The end of a worker's error output. Its handle shares it, since a worker that is given up
/// fails its calls before there is any report.
#[derive(Clone, Default)]
pub(crate) struct Tail(Arc<Mutex<VecDeque<u8>>>);

impl Tail {
    pub fn push(&self, bytes: &[u8]) {
        let mut tail = lock(&self.0);
        tail.extend(&bytes[bytes.len().saturating_sub(KEPT)..]);
        let surplus = tail.len().saturating_sub(KEPT);
        tail.drain(..surplus);
    }

    /// The last lines. A backtrace among them is kept, even if much has followed it.
    pub fn text(&self) -> String {
        let mut tail = lock(&self.0);
        let text = String::from_utf8_lossy(tail.make_contiguous());
        let mut headings = [BACKTRACE_HEADING].into_iter().chain(GFORTRAN_HEADINGS);
        let shown = match headings.find_map(|heading| text.rfind(heading)) {
            Some(at) => end(&text[..at]).to_owned() + &from_backtrace(&text[at..]),
            None => end(&text).to_owned(),
        };
        shown.trim().to_owned()
    }

    /// What MPICH's launcher has said of a rank that died, if this is a job's standard output.
    pub fn mpich_report(&self) -> String {
        let mut tail = lock(&self.0);
        let text = String::from_utf8_lossy(tail.make_contiguous());
        let report = text
            .rfind("BAD TERMINATION OF")
            .map_or("", |at| &text[at..]);
        let lines = report.lines().map(|it| it.trim_start_matches(['=', ' ']));
        let facts = [
            "BAD TERMINATION",
            "PID ",
            "RANK ",
            "EXIT CODE",
            "KILLED BY",
            "YOUR APPLICATION",
        ];
        let lines = lines.filter(|line| facts.iter().any(|it| line.starts_with(it)));
        lines.map(|line| format!("{line}\n")).collect()
    }
}

fn end(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN))..]
}

/// Leaves out the frames that are not the routine's: some of libgfortran's, and all of MPI's.
fn from_backtrace(text: &str) -> String {
    let mut lines = text.split_inclusive('\n').peekable();
    let mut kept = String::from_iter(lines.next());
    // libgfortran starts a frame with `#`, and has its file on the next line. Ours are indented.
    let is_frame = |line: &&str| line.starts_with(['#', '\t']) || line.starts_with("  ");
    let (mut is_wanted, mut is_past_routine) = (true, false);
    while let Some(line) = lines.next_if(is_frame) {
        if line.starts_with('#') {
            is_past_routine |= line.contains("ninf_runtime") || line.contains(" in ninf_module_");
            is_wanted = !is_past_routine && !line.ends_with(" in ???\n");
        }
        kept.extend(is_wanted.then_some(line));
    }
    let is_mpi_frame = |line: &str| line.contains("[0x") && line.trim_end().ends_with(']');
    kept + end(&String::from_iter(lines.filter(|line| !is_mpi_frame(line))))
}

/// How a process ended, and what that may mean.
pub(crate) fn describe_ending(ending: &Ending) -> String {
    format!("{ending}{}", advice(ending))
}

fn advice(ending: &Ending) -> &'static str {
    match ending {
        Ending::Signalled(libc::SIGSEGV | libc::SIGBUS) => {
            ", a bad memory access (compare the routine's types and array sizes with its declaration)"
        }
        Ending::Signalled(libc::SIGILL) => {
            ", an illegal instruction (it may have been built for a newer processor)"
        }
        Ending::Signalled(libc::SIGKILL) => {
            ", which may mean that memory ran out (this is a guess)"
        }
        _ => "",
    }
}

/// Adds the ends of a task's standard output and standard error to the message about its failure.
pub(crate) fn describe_output(mut why: String, tails: &[Tail; 2]) -> String {
    for (name, tail) in ["output", "error output"].iter().zip(tails) {
        let text = tail.text().replace('\n', "\n    ");
        if !text.is_empty() {
            let gap = if why.contains('\n') { "\n  " } else { "; " };
            why += &format!("{gap}its {name} ends:\n    {text}");
        }
    }
    why
}

/// The last clause of a message about a worker's end.
pub(crate) fn describe_stderr(text: &str) -> String {
    match text.replace('\n', "\n    ") {
        text if text.is_empty() => text,
        text => format!("; its error output ends:\n    {text}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(output: &str) -> String {
        let tail = Tail::default();
        tail.push(output.as_bytes());
        tail.text()
    }

    #[test]
    fn only_the_routines_frames_of_libgfortran_are_kept() {
        let routine = "#1  0x2 in step_\n\tat step.f90:6";
        let output = format!(
            "Backtrace for this error:\n#0  0x1 in ???\n\tat sigaction.c:0\n{routine}\n\
             #2  0x3 in ninf_module_served_0\n\tat 0-step.c:28\n#3  0x4 in main\n\tat main.c:11\n"
        );
        assert_eq!(
            shown(&output),
            format!("Backtrace for this error:\n{routine}")
        );
    }

    #[test]
    fn a_backtrace_and_the_last_words_both_survive_long_output() {
        let (backtrace, page) = (
            format!("{BACKTRACE_HEADING}:\n  f at f.c:1\n"),
            "é\n".repeat(2000),
        );
        let text = shown(&format!(
            "{page}{backtrace}{page}[node:7] [ 0] libc.so.6[0x7f]\nthe end\n"
        ));
        assert!(
            text.contains(&backtrace) && text.ends_with("é\nthe end"),
            "{text}"
        );
        assert!(text.len() <= 2 * SHOWN + backtrace.len());
    }
}
