//! The client with the built-in `local` server, which is this test program run again.

mod common;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use common::*;
use ninf_invoke::{Ending, Event, InvokeServer, JobState, Launch, Stream};
use rustix::process::{Pid, Signal, getpgid, kill_process};

/// Runs the calling test again, after the shell line `setup`, as far as this call.
fn launch(setup: &str, kind: &str) -> Launch {
    ninf_invoke::serve_if_asked();
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{setup}; exec \"$0\" \"$@\"")]);
    command.arg(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    Launch::BuiltIn {
        command,
        kind: kind.into(),
    }
}

fn start() -> InvokeServer {
    InvokeServer::start(launch(":", "local"), PATIENCE).unwrap()
}

fn endings(events: &[Event]) -> Vec<Ending> {
    let mut exits = Vec::new();
    for event in events {
        if let Event::WorkerExit { index, ending } = event {
            exits.push((*index, ending.clone()));
        }
    }
    exits.sort_by_key(|(index, _)| *index);
    exits.into_iter().map(|(_, ending)| ending).collect()
}

fn final_state(events: &[Event]) -> JobState {
    match events.last() {
        Some(Event::Status { state, .. }) => *state,
        other => panic!("the last event is {other:?}"),
    }
}

/// The words of the next line that a worker prints.
fn next_words(events: &Receiver<Event>) -> Vec<String> {
    loop {
        if let Event::Output { bytes, .. } = events.recv_timeout(PATIENCE).unwrap() {
            return String::from_utf8(bytes)
                .unwrap()
                .split_whitespace()
                .map(Into::into)
                .collect();
        }
    }
}

fn pid(word: &str) -> Pid {
    Pid::from_raw(word.parse().unwrap()).unwrap()
}

#[test]
fn each_worker_has_its_own_output_and_then_its_ending() {
    let server = start();
    let script = "i=$NINF_WORKER_INDEX; echo out$i; printf err$i >&2; ulimit -c 0
        [ $i = 2 ] && kill -SEGV $$; exit $((i * 3))";
    let (job, events) = create(&server, &shell(script, 3));
    let events = rest(&events);
    for worker in 0..3 {
        let is_end =
            |event: &Event| matches!(event, Event::WorkerExit { index, .. } if *index == worker);
        let before = &events[..events.iter().position(is_end).unwrap()];
        assert_eq!(
            output(before, Some(worker), Stream::Stdout),
            format!("out{worker}\n").as_bytes()
        );
        assert_eq!(
            output(before, Some(worker), Stream::Stderr),
            format!("err{worker}").as_bytes()
        );
    }
    let told: Vec<_> = endings(&events).iter().map(Ending::to_string).collect();
    assert_eq!(
        told,
        [
            "exited with status 0",
            "exited with status 3",
            "was killed by signal 11 (SIGSEGV)"
        ]
    );
    assert_eq!(final_state(&events), JobState::Done);
    server.kill_worker(&job, 0).unwrap();
    server.destroy_job(&job).unwrap();
}

#[test]
fn any_bytes_and_the_secret_arrive_exactly() {
    let server = start();
    let bytes: Vec<u8> = (1..=255)
        .chain(*b"\r\nJOB_CREATE_END\r\nEXIT\r\n%41 ")
        .collect();
    let base = tempfile::tempdir().unwrap();
    let directory = base.path().join("a b\n$c");
    std::fs::create_dir(&directory).unwrap();
    let script = r#"printf %s "$0" "$VALUE" "$NINF_SECRET" "${PWD##*/}"; cat /proc/$$/cmdline >&2"#;
    let mut request = shell(script, 1);
    request.arguments.push(OsString::from_vec(bytes.clone()));
    request
        .environment
        .push(("VALUE".into(), OsString::from_vec(bytes.clone())));
    request.work_directory = Some(directory);
    request.secret = Some("hush\nhush".into());
    let events = rest(&create(&server, &request).1);
    assert_eq!(
        output(&events, Some(0), Stream::Stdout),
        [&bytes[..], &bytes, b"hush\nhush", b"a b\n$c"].concat()
    );
    let command_line =
        String::from_utf8_lossy(&output(&events, Some(0), Stream::Stderr)).into_owned();
    assert_has(&command_line, script);
    assert!(!format!("{command_line}{request:?}").contains("hush"));
}

#[test]
fn workers_inherit_the_surroundings_but_not_the_role() {
    let server = InvokeServer::start(
        launch("export KEPT=yes; cd /usr; echo noise", "local"),
        PATIENCE,
    )
    .unwrap();
    let script = "echo $KEPT $PWD ${NINF_INVOKE_SERVER-unset}; readlink /proc/$$/fd/0";
    let events = rest(&create(&server, &shell(script, 1)).1);
    assert_eq!(
        output(&events, Some(0), Stream::Stdout),
        b"yes /usr unset\n/dev/null\n"
    );

    let request = shell("echo $$; exec sleep 600", 1);
    let worker = &next_words(&create(&server, &request).1)[0];
    let pipes = |process: &str| -> Vec<_> {
        let entries = std::fs::read_dir(format!("/proc/{process}/fd"))
            .unwrap()
            .flatten();
        let links = entries.filter_map(|entry| std::fs::read_link(entry.path()).ok());
        links
            .filter(|link| link.to_string_lossy().starts_with("pipe:"))
            .collect()
    };
    // Pipes that this test itself inherited, such as a build tool's, are not the server's doing.
    let inherited = Command::new("ls")
        .args(["-l", "/proc/self/fd"])
        .output()
        .unwrap()
        .stdout;
    let inherited = String::from_utf8(inherited).unwrap();
    let own = pipes(worker)
        .into_iter()
        .filter(|pipe| !inherited.contains(pipe.to_str().unwrap()));
    assert_eq!(own.count(), 2);
}

#[test]
fn one_worker_can_be_killed_and_its_scratch_directory_goes() {
    let server = start();
    let script = r#"mkdir -m 700 "$NINF_SCRATCH"; touch "$NINF_SCRATCH/file"
        echo $NINF_WORKER_INDEX $NINF_SCRATCH; exec sleep 600"#;
    let (job, events) = create(&server, &shell(script, 2));
    let mut workers = [next_words(&events), next_words(&events)];
    workers.sort();
    let scratch = workers.each_ref().map(|words| Path::new(&words[1]));
    assert_has(
        &server.kill_worker(&job, 2).unwrap_err().to_string(),
        "only 2 workers",
    );

    server.kill_worker(&job, 1).unwrap();
    let exit = std::iter::repeat_with(|| events.recv_timeout(PATIENCE).unwrap())
        .find(|event| matches!(event, Event::WorkerExit { .. }));
    assert_eq!(
        exit,
        Some(Event::WorkerExit {
            index: 1,
            ending: Ending::Signalled(9)
        })
    );
    assert_eq!(scratch.map(Path::exists), [true, false]);

    server.destroy_job(&job).unwrap();
    assert_eq!(endings(&rest(&events)), [Ending::Signalled(15)]);
    assert!(!scratch[0].parent().unwrap().exists());
}

#[test]
fn a_grandchild_with_the_pipe_does_not_delay_the_ending() {
    let server = start();
    // The second is left alone, as the invoke server of a routine that is a client would be.
    let script = "sleep 600 & echo $!
        { NINF_FAMILY=spared setsid sh -c 'echo $$; exec sleep 600 >&2' & } | head -1";
    let events = rest(&create(&server, &shell(script, 1)).1);
    let printed = String::from_utf8(output(&events, Some(0), Stream::Stdout)).unwrap();
    let pids: Vec<_> = printed.lines().map(pid).collect();
    kill_process(pids[1], Signal::KILL).unwrap();
    assert_eq!(endings(&events), [Ending::Exited(0)]);
    assert_ends(pids[0]);
}

#[test]
fn a_worker_that_cannot_start_says_why() {
    let server = start();
    let mut no_program = shell("", 1);
    no_program.executable = "/no/such/program".into();
    let mut no_directory = shell("", 1);
    no_directory.work_directory = Some("/no/such/directory".into());
    for (request, why) in [
        (
            no_program,
            "could not be started: /no/such/program: No such file",
        ),
        (no_directory, "the work directory /no/such/directory"),
        (shell("\0", 1), "nul byte"),
    ] {
        let events = rest(&create(&server, &request).1);
        assert_has(&endings(&events)[0].to_string(), why);
        assert_eq!(final_state(&events), JobState::Failed);
    }
}

#[test]
fn a_bad_job_is_refused_and_the_server_stays() {
    let server = start();
    assert_has(&refusal(&server, &shell("", 0)), "from 1 to 65536");
    assert_has(
        &refusal(&server, &shell(&"x".repeat(2 << 20), 1)),
        "longer than 1048576",
    );
    for name in ["count", "JOB_CREATE_END", "a b", "a\nEXIT", ""] {
        let mut request = shell("", 1);
        request.options.push((name.into(), "".into()));
        assert_has(&refusal(&server, &request), "option name");
    }
    let mut request = shell("", 1);
    request.backend = ninf_invoke::Backend::Mpi;
    request
        .options
        .push(("ssh_MPIcommand".into(), "'mpirun".into()));
    assert_has(&refusal(&server, &request), "a quote is not closed");
    assert_eq!(
        endings(&rest(&create(&server, &shell("", 1)).1)),
        [Ending::Exited(0)]
    );
}

#[test]
fn dropping_ends_even_stubborn_workers_and_delivers_their_last_words() {
    let server = start();
    let (_, polite) = create(
        &server,
        &shell(
            "trap 'echo bye; exit 4' TERM; echo up; while :; do :; done",
            1,
        ),
    );
    let (_, stubborn) = create(
        &server,
        &shell("trap '' TERM; echo $PPID; exec sleep 600", 1),
    );
    next_words(&polite);
    let server_pid = &next_words(&stubborn)[0];
    drop(server);
    let polite: Vec<_> = polite.try_iter().collect();
    assert_eq!(output(&polite, Some(0), Stream::Stdout), b"bye\n");
    assert_eq!(endings(&polite), [Ending::Exited(4)]);
    assert_eq!(
        endings(&stubborn.try_iter().collect::<Vec<_>>()),
        [Ending::Signalled(9)]
    );
    assert!(
        !Path::new("/proc").join(server_pid).exists(),
        "the server was not reaped"
    );
}

#[test]
fn workers_end_with_a_signalled_server() {
    for signal in [Signal::TERM, Signal::HUP, Signal::KILL] {
        ninf_invoke::serve_if_asked();
        let temporary = tempfile::tempdir().unwrap();
        let setup = format!("export TMPDIR={}", temporary.path().display());
        let server = InvokeServer::start(launch(&setup, "local"), PATIENCE).unwrap();
        let script = "mkdir $NINF_SCRATCH; sleep 600 &
            setsid sh -c \"echo $$ $PPID $! \\$\\$; exec sleep 600\" & wait";
        let (_, events) = create(&server, &shell(script, 1));
        let words = next_words(&events);
        let (worker, server_pid) = (pid(&words[0]), pid(&words[1]));
        assert_eq!(
            (getpgid(Some(worker)), getpgid(Some(server_pid))),
            (Ok(worker), Ok(server_pid))
        );
        kill_process(server_pid, signal).unwrap();
        let events = rest(&events);
        if signal == Signal::KILL {
            assert_lost(&events, "was killed by signal 9");
            assert!(!server.is_alive());
        } else {
            assert_eq!(endings(&events), [Ending::Signalled(15)]);
        }
        assert_ends(worker);
        assert_ends(server_pid);
        assert_ends(pid(&words[2]));
        assert_ends(pid(&words[3]));
        eventually(|| temporary.path().read_dir().unwrap().count() == 0);
        assert_has(&refusal(&server, &shell("", 1)), "invoke server `local`");
    }
}

#[test]
fn a_handler_may_make_requests_and_drop_the_server() {
    let slot = Arc::new(Mutex::new(Some(start())));
    let (sender, inner_events) = mpsc::channel();
    let own = slot.clone();
    let handler = move |event| {
        if matches!(event, Event::Output { .. })
            && let Some(server) = own.lock().unwrap().take()
        {
            sender
                .send(create(&server, &shell("exec sleep 600", 1)).1)
                .unwrap();
        }
    };
    slot.lock()
        .unwrap()
        .as_ref()
        .unwrap()
        .create_job(&shell("exec yes", 1), Box::new(handler))
        .unwrap();
    let events = rest(&inner_events.recv_timeout(PATIENCE).unwrap());
    assert_eq!(final_state(&events), JobState::Done);
}

#[test]
fn a_slow_handler_holds_the_worker_back_and_loses_nothing() {
    let server = start();
    let (sender, events) = mpsc::sync_channel(0);
    let script = "echo $$; head -c 20000000 /dev/zero | tr '\\0' x";
    server
        .create_job(
            &shell(script, 1),
            Box::new(move |event| drop(sender.send(event))),
        )
        .unwrap();
    let first = std::iter::repeat_with(|| events.recv_timeout(PATIENCE).unwrap())
        .find_map(|event| match event {
            Event::Output { bytes, .. } => Some(String::from_utf8(bytes).unwrap()),
            _ => None,
        })
        .unwrap();
    let (worker, start_of_flood) = first.split_once('\n').unwrap();

    // Unhindered, it would be done in a fraction of this time.
    let process =
        rustix::process::pidfd_open(pid(worker), rustix::process::PidfdFlags::empty()).unwrap();
    let mut ended = [rustix::event::PollFd::new(
        &process,
        rustix::event::PollFlags::IN,
    )];
    assert_eq!(
        rustix::event::poll(
            &mut ended,
            Some(&Duration::from_secs(2).try_into().unwrap())
        ),
        Ok(0)
    );
    assert_eq!(
        start_of_flood.len() + output(&rest(&events), Some(0), Stream::Stdout).len(),
        20_000_000
    );
}

#[test]
fn more_workers_start_than_the_soft_descriptor_limit_allows() {
    let server = InvokeServer::start(launch("ulimit -Sn 64", "local"), PATIENCE).unwrap();
    let (job, events) = create(&server, &shell("ulimit -Sn; exec sleep 600", 200));
    for _ in 0..200 {
        assert_eq!(next_words(&events), ["64"]);
    }
    server.destroy_job(&job).unwrap();
    assert_eq!(endings(&rest(&events)), vec![Ending::Signalled(15); 200]);
}

#[test]
fn the_hard_descriptor_limit_is_named() {
    let server = InvokeServer::start(launch("ulimit -n 256", "local"), PATIENCE).unwrap();
    let (_, events) = create(&server, &shell("exec sleep 600", 200));
    let Event::WorkerExit { ending, .. } = events.recv_timeout(PATIENCE).unwrap() else {
        panic!("no ending")
    };
    assert_has(
        &ending.to_string(),
        "the limit of 256 open file descriptors",
    );
}

#[test]
fn a_program_that_never_serves_is_told_to_call_init() {
    for (setup, limit, what) in [
        (
            "echo usage: solve FILE >&2; exit 2",
            PATIENCE,
            "exited with status 2\nits last output:\n  usage: solve FILE",
        ),
        (
            "exec sleep 600",
            Duration::from_millis(200),
            "did not answer QUERY_FEATURES within 200ms",
        ),
    ] {
        let error = InvokeServer::start(launch(setup, "local"), limit)
            .unwrap_err()
            .to_string();
        assert_has(&error, what);
        assert_has(&error, "`ninf_runtime::init()` early in main");
    }
}

#[test]
fn an_unknown_kind_is_named() {
    let error = InvokeServer::start(launch(":", "lokal"), Duration::MAX).unwrap_err();
    assert_has(
        &error.to_string(),
        "no driver named `lokal`; the kinds are: local",
    );
}

#[test]
fn a_hung_server_is_given_up_and_costs_only_its_own_jobs() {
    let other = start();
    let (job, spared) = create(&other, &shell("echo up; exec sleep 600", 1));
    next_words(&spared);
    let hung = InvokeServer::start(launch(":", "local"), Duration::from_secs(3)).unwrap();
    let (_, events) = create(&hung, &shell("sleep 600 & echo $PPID $$ $!; wait", 1));
    let pids: Vec<_> = next_words(&events).iter().map(|word| pid(word)).collect();
    kill_process(pids[0], Signal::STOP).unwrap();
    let status = format!("/proc/{}/status", pids[0].as_raw_nonzero());
    eventually(|| {
        std::fs::read_to_string(&status)
            .unwrap()
            .contains("(stopped)")
    });
    assert_has(&refusal(&hung, &shell("", 1)), "within 3s");
    assert!(!hung.is_alive());
    assert_lost(&rest(&events), "within 3s");
    pids.into_iter().for_each(assert_ends);
    other.destroy_job(&job).unwrap();
    assert_eq!(endings(&rest(&spared)), [Ending::Signalled(15)]);
}

fn is_alive(word: &str) -> bool {
    Path::new("/proc").join(word).exists()
}

#[test]
fn a_workers_descendants_end_with_it_and_not_before() {
    let server = start();
    let start = |launcher: &str| {
        // The subshell ends at once, and so leaves an orphan.
        let script = format!("({launcher} sh -c 'echo $$; exec sleep 600' &); exec sleep 600");
        let (job, events) = create(&server, &shell(&script, 1));
        let child = next_words(&events).remove(0);
        (job, events, child)
    };
    // The first has no variable to be known by, so it must not be taken for the others'.
    let mut running = Vec::from(["setsid env -i", "setsid", "timeout 600"].map(start));
    while let Some((job, events, child)) = running.pop() {
        assert!(is_alive(&child));
        server.kill_worker(&job, 0).unwrap();
        rest(&events);
        assert_ends(pid(&child));
        assert!(running.iter().all(|(_, _, child)| is_alive(child)));
    }
}

fn asking(script: &str, count: u32, options: &[(&str, &str)]) -> ninf_invoke::JobRequest {
    let mut request = shell(script, count);
    request.options = (options.iter().map(|&(n, v)| (n.into(), v.into()))).collect();
    request
}

#[test]
fn thread_counts_are_a_share_of_the_cores_unless_the_user_sets_them() {
    let setup =
        "unset OMP_NUM_THREADS OPENBLAS_NUM_THREADS RAYON_NUM_THREADS; export MKL_NUM_THREADS=7";
    let server = InvokeServer::start(launch(setup, "local"), PATIENCE).unwrap();
    let counts = |workers, own: &[(&str, &str)]| {
        let script =
            "echo $OMP_NUM_THREADS,$OPENBLAS_NUM_THREADS,$MKL_NUM_THREADS,$RAYON_NUM_THREADS";
        let mut job = asking(script, 1, &[("ninf_host_workers", workers)]);
        job.environment = own.iter().map(|&(n, v)| (n.into(), v.into())).collect();
        next_words(&create(&server, &job).1).remove(0)
    };
    let half = (std::thread::available_parallelism().unwrap().get() / 2).max(1);
    assert_eq!(counts("2", &[]), format!("{half},{half},7,{half}"));
    assert_eq!(counts("60000", &[]), "1,1,7,1");
    assert_eq!(counts("60000", &[("OMP_NUM_THREADS", "5")]), "5,,7,1");
    assert_eq!(counts("1", &[]), ",,7,");
}

const SHOW_GPUS: &str =
    "echo $CUDA_VISIBLE_DEVICES/$HIP_VISIBLE_DEVICES/$ROCR_VISIBLE_DEVICES; exec sleep 600";

fn with_gpus(lists: &str) -> InvokeServer {
    let setup = format!(
        "unset CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES; export {lists}"
    );
    InvokeServer::start(launch(&setup, "local"), PATIENCE).unwrap()
}

#[test]
fn a_new_worker_takes_the_gpus_that_are_free() {
    let server = with_gpus("CUDA_VISIBLE_DEVICES=a,b,c,d,e,f");
    let start = || create(&server, &asking(SHOW_GPUS, 1, &[("ninf_gpus", "2")]));
    let jobs = [start(), start(), start()];
    let lists = jobs.each_ref().map(|job| next_words(&job.1).remove(0));
    assert_eq!(lists, ["a,b//", "c,d//", "e,f//"]);
    // It is asked for before the one that it replaces has ended.
    let (_, replacement) = start();
    server.destroy_job(&jobs[1].0).unwrap();
    assert_eq!(next_words(&replacement), ["c,d//"]);

    let crowd = asking(
        SHOW_GPUS,
        1,
        &[("ninf_gpus", "2"), ("ninf_site_workers", "4")],
    );
    assert_has(
        &refusal(&server, &crowd),
        "need 8 GPU(s), but CUDA_VISIBLE_DEVICES lists 6",
    );
    let mut chosen = asking(SHOW_GPUS, 1, &[("ninf_gpus", "1")]);
    chosen.environment = vec![("CUDA_VISIBLE_DEVICES".into(), "a".into())];
    assert_eq!(next_words(&create(&server, &chosen).1), ["a//"]);
}

#[test]
fn hip_counts_within_what_rocr_leaves_visible() {
    for (lists, expected) in [
        ("ROCR_VISIBLE_DEVICES=4,5", ["//4", "//5"]),
        (
            "ROCR_VISIBLE_DEVICES=0,1 HIP_VISIBLE_DEVICES=0,1",
            ["/0/0", "/0/1"],
        ),
        (
            "ROCR_VISIBLE_DEVICES=4,5,6 HIP_VISIBLE_DEVICES=1,2",
            ["/1/4,5,6", "/2/4,5,6"],
        ),
    ] {
        let server = with_gpus(lists);
        let start = || create(&server, &asking(SHOW_GPUS, 1, &[("ninf_gpus", "1")])).1;
        assert_eq!(
            [start(), start()].map(|it| next_words(&it).remove(0)),
            expected
        );
    }
}
