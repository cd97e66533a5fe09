//! What reaches the far side before a worker starts: programs, files and settings.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use support::*;

use crate::common::{quoted, watched, worker};
use crate::routines::{directory, executable, staged, variable};

/// Text that a shell or a line protocol would change.
const AWKWARD: &str = "-a  b 'c' \"d\" $HOME $(echo e) `echo f` \\n \\ * ; & # %s ! é\r\n\tend\n";

#[test]
#[ignore = "needs sshd"]
fn awkward_paths_and_values_arrive_exactly() {
    let bed = Bed::new();
    let folder = bed.path(AWKWARD);
    fs::create_dir(&folder).unwrap();
    let file = folder.join(AWKWARD);
    fs::write(&file, "staged text").unwrap();
    let lines = format!(
        "work_directory = {}\nstage = [{}]\nenvironment = {{ AWKWARD = {}, EMPTY = '' }}",
        quoted(&folder),
        quoted(&file),
        quoted(AWKWARD),
    );
    let not_text = b"\xff\n'\xc3";
    let site = bed.ssh("plain", &lines);
    let handle = worker(&site.with_env("BYTES", OsStr::from_bytes(not_text)));
    let value = |name| variable::remote(&handle, name).call().unwrap().unwrap();
    assert_eq!(value("AWKWARD"), AWKWARD.as_bytes());
    assert_eq!(value("EMPTY"), b"");
    assert_eq!(value("BYTES"), not_text);
    let worked_in = directory::remote(&handle).call().unwrap();
    assert_eq!(OsStr::from_bytes(&worked_in), folder);
    let text = staged::remote(&handle, AWKWARD).call().unwrap();
    assert_eq!(text, "staged text");
}

#[test]
#[ignore = "needs sshd"]
fn an_executable_on_the_site_is_not_copied() {
    let bed = Bed::new();
    let there = bed.script(AWKWARD, &format!("exec {}", again_in_shell()));
    let site = bed.ssh("walled", &format!("executable = {}", quoted(&there)));
    let (site, statuses) = watched(&site);
    let running = executable::remote(&worker(&site)).call().unwrap();
    assert_eq!(OsStr::new(&running), std::env::current_exe().unwrap());
    let statuses: Vec<_> = statuses.try_iter().collect();
    let seen = |start| statuses.iter().any(|text| text.starts_with(start));
    assert!(seen("logging in") && !seen("copying"), "{statuses:?}");
}

#[test]
#[ignore = "needs sshd"]
fn a_build_for_the_sites_processor_is_preferred() {
    let bed = Bed::new();
    let mut program = fs::read(std::env::current_exe().unwrap()).unwrap();
    program.extend(b"another build");
    bed.file("build", &program);
    bed.run("chmod +x build");
    let (processor, build) = (std::env::consts::ARCH, quoted(bed.path("build")));
    let site = bed.ssh("plain", &format!("builds = {{ {processor} = {build} }}"));
    let running = executable::remote(&worker(&site)).call().unwrap();
    assert!(fs::read(running).unwrap() == program);
}

#[test]
#[ignore = "needs sshd"]
fn a_changed_file_is_staged_again() {
    let bed = Bed::new();
    for text in ["one", "two"] {
        let lines = format!("stage = [{}]", quoted(bed.file("table", text)));
        let handle = worker(&bed.ssh("plain", &lines));
        assert_eq!(staged::remote(&handle, "table").call().unwrap(), text);
    }
}

#[test]
#[ignore = "needs sshd"]
fn setup_lines_run_first_and_may_print() {
    let bed = Bed::new();
    let lines = "setup = ['printf loading', 'export MODULE=$(hostname)/blas', 'cat']";
    let handle = worker(&bed.ssh("walled", lines));
    let value = variable::remote(&handle, "MODULE").call().unwrap();
    assert_eq!(value.unwrap(), b"walled/blas");
}

#[ninf_runtime::ninf_remote]
fn own_workers_machine() -> ninf_runtime::Result<String> {
    let handle = ninf_runtime::init()?.site("local")?.handle()?;
    crate::routines::machine::remote(&handle).call()
}

#[test]
#[ignore = "needs sshd"]
fn a_worker_with_brought_libraries_starts_workers_of_its_own() {
    let bed = Bed::new();
    let handle = worker(&bed.ssh("old", ""));
    says(
        &executable::remote(&handle).call().unwrap(),
        &["/lib/ld-linux"],
    );
    assert_eq!(own_workers_machine::remote(&handle).call().unwrap(), "open");
}
