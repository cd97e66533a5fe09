//! Journals on real files: whole, torn, damaged and foreign.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use ninf_model::{Entry, EntryKind, Method};
use tempfile::TempDir;

use super::*;
use crate::data::{Buffer, Repr};
use crate::wire::{Outgoing, Source};
use crate::{Complex64, ErrorKind, Value};

/// The tasks of the sample, in the order in which they ended.
const ORDER: [u64; 4] = [2, 0, 5, 1];
/// What `fill` wrote when each version was defined. They must never change.
const VERSION_1: &[u8] = include_bytes!("version-1.journal");
const SAMPLE: &[u8] = include_bytes!("version-2.journal");

fn routine(name: &str) -> Routine {
    let method = Method::new(Method::DEFAULT, Vec::new());
    let entry = Entry::new("m", name, EntryKind::Function, vec![method.clone()]);
    Routine::new(&entry, &method)
}

fn message(tag: u64, head: &[u8], bulk: Vec<u8>) -> Outgoing {
    Outgoing {
        tag,
        head: head.to_vec(),
        sources: vec![Source::of_buffer(Buffer::from_vec(bulk).into())],
        ..Outgoing::default()
    }
}

fn key(task: u64) -> Key {
    let message = message(7, &task.to_le_bytes(), vec![1, 2, 3]);
    let inputs = Digest::of_message(&message, &[]).unwrap();
    Key { inputs, repeat: 0 }
}

fn files(task: u64) -> Vec<Digest> {
    Vec::from_iter((task == 5).then(|| Digest::of(b"content")))
}

fn outcome(index: u64) -> Outcome {
    Outcome::Returned(match index {
        0 => vec![Value::default(), (-1.5).into(), true.into()],
        1 => return Outcome::Bytes(Buffer::from_vec(b"diverged".to_vec()), None),
        2 => vec![
            Value(Repr::Array {
                order: ninf_model::Order::RowMajor,
                number: ninf_model::Number::I16,
                shape: vec![2, 3],
                buffer: Buffer::from_vec(vec![1i16, 2, 3, 4, 5, -6]),
            }),
            vec![Complex64::new(1.0, -2.0)].into(),
            Vec::<f32>::new().into(),
        ],
        5 => vec![
            Value(Repr::Strings(vec![Some(vec![255]), None, Some(vec![])])),
            Value(Repr::Files(vec![Some("a/b".into()), None])),
            Value(Repr::Encoded(Buffer::from_vec(vec![9u8, 8]))),
        ],
        _ => vec![vec![index; index as usize].into()],
    })
}

fn show(outcome: Outcome) -> String {
    let value = |value: &Value| match &value.0 {
        Repr::Array { shape, .. } => format!("{shape:?} {:?};", value.numbers()),
        Repr::Encoded(buffer) => format!("encoded {:?};", buffer.bytes()),
        other => format!("{other:?};"),
    };
    match outcome {
        Outcome::Returned(values) => values.iter().map(value).collect(),
        Outcome::Bytes(buffer, _) => format!("raised {:?}", buffer.bytes()),
    }
}

fn file(bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sweep.journal");
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

fn open(path: &Path) -> Result<Journal> {
    Journal::open(&JournalOptions::new(path))
}

fn begin(path: &Path, code: &str, choice: Option<OldResults>) -> Result<Journal> {
    let mut options = JournalOptions::new(path);
    options.old_results = choice;
    let mut journal = Journal::open(&options)?;
    journal.begin(&routine("f"), Code::named(code), &options)?;
    Ok(journal)
}

/// Runs the tasks that the journal lacks. Returns how many it had.
fn resume(mut journal: Journal, tasks: &[u64]) -> usize {
    let mut found = 0;
    for &task in tasks {
        let stored = journal.find(key(task), |_| true).unwrap();
        assert!(stored.as_ref().is_none_or(|it| it.files == files(task)));
        match stored.or_else(|| journal.find_indexed(key(task), None, |_| true).unwrap()) {
            Some(stored) => {
                assert_eq!(show(stored.outcome), show(outcome(task)));
                found += 1;
            }
            None => (journal.append(key(task), &files(task), &outcome(task))).unwrap(),
        }
    }
    found
}

fn fill(path: &Path, tasks: &[u64]) -> usize {
    resume(begin(path, "a", None).unwrap(), tasks)
}

/// Where each record of the sample ends, starting with the identity and the epoch.
fn ends() -> Vec<usize> {
    let next = |&at: &usize| Some(at + 40 + usize::from(*SAMPLE.get(at + 8)?));
    std::iter::successors(Some(16), next).skip(1).collect()
}

fn refusal<T>(result: Result<T>) -> String {
    let error = result.err().expect("it should be refused");
    assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    error.to_string()
}

fn refusal_of(bytes: &[u8]) -> String {
    let (_folder, path) = file(bytes);
    let message = refusal(open(&path));
    assert_eq!(fs::read(&path).unwrap(), bytes);
    message
}

#[test]
fn version_1_opens_whole_as_the_work_of_unknown_code() {
    let (_folder, path) = file(VERSION_1);
    assert!(refusal(begin(&path, "a", None)).contains("4 results of unknown code"));
    assert_eq!(fs::read(&path).unwrap(), VERSION_1);
    let run = |choice| resume(begin(&path, "a", choice).unwrap(), &[9, 5, 2, 1, 0]);
    assert_eq!(run(Some(OldResults::Keep)), 4);
    assert_eq!(run(Some(OldResults::Keep)), 5);
    assert_eq!(fs::read(&path).unwrap()[12], 2);
    assert!(refusal(begin(&path, "a", None)).contains("4 results"));
    assert_eq!(run(Some(OldResults::Rerun)), 1);
    assert_eq!(run(None), 5);
}

#[test]
fn results_of_other_code_need_a_choice_and_are_never_lost() {
    let (_folder, path) = file(SAMPLE);
    let run = |code, choice, tasks: &[u64]| resume(begin(&path, code, choice).unwrap(), tasks);
    assert!(refusal(begin(&path, "b", None)).contains("4 results from before the code changed"));
    assert_eq!(fs::read(&path).unwrap(), SAMPLE);
    // A rerun that is interrupted goes on without the choice.
    assert_eq!(run("b", Some(OldResults::Rerun), &[0, 7]), 0);
    assert_eq!(run("b", None, &[0, 1]), 1);
    assert_eq!(run("c", Some(OldResults::Keep), &[0, 1, 2]), 2);
    assert!(refusal(begin(&path, "a", None)).contains("1 result from"));
    assert_eq!(run("a", Some(OldResults::Rerun), &[0, 1, 2, 5, 7]), 4);
}

#[test]
fn version_2_is_read_and_written() {
    let (_folder, path) = file(SAMPLE);
    assert_eq!(fill(&path, &[0, 1, 2, 5]), 4);
    fs::remove_file(&path).unwrap();
    assert_eq!(fill(&path, &ORDER), 0);
    assert_eq!(fs::read(&path).unwrap(), SAMPLE);
}

#[test]
fn a_cut_at_any_byte_loses_only_the_torn_task() {
    for cut in 0..=SAMPLE.len() {
        let (_folder, path) = file(&SAMPLE[..cut]);
        let whole = ends().into_iter().filter(|&end| end <= cut);
        drop(open(&path).unwrap());
        let len = fs::metadata(&path).unwrap().len() as usize;
        assert_eq!(len, whole.clone().next_back().unwrap_or(0));
        assert_eq!(fill(&path, &ORDER), whole.count().saturating_sub(2));
        assert_eq!(fs::read(&path).unwrap(), SAMPLE, "cut at {cut}");
    }
}

#[test]
fn zeros_after_a_power_cut_are_a_torn_end() {
    for kept in [0, 20, 45] {
        let mut bytes = SAMPLE.to_vec();
        bytes[ends()[3] + kept..].fill(0);
        let (_folder, path) = file(&bytes);
        assert_eq!(fill(&path, &ORDER), 2);
        assert_eq!(fs::read(&path).unwrap(), SAMPLE);
    }
}

#[test]
fn damage_before_the_last_body_is_refused_with_its_offset() {
    let ends = ends();
    for at in 16..ends[4] + 40 {
        let mut bytes = SAMPLE.to_vec();
        bytes[at] ^= 0x40;
        let start = ends.iter().rfind(|&&end| end <= at).unwrap_or(&16);
        let message = refusal_of(&bytes);
        assert!(message.contains(&format!("byte {start};")), "{message}");
    }
}

#[test]
fn other_files_are_refused_untouched() {
    assert!(refusal_of(b"x,y\n").contains("other kind of file"));
    assert!(refusal_of(&[0; 100]).contains("other kind of file"));
    let mut newer = SAMPLE[..30].to_vec();
    newer[12] = 3;
    assert!(refusal_of(&newer).contains("version 3"));
    assert!(refusal(open("/dev/null".as_ref())).contains("regular file"));
    let missing = open("/no/such/folder/j".as_ref()).err().unwrap();
    assert_eq!(missing.kind(), ErrorKind::File);
}

#[test]
fn other_sweeps_are_refused() {
    let (_folder, path) = file(SAMPLE);
    let journal = open(&path).unwrap();
    let message = refusal(journal.check(&routine("g"), &JournalOptions::new(&path)));
    assert!(message.contains("m/f()") && message.contains("m/g()"));
    drop(journal);
    assert_eq!(fs::read(&path).unwrap(), SAMPLE);
}

#[test]
fn the_lock_excludes_others_and_stays_out_of_children() {
    let (_folder, path) = file(SAMPLE);
    let journal = open(&path).unwrap();
    assert!(refusal(open(&path)).contains("in use"));
    let held = Command::new("ls")
        .args(["-l", "/proc/self/fd/"])
        .stdin(Stdio::null())
        .output();
    let held = String::from_utf8(held.unwrap().stdout).unwrap();
    assert!(held.contains("/dev/null") && !held.contains("sweep.journal"));
    drop(journal);
    open(&path).unwrap();
}

#[test]
fn flushed_tasks_of_any_size_outlast_a_kill() {
    let (_folder, path) = file(b"");
    let tasks: Vec<u64> = (6..300).chain([100_000, 3]).rev().collect();
    let journal = begin(&path, "a", None).unwrap();
    let mut outcomes = Vec::from_iter(tasks.iter().map(|&task| outcome(task)));
    for (at, outcome) in outcomes.iter_mut().enumerate() {
        journal
            .appender()
            .unwrap()
            .append(key(tasks[at]), at, outcome);
    }
    journal.flush().unwrap();
    for (at, left) in outcomes.into_iter().enumerate() {
        let moved = journal.take_back(at);
        assert_eq!(moved.is_some(), tasks[at] == 100_000);
        assert!(show(moved.unwrap_or(left)) == show(outcome(tasks[at])));
    }
    let (_other, copy) = file(&fs::read(&path).unwrap());
    assert_eq!(fill(&copy, &tasks), tasks.len());
}

#[test]
fn a_queued_task_is_written_without_a_flush() {
    let (_folder, path) = file(&SAMPLE[..ends()[1]]);
    let journal = begin(&path, "a", None).unwrap();
    for (task, end) in ORDER[..2].iter().zip(&ends()[2..]) {
        (journal.appender().unwrap()).append(key(*task), 0, &mut outcome(*task));
        let is_written = (0..60_000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(1));
            fs::read(&path).unwrap() == SAMPLE[..*end]
        });
        assert!(is_written);
    }
}

#[test]
fn every_part_of_the_inputs_counts() {
    let of = |tag, head: &[u8], last| {
        let mut bulk = vec![0; 100_000];
        bulk[99_999] = last;
        Digest::of_message(&message(tag, head, bulk), &[]).unwrap()
    };
    assert_eq!(of(1, b"a", 0), of(1, b"a", 0));
    for other in [of(2, b"a", 0), of(1, b"b", 0), of(1, b"a", 1)] {
        assert_ne!(of(1, b"a", 0), other);
    }
}

#[test]
fn a_body_is_read_exactly_or_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..20_000 {
        let (mut body, mut again) = (Vec::new(), Vec::new());
        let task = ORDER[round % 4];
        outcome::write(&mut body, &files(task), &outcome(task));
        let at = random.usize(..body.len());
        body[at] = [random.u8(..8), random.u8(..)][round / 4 % 2];
        if let Ok(read) = outcome::read(&body) {
            outcome::write(&mut again, &read.files, &read.outcome);
            assert_eq!(again, body);
        }
    }
}
