//! Workers that cannot start, and what the user is told.

use ninf_runtime::ErrorKind;
use support::*;

use crate::common::{cannot_start, quoted, worker};
use crate::routines::pid;

/// Builds a program that needs a library, which is then deleted.
fn needing(bed: &Bed, library: &str, version: &str) -> std::path::PathBuf {
    bed.file("library.c", "int answer(void) { return 0; }");
    bed.file(
        "main.c",
        "int answer(void); int main() { return answer(); }",
    );
    bed.file("versions", format!("{version} {{ global: answer; }};"));
    bed.run(&format!(
        "cc -shared -fPIC -Wl,-soname,{library},--version-script,versions -o library.so library.c
         cc -o program main.c ./library.so
         rm library.so"
    ));
    bed.path("program")
}

#[track_caller]
fn launch_fails(site: &ninf_runtime::Site, words: &[&str]) {
    let error = cannot_start(site, words);
    assert_eq!(error.kind(), ErrorKind::Launch, "{error}");
}

#[test]
#[ignore = "needs sshd"]
fn a_failing_setup_line_is_shown_with_its_output() {
    let bed = Bed::new();
    let lines = "setup = ['true', 'module load openblas', 'true']";
    let words = ["plain", "module load openblas", "not found", "127"];
    launch_fails(&bed.ssh("plain", lines), &words);
}

#[test]
#[ignore = "needs sshd"]
fn the_end_of_a_talkative_login_is_kept_for_the_message() {
    let bed = Bed::new();
    let site = bed.ssh("talkative", "setup = ['exit 3']");
    let error = cannot_start(&site, &["talkative", "Notice 2000"]).to_string();
    assert!(error.len() < 10_000, "{} bytes", error.len());
}

#[test]
#[ignore = "needs sshd"]
fn a_missing_shared_library_is_named() {
    let bed = Bed::new();
    let program = needing(&bed, "libgone.so.1", "GONE_1");
    let site = bed.ssh("plain", "").with_program(program);
    launch_fails(&site, &["plain", "libgone.so.1", "setup"]);
}

#[test]
#[ignore = "needs sshd"]
fn too_old_a_c_library_is_named() {
    let bed = Bed::new();
    let program = needing(&bed, "libm.so.6", "GLIBC_2.999");
    let site = bed.ssh("plain", "").with_program(program);
    launch_fails(&site, &["plain", "GLIBC_2.999", "too old"]);
}

#[test]
#[ignore = "needs sshd"]
fn a_wrong_architecture_is_named() {
    let bed = Bed::new();
    bed.run("echo 'int main() {}' | cc -x c -o program -");
    let mut program = bed.bytes("program");
    program[18] = 243; // The ELF header's processor: RISC-V.
    let program = bed.file("program", program);
    let site = bed.ssh("plain", "").with_program(program);
    let words = ["plain", "riscv", std::env::consts::ARCH, "builds"];
    launch_fails(&site, &words);
}

#[test]
#[ignore = "needs sshd"]
fn wrong_paths_are_named() {
    let bed = Bed::new();
    let site = bed.ssh("plain", "executable = '/no/such/program'");
    launch_fails(&site, &["plain", "/no/such/program"]);
    let site = bed.ssh("plain", "");
    let lost = site.with_work_directory("/no/such/folder");
    launch_fails(&lost, &["plain", "/no/such/folder"]);
    worker(&site);
}

#[test]
#[ignore = "needs sshd"]
fn a_death_before_the_first_message_has_host_status_and_last_words() {
    let bed = Bed::new();
    let dying = "echo no licence left >&2; exit 7";
    let script = bed.script("program", dying);
    let words = ["inner", "status 7", "no licence left"];
    launch_fails(&bed.ssh("inner", "").with_program(&script), &words);
    let there = format!("executable = {}", quoted(script));
    launch_fails(&bed.ssh("inner", &there), &words);

    // This one lets the login finish, and dies only as a worker.
    let lines = format!(
        "[ -n \"$NINF_WORKER\" ] || exec {}\n{dying}",
        again_in_shell()
    );
    let there = format!("executable = {}", quoted(bed.script("worker", &lines)));
    launch_fails(&bed.ssh("inner", &there), &words);
}

#[test]
#[ignore = "needs sshd"]
fn a_mismatched_build_costs_only_its_own_worker() {
    let bed = Bed::new();
    let site = bed.ssh("walled", "");
    let other = site.with_program(example("pi")).handle().unwrap();
    let result = pid::remote(&other).call();
    fails(result, ErrorKind::UnknownEntry, &["pid", "hits"]);
    worker(&site);
}
