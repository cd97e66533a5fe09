//! The backtrace in the error of a routine that crashes.

use ninf_runtime::{Arg, ErrorKind};
use support::*;

const DEBUG: &str = "export CFLAGS=-g CXXFLAGS=-g FFLAGS=-g";

pub fn built(module: &str) -> Project {
    let project = Project::copy_of("tests/c/crashes");
    project.run(&format!("{DEBUG}; ninf build {module}.idl"));
    project
}

/// `FILE:LINE` for the line that ends with the comment `mark`.
pub fn place(project: &Project, file: &str, mark: &str) -> String {
    let is_marked = |line: &str| {
        line.ends_with(&format!("/* {mark} */")) || line.ends_with(&format!("! {mark}"))
    };
    let at = project.read(file).lines().position(is_marked).unwrap();
    format!("{file}:{}", at + 1)
}

/// The error alone, without what the worker's own output has shown before it.
#[track_caller]
fn error_of(project: &Project, words: &str) -> String {
    let printed = project.refuse(&format!("ninf call {words}"));
    printed[printed.find("error: ").unwrap()..].to_owned()
}

#[track_caller]
fn assert_frames(error: &str, signal: &str, places: &[String]) {
    says(&error, &[signal]);
    let mut rest = error;
    for place in places {
        let end = rest.match_indices(place.as_str()).find_map(|(at, _)| {
            let after = &rest[at + place.len()..];
            (after.is_empty() || after.starts_with(['\n', ' '])).then_some(after)
        });
        rest = end.unwrap_or_else(|| panic!("no {place} in {error}"));
    }
    for noise in ["ninf_runtime", "ninf_glue", "ninf_serve", "rustc", "clone"] {
        assert!(!error.contains(noise), "{error}");
    }
}

#[test]
fn each_kind_of_crash_names_its_line() {
    let project = built("crashes");
    for (how, signal, words) in [
        ("divide", "SIGFPE", "fault at "),
        ("trap", "SIGILL", "fault at "),
        ("assert", "SIGABRT", "assert_fail in libc.so"),
        ("bus", "SIGBUS", "fault at "),
        ("jump", "SIGSEGV", "fault at "),
        ("descend", "SIGSEGV", "the stack overflowed"),
        ("overrun", "SIGSEGV", "overrun at "),
        ("thread", "SIGSEGV", "in_thread at "),
        ("heap", "SIGABRT", "free in libc.so"),
    ] {
        // Other processors trap, call and return in ways of their own.
        if cfg!(not(target_arch = "x86_64")) && ["divide", "trap", "jump", "overrun"].contains(&how)
        {
            continue;
        }
        let error = error_of(&project, &format!("crashes fault how={how}"));
        assert_frames(&error, signal, &[place(&project, "faults.c", how)]);
        says(&error, &[words]);
        assert!(error.lines().count() < 10, "{error}");
    }
}

#[test]
fn rust_and_c_clients_get_the_line_of_a_body() {
    let client = ninf_runtime::init().unwrap();
    let project = built("crashes");
    let store = [place(&project, "crashes.idl", "store")];
    let site = client.site("local").unwrap().with_output(|_| {});
    let handle = site.with_program(project.path("crashes")).handle().unwrap();
    let routine = handle.routine("crashes/in_body").unwrap();
    let error = routine.remote(&handle, vec![Arg::input(8)]).call();
    let error = error.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WorkerLost);
    assert_frames(&error.to_string(), "SIGSEGV", &store);

    project.write(
        "client.c",
        r#"#include "grpc.h"
        int main(void) {
            grpc_function_handle_t handle;
            grpc_initialize("client.conf");
            grpc_function_handle_default(&handle, "crashes/in_body");
            grpc_call(&handle, 8L);
            grpc_perror_np("client");
            return grpc_finalize() + 1;
        }"#,
    );
    project.write(
        "client.conf",
        "<CLIENT>\nhandling_signals SIGSEGV SIGABRT\n</CLIENT>\n\
         <SERVER_DEFAULT>\nredirect_outerr false\ncoreDumpSize 0\n</SERVER_DEFAULT>\n",
    );
    let error = project.refuse("ng_cc -o client client.c; ./client");
    assert_frames(&error, "SIGSEGV", &store);
}

#[test]
fn a_heap_that_stays_locked_delays_the_error_but_does_not_stop_it() {
    let project = built("crashes");
    // With one arena, the backtrace needs the lock that the routine holds.
    project.refuses(
        "MALLOC_ARENA_MAX=1 ninf call crashes fault how=heap",
        &["SIGABRT", "there is no backtrace"],
    );
}

#[test]
#[ignore = "needs gfortran and g++"]
fn fortran_and_cpp_have_their_own_names() {
    let project = built("languages");
    let error = error_of(&project, "languages raise_up k=1");
    assert_frames(
        &error,
        "SIGABRT",
        &[place(&project, "thrower.cpp", "throw")],
    );
    says(&error, &["deep::check(int) at "]);

    let places = ["cell", "poke"].map(|mark| place(&project, "poke.f90", mark));
    let error = error_of(&project, "languages poke k=2000000000");
    assert_frames(&error, "SIGSEGV", &places);
    project.run("FFLAGS='-g -O0' ninf build languages.idl");
    let error = error_of(&project, "languages poke k=2000000000");
    says(&error, &["cells::set at "]);
    project.run("FFLAGS='-g -fbacktrace' ninf build languages.idl");
    let error = error_of(&project, "languages poke k=2000000000");
    assert_frames(&error, "SIGSEGV", &places);
}

#[test]
#[ignore = "needs sshd and Slurm"]
fn the_backtrace_comes_back_from_other_sites() {
    let project = built("crashes");
    for site in ["ssh://plain", "slurm"] {
        let error = error_of(&project, &format!("crashes fault how=heap --on {site}"));
        assert_frames(&error, "SIGABRT", &[place(&project, "faults.c", "heap")]);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn any_rank_gives_its_backtrace() {
    let project = built("ranks");
    for victim in [0, 1] {
        let error = error_of(&project, &format!("ranks fall victim={victim} --ranks 2"));
        let place = place(&project, "ranks.idl", "rank");
        assert_frames(&error, "Segmentation fault", &[place]);
    }
}
