//! The client with the built-in `local` server, which is this test program run again.

mod common;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use common::*;
use ninf_invoke::{Ending, Event, InvokeServer, JobState, Stream};
use rustix::process::{Pid, getpgid};

/// Starts a server after the shell line `setup`.
fn launch(setup: &str, kind: &str, limit: Duration) -> Result<InvokeServer, ninf_invoke::Error> {
    let script = format!("{setup}; exec \"$0\" \"$@\"");
    built_in(again(&["/bin/sh", "-c", &script]), kind, limit)
}

fn start_after(setup: &str) -> InvokeServer {
    launch(setup, "local", PATIENCE).unwrap()
}

fn start() -> InvokeServer {
    start_after(":")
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
        assert_eq!(stdout(before, worker), format!("out{worker}\n"));
        assert_eq!(stderr(before, worker), format!("err{worker}"));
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
    final_text(&events, JobState::Done);
    server.kill_worker(&job, 0).unwrap();
    server.destroy_job(&job).unwrap();
}

#[test]
fn any_bytes_and_the_secret_arrive_exactly() {
    let server = start();
    let bytes: Vec<u8> = (1..=255)
        .chain(*b"\r\nJOB_CREATE_END\r\nEXIT\r\n%41 ")
        .collect();
    let base = Folder::new();
    let directory = base.path("a b\n$c");
    std::fs::create_dir(&directory).unwrap();
    let script = r#"printf %s "$0" "$VALUE" "$NINF_SECRET" "${PWD##*/}"; cat /proc/$$/cmdline >&2"#;
    let mut request = shell(script, 1);
    request.arguments.push(OsString::from_vec(bytes.clone()));
    request
        .environment
        .push(("VALUE".into(), OsString::from_vec(bytes.clone())));
    request.work_directory = Some(directory);
    request.secret = Some("hush\nhush".into());
    let events = run_job(&server, &request);
    assert_eq!(
        output(&events, Some(0), Stream::Stdout),
        [&bytes[..], &bytes, b"hush\nhush", b"a b\n$c"].concat()
    );
    let command_line =
        String::from_utf8_lossy(&output(&events, Some(0), Stream::Stderr)).into_owned();
    says(&command_line, &[script]);
    assert!(!format!("{command_line}{request:?}").contains("hush"));
}

#[test]
fn workers_inherit_the_surroundings_but_not_the_role() {
    let server = start_after("export KEPT=yes; cd /usr; echo noise");
    let script = "echo $KEPT $PWD ${NINF_INVOKE_SERVER-unset}; readlink /proc/$$/fd/0";
    let events = run_job(&server, &shell(script, 1));
    assert_eq!(stdout(&events, 0), "yes /usr unset\n/dev/null\n");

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
    let inherited = succeed(Command::new("ls").args(["-l", "/proc/self/fd"]));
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
    says(
        &server.kill_worker(&job, 2).unwrap_err(),
        &["only 2 workers"],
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
    let events = run_job(&server, &shell(script, 1));
    let printed = stdout(&events, 0);
    let pids: Vec<_> = printed.lines().collect();
    kill(pids[1]);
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
        let events = run_job(&server, &request);
        says(&endings(&events)[0], &[why]);
        final_text(&events, JobState::Failed);
    }
}

#[test]
fn a_bad_job_is_refused_and_the_server_stays() {
    let server = start();
    refuses(&server, &shell("", 0), "from 1 to 65536");
    refuses(
        &server,
        &shell(&"x".repeat(2 << 20), 1),
        "longer than 1048576",
    );
    for name in ["count", "JOB_CREATE_END", "a b", "a\nEXIT", ""] {
        let mut request = shell("", 1);
        request.options.push((name.into(), "".into()));
        refuses(&server, &request, "option name");
    }
    let mut request = shell("", 1);
    request.backend = ninf_invoke::Backend::Mpi;
    request
        .options
        .push(("ssh_MPIcommand".into(), "'mpirun".into()));
    refuses(&server, &request, "a quote is not closed");
    assert_eq!(
        endings(&run_job(&server, &shell("", 1))),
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
    assert_eq!(stdout(&polite, 0), "bye\n");
    assert_eq!(endings(&polite), [Ending::Exited(4)]);
    assert_eq!(
        endings(&stubborn.try_iter().collect::<Vec<_>>()),
        [Ending::Signalled(9)]
    );
    assert!(!exists(server_pid), "the server was not reaped");
}

#[test]
fn workers_end_with_a_signalled_server() {
    for signal in [Signal::TERM, Signal::HUP, Signal::KILL] {
        ninf_invoke::serve_if_asked();
        let temporary = Folder::new();
        let setup = format!("export TMPDIR={}", temporary.root().display());
        let server = start_after(&setup);
        let script = "mkdir $NINF_SCRATCH; sleep 600 &
            setsid sh -c \"echo $$ $PPID $! \\$\\$; exec sleep 600\" & wait";
        let (_, events) = create(&server, &shell(script, 1));
        let words = next_words(&events);
        // The worker and the server each lead a group.
        for leader in &words[..2] {
            let pid = Pid::from_raw(leader.parse().unwrap()).unwrap();
            assert_eq!(getpgid(Some(pid)), Ok(pid));
        }
        Process::new(&words[1]).signal(signal);
        let events = rest(&events);
        if signal == Signal::KILL {
            assert_lost(&events, "was killed by signal 9");
            assert!(!server.is_alive());
        } else {
            assert_eq!(endings(&events), [Ending::Signalled(15)]);
        }
        words.iter().for_each(assert_ends);
        eventually(|| temporary.names("").is_empty());
        refuses(&server, &shell("", 1), "invoke server `local`");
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
    final_text(&events, JobState::Done);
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
    let first = next_output(&events);
    let (worker, start_of_flood) = first.split_once('\n').unwrap();

    // Unhindered, it would be done in a fraction of this time.
    assert!(!Process::new(worker).ends_within(Duration::from_secs(2)));
    assert_eq!(
        start_of_flood.len() + stdout(&rest(&events), 0).len(),
        20_000_000
    );
}

#[test]
fn more_workers_start_than_the_soft_descriptor_limit_allows() {
    let server = start_after("ulimit -Sn 64");
    let (job, events) = create(&server, &shell("ulimit -Sn; exec sleep 600", 200));
    for _ in 0..200 {
        assert_eq!(next_words(&events), ["64"]);
    }
    server.destroy_job(&job).unwrap();
    assert_eq!(endings(&rest(&events)), vec![Ending::Signalled(15); 200]);
}

#[test]
fn the_hard_descriptor_limit_is_named() {
    let server = start_after("ulimit -n 256");
    let (_, events) = create(&server, &shell("exec sleep 600", 200));
    let Event::WorkerExit { ending, .. } = events.recv_timeout(PATIENCE).unwrap() else {
        panic!("no ending")
    };
    says(&ending, &["the limit of 256 open file descriptors"]);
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
        let error = launch(setup, "local", limit).unwrap_err().to_string();
        says(&error, &[what, "`ninf_runtime::init()` early in main"]);
    }
}

#[test]
fn an_unknown_kind_is_named() {
    let error = launch(":", "lokal", Duration::MAX).unwrap_err();
    says(&error, &["no driver named `lokal`; the kinds are: local"]);
}

#[test]
fn a_hung_server_is_given_up_and_costs_only_its_own_jobs() {
    let other = start();
    let (job, spared) = create(&other, &shell("echo up; exec sleep 600", 1));
    next_words(&spared);
    let hung = launch(":", "local", Duration::from_secs(3)).unwrap();
    let (_, events) = create(&hung, &shell("sleep 600 & echo $PPID $$ $!; wait", 1));
    let pids = next_words(&events);
    Process::new(&pids[0]).stop();
    refuses(&hung, &shell("", 1), "within 3s");
    assert!(!hung.is_alive());
    assert_lost(&rest(&events), "within 3s");
    pids.into_iter().for_each(assert_ends);
    other.destroy_job(&job).unwrap();
    assert_eq!(endings(&rest(&spared)), [Ending::Signalled(15)]);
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
        assert!(exists(&child));
        server.kill_worker(&job, 0).unwrap();
        rest(&events);
        assert_ends(&child);
        assert!(running.iter().all(|(_, _, child)| exists(child)));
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
    let server = start_after(setup);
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
    start_after(&setup)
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
    refuses(
        &server,
        &crowd,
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
