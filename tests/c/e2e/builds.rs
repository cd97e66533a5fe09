//! Which build a site's workers run, and that a pool keeps to it.

use support::*;

/// The first call whose `command` is not `-` runs that, and then ends its worker.
const IDL: &str = r#"Module m;
Globals {
    #include <signal.h>
    #include <stdlib.h>
    #include <sys/stat.h>
    #include <unistd.h>
    static int worker;
    __attribute__((constructor)) static void note(void) { worker = getpid(); }
}
Define build(IN string command, OUT int *number) {
    if (*command != '-' && mkdir(MARK, 0700) == 0 && system(command) == 0) {
        kill(worker, SIGKILL);
        pause();
    }
    *number = NUMBER;
}
"#;

const CLIENT: &str = r#"#include <grpc.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    grpc_function_handle_t handle;
    grpc_sessionid_t id;
    int number = 0;
    if (grpc_initialize(NULL) || grpc_function_handle_init(&handle, "s", "m/build")) return 2;
    if (count == 1 && grpc_call(&handle, "-", &number)) return 2;
    if (count > 1 && grpc_call_async(&handle, &id, "sleep 600", &number)) return 2;
    printf("%d", number);
    if (count > 1 && *words[1] == 'd') grpc_function_handle_destruct(&handle);
    if (count > 1 && *words[1] == 'c') grpc_cancel(id);
    return count > 1 && *words[1] == 'e' ? 0 : grpc_finalize();
}
"#;

/// It has the builds `m` and `new/m`, and the site `s` with these lines.
fn project(site: &str) -> Project {
    let project = Project::new();
    let root = project.root().display().to_string();
    let site = site.replace("DIR", &root);
    project.write("ninf.toml", format!("[sites.s]\n{site}\n"));
    project.write("m.idl", IDL.replace("MARK", &format!("\"{root}/mark\"")));
    project
        .write("client.c", CLIENT)
        .write("one.csv", "command\n-\n");
    project.run("ninf build m.idl -DNUMBER=1 -o . && ninf build m.idl -DNUMBER=2 -o new && ng_cc client.c -o client");
    project
}

fn every_client_runs_the_sites_build(site: &str) {
    let project = project(site);
    assert!(
        project
            .run("ninf call ./m build command=- --on s")
            .contains('2')
    );
    assert!(
        project
            .run("ninf map ./m build --params one.csv --out out.csv --on s && cat out.csv")
            .contains(",2")
    );
    assert_eq!(project.run("./client"), "2");
}

/// The builds that a sweep's rows report, when its second does `change` and loses its worker.
fn sweep(site: &str, change: &str) -> (String, String) {
    let project = project(site);
    let root = project.root().display();
    project.write("in.csv", format!("command\n-\ncd {root} && {change}\n-\n"));
    let said =
        project.run("ninf map ./m build --params in.csv --out out.csv --on s -n 1 2>&1 || true");
    assert!(project.has("mark"), "{said}");
    (project.run("cut -d , -f 2 out.csv* | tr -cd 0-9"), said)
}

const SSH: &str = "url = 'ssh://plain'";
const SLURM: &str = "url = 'slurm'\njob_directory = 'DIR/jobs'\nstatus_interval = '500ms'";

#[test]
fn a_sites_executable_is_used() {
    every_client_runs_the_sites_build("url = 'local'\nexecutable = 'new/m'");
}

#[test]
#[ignore = "needs sshd and Slurm"]
fn a_far_sites_executable_and_builds_are_used() {
    let machine = std::env::consts::ARCH;
    every_client_runs_the_sites_build(&format!("{SSH}\nexecutable = 'DIR/new/m'"));
    every_client_runs_the_sites_build(&format!("{SSH}\nbuilds = {{ {machine} = 'new/m' }}"));
    every_client_runs_the_sites_build(&format!("{SLURM}\nexecutable = 'new/m'"));
}

#[test]
fn a_pool_keeps_its_build_when_the_file_is_replaced_or_removed() {
    assert_eq!(sweep("url = 'local'", "mv new/m m").0, "111");
    assert_eq!(
        sweep("url = 'local'\nexecutable = 'new/m'", "rm new/m").0,
        "222"
    );
}

#[test]
#[ignore = "needs sshd and Slurm"]
fn a_far_pool_keeps_its_build_when_the_file_is_replaced_or_overwritten() {
    for site in [SSH, SLURM] {
        for change in ["mv new/m m", "cat new/m >m"] {
            assert_eq!(sweep(site, change).0, "111", "{site}: {change}");
        }
    }
    let built = format!("{SSH}\nbuilds = {{ {} = 'new/m' }}", std::env::consts::ARCH);
    assert_eq!(sweep(&built, "cat m >new/m").0, "222");
    assert_eq!(
        sweep(&format!("{SLURM}\nexecutable = 'new/m'"), "cp -f m new/m").0,
        "222"
    );
}

#[test]
#[ignore = "needs sshd"]
fn a_pool_refuses_a_worker_of_an_executable_that_has_changed_on_its_site() {
    let (builds, said) = sweep(&format!("{SSH}\nexecutable = 'DIR/new/m'"), "cp -f m new/m");
    assert!(
        !builds.contains('1') && said.contains("never mixes two builds"),
        "{builds}: {said}"
    );
}

#[test]
fn a_pool_refuses_a_worker_whose_library_has_changed() {
    let project = project("url = 'local'");
    project.write("n.c", "int from_library(void) { return N; }");
    let idl = project.read("m.idl").replace("NUMBER", "from_library()");
    let linked = r#"Module m; Library "-L. -ln"; Globals { int from_library(void); }"#;
    project.write("m.idl", idl.replace("Module m;", linked));
    project.run("cc -shared -DN=1 n.c -o libn.so && cc -shared -DN=2 n.c -o new/libn.so");
    let change = format!("cd {} && mv new/libn.so .", project.root().display());
    project.write("in.csv", format!("command\n-\n{change}\n-\n"));
    project.refuses(
        "ninf build m.idl && ninf map ./m build --params in.csv --out o -n 1",
        &["libn.so on the site `local` is not"],
    );
}

#[test]
fn a_c_program_is_told_of_the_calls_that_it_drops() {
    let project = project("url = 'local'");
    for (how, event) in [
        ("finalize", "`grpc_finalize`"),
        ("destruct", "destruct"),
        ("exit", "end"),
    ] {
        let said = project.run(&format!("rm -rf mark; ./client {how} 2>&1"));
        assert_eq!(
            said.matches(&format!("{event} dropped 1 unfinished call"))
                .count(),
            1,
            "{said}"
        );
    }
    assert_eq!(project.run("rm -rf mark; ./client cancel 2>&1"), "0");
}
