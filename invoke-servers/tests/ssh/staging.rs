//! The site's cache, and programs that do not fit the site.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::*;

fn staged(site: &Site, name: &str, contents: impl AsRef<[u8]>) -> JobRequest {
    site.folder.file(name, contents);
    let mut request = JobRequest::new(site.path(name), 1);
    request.staging = true;
    request
}

/// Gives the login a PATH with only `tools` and what staging cannot do without.
fn site_with_tools(tools: &[&str]) -> Site {
    let site = Site::new("PATH=$HOME/bin");
    fs::create_dir(site.path("bin")).unwrap();
    let needed = "uname mkdir chmod wc head cat mv rm ln id".split(' ');
    for tool in needed.chain(tools.iter().copied()) {
        let found = ["/usr/bin", "/bin"].map(|folder| Path::new(folder).join(tool));
        let found = found.iter().find(|path| path.exists()).unwrap();
        symlink(found, site.path("bin").join(tool)).unwrap();
    }
    site
}

#[test]
fn files_are_copied_once_and_again_if_damaged() {
    let mut site = Site::new("");
    let data = "data\n".repeat(100_000);
    site.folder.file("it's $data", &data);
    let script = "#!/bin/sh\necho \"$0\"; cat \"$NINF_STAGED/it's \\$data\"";
    let job = staged(&site, "a program", script);
    let job = with(job, "ninf_stage", site.path("it's $data"));
    let mut run = |copies| {
        site.server = start_server();
        let events = site.run(job.clone());
        let steps = progress(&events);
        assert_eq!(steps.iter().filter(|s| **s == "copying").count(), copies);
        let printed = stdout(&events, 0);
        let (program, contents) = printed.split_once('\n').unwrap();
        assert!(contents == data);
        PathBuf::from(program)
    };
    let program = run(3);
    run(0);
    fs::remove_file(&program).unwrap();
    fs::write(&program, script.replace("echo", "exit")).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o500)).unwrap();
    run(1);
    let cache = site.path(".cache/ninf/staged");
    assert!(program.starts_with(&cache));
    assert_eq!(
        cache.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
}

#[test]
fn a_bare_site_without_a_usable_home_still_works() {
    let site = site_with_tools(&[]);
    site.folder.file(".cache", "not a folder");
    let program = site.printed(staged(&site, "program", "#!/bin/sh\necho $0"));
    says(&program, &["/tmp/ninf-staged-"]);
}

#[test]
fn only_long_unused_copies_are_removed() {
    let site = Site::new("");
    let cache = site.path(".cache/ninf/staged");
    for (entry, days) in [("aa", 8), ("bb", 6)] {
        fs::create_dir_all(cache.join(entry)).unwrap();
        let used = fs::File::create(cache.join(entry).join(".used")).unwrap();
        let age = std::time::Duration::from_secs(days * 24 * 3600);
        let part = fs::File::create(cache.join(entry).join(".part-ninf1")).unwrap();
        for file in [used, part] {
            file.set_modified(std::time::SystemTime::now() - age)
                .unwrap();
        }
        fs::write(cache.join(entry).join(".part-ninf2"), "under way").unwrap();
    }
    site.printed(shell("true", 1));
    assert!(!cache.join("aa").exists() && cache.join("bb/.part-ninf2").exists());
    assert!(!cache.join("bb/.part-ninf1").exists());
}

#[test]
fn a_failed_copy_names_the_cause_and_leaves_nothing() {
    let site = site_with_tools(&["sha256sum"]);
    for (gzip, cause) in [
        ("echo No space left on device >&2; exit 1", "disk is full"),
        ("cat >/dev/null; echo other bytes", "failed its check"),
    ] {
        site.folder.script("bin/gzip", gzip);
        says(&site.failure(shell("true", 1)), &[cause]);
        let entries = site.path(".cache/ninf/staged").read_dir().unwrap();
        let files =
            entries.flat_map(|entry| entry.unwrap().path().read_dir().into_iter().flatten());
        let names: Vec<_> = files.map(|file| file.unwrap().file_name()).collect();
        assert_eq!(names, [".used"]);
    }
}

#[test]
fn another_processor_needs_its_own_build() {
    let site = site_with_tools(&[]);
    fs::remove_file(site.path("bin/uname")).unwrap();
    site.folder.script("bin/uname", "echo Linux s390x");
    let mut job = installed();
    job.staging = true;
    let why = site.failure(job.clone());
    says(&why, &["wrong architecture", "processor is s390x"]);
    site.folder.file("other", "#!/bin/sh\necho the other build");
    let build = format!("s390x={}", site.path("other").display());
    let why = site.failure(with(job, "ninf_build", build));
    says(&why, &["Error output: the other build"]);
}

#[test]
fn a_program_that_cannot_start_is_explained() {
    let site = Site::new("");
    // The first two are the dynamic loader's words.
    for (script, cause) in [
        (
            "/bin/sh\necho \"version 'GLIBC_2.99' not found\"",
            "too old",
        ),
        (
            "/bin/sh\necho error while loading shared libraries",
            "library is missing",
        ),
        ("/bin/sh\nulimit -c 0; kill -ILL $$", "illegal instruction"),
        ("/no/such/loader", "dynamic loader"),
        ("/bin/true", ninf_invoke::NOT_A_SERVER),
    ] {
        let job = staged(&site, "program", format!("#!{script}\n"));
        says(&site.failure(with(job, "ninf_serves", "true")), &[cause]);
    }
}

#[test]
fn a_cancelled_copy_makes_way_for_the_next_job() {
    let site = site_with_tools(&[]);
    site.printed(shell("true", 1));
    // This copy reads on until its stream is closed, and so never ends by itself.
    fs::remove_file(site.path("bin/head")).unwrap();
    site.folder.script("bin/head", "exec cat");
    let (job, events) = create(&site.server, &site.aim(staged(&site, "program", "x")));
    while progress(&[events.recv_timeout(PATIENCE).unwrap()]) != ["copying"] {}
    let (_, next) = create(&site.server, &site.aim(shell("echo next", 1)));
    assert_eq!(
        progress(&[next.recv_timeout(PATIENCE).unwrap()]),
        ["waiting"]
    );
    site.server.destroy_job(&job).unwrap();
    assert_eq!(next_output(&next), "next\n");
}
