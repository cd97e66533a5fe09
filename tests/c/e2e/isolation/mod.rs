//! A pool's tasks are like separate runs. The Python package's tests have the rest of this.

mod random;

use support::*;

fn project(idl: &str) -> Project {
    let project = Project::new();
    project.write("m.idl", format!("Module m;\n{idl}\n"));
    project
}

/// The second column of what `ninf map ./m ARGUMENTS` gives for `k` from 1 to `rows`.
fn results(project: &Project, arguments: &str, rows: usize) -> String {
    project.run(&format!(
        "(echo k; seq {rows}) >in.csv; ninf map ./m {arguments} --params in.csv --out out.csv
         tail -n +2 out.csv | cut -d , -f 2 | xargs"
    ))
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn describe_tells_which_entries_are_isolated() {
    let project = project(
        r#"Globals { #include <math.h> }
        Library "-lm";
        Define pure(IN double x, OUT double *y) { *y = sin(x); printf("%g\n", x); }
        Define asks(IN int k, back(IN int *k)) { back(&k); }
        Define sums(IN int n, IN double x(n), OUT double *y) Required "sums.o" Calls "Fortran" sums(n, x, y);
        Define counts(OUT int *n) { static int calls; *n = ++calls; }
        Define saves(OUT int *n) Required "saves.o" Calls "Fortran" saves(n);
        Define opens() { fopen("a", "w"); }
        Define vouched(OUT int *n) Isolate "no" { *n = rand(); }"#,
    );
    project
        .write(
            "sums.f90",
            "subroutine sums(n, x, y)\nreal(8) :: x(n), y\ny = sum(exp(x))\nend\n",
        )
        .write(
            "saves.f90",
            "subroutine saves(n)\ncommon /kept/ m\nm = m + 1\nn = m\nend\n",
        );
    let described = project.run("ninf build m.idl >&2; ninf describe ./m");
    for (name, verdict) in [
        ("pure", "Stateless"),
        ("asks", "Stateless"),
        ("sums", "Stateless"),
        ("counts", "Isolated on a pool: it has the variable `calls"),
        ("saves", "Isolated on a pool: it has the variable `kept_`"),
        ("opens", "Isolated on a pool: it uses `fopen"),
        ("vouched", "Isolate \"no\""),
    ] {
        let mut parts = described.split("Define ");
        let part = parts.find(|it| it.starts_with(name)).unwrap();
        says(&part, &[verdict]);
    }
    self::project("Define f() Isolate \"never\" { }")
        .refuses("ninf build m.idl", &["`Isolate` takes"]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn state_in_a_shared_library_and_in_cpp_is_fresh() {
    let project = project(
        r#"Library "-L. -lcounter";
        Define shared(IN int k, OUT int *y) { int bump(int); *y = bump(k); }
        Define listed(IN int k, OUT int *y) Required "list.o" Calls "C++" y = list(k);"#,
    );
    project.write(
        "list.cpp",
        r#"#include <fstream>
        #include <vector>
        int list(int k) {
            static std::vector<int> seen;
            static std::ofstream log("log.txt");
            seen.push_back(k);
            log << k;
            return seen.size() + k;
        }"#,
    );
    project.write(
        "counter.c",
        "int bump(int k) { static int sum; return sum += k; }",
    );
    project.run("cc -shared -fPIC -o libcounter.so counter.c; ninf build m.idl");
    assert_eq!(results(&project, "shared -n 1", 4), "1 2 3 4\n");
    assert_eq!(results(&project, "listed -n 1", 4), "2 3 4 5\n");
    assert_eq!(project.run("cat ninf-files/*/*/*/log.txt"), "1234");
}

/// The program forbids itself seccomp filters, as an old kernel or a container may.
#[test]
fn files_are_private_where_system_calls_cannot_be_trapped() {
    let project = project(
        r#"Define f(IN int k, OUT int *y) Required "forbid.o" {
            char command[200];
            FILE *in;
            sprintf(command, "echo %d >>.sub/sum.txt; cat ../$(basename $PWD)/one.txt .sub/sum.txt new.txt >all.txt 2>/dev/null; echo 1000 >new.txt", k);
            *y = system(command);
            for (in = fopen("all.txt", "r"); fscanf(in, "%d", &k) == 1;)
                *y += k;
        }"#,
    );
    project.write(
        "forbid.c",
        "#include <errno.h>\n#include <linux/filter.h>\n#include <linux/seccomp.h>\n\
         #include <stdlib.h>\n#include <sys/prctl.h>\n#include <sys/syscall.h>\n\
         __attribute__((constructor)) static void forbid(void) {
             struct sock_filter steps[] = {
                 BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 0, 1),
                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
             struct sock_fprog program = {4, steps};
             if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &program)) abort();
         }",
    );
    project
        .write("one.txt", "10\n")
        .write(".sub/sum.txt", "100\n");
    project.run("ninf build m.idl");
    assert_eq!(results(&project, "f -n 2", 6), "111 112 113 114 115 116\n");
    assert_eq!(project.read(".sub/sum.txt"), "100\n");
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn a_librarys_module_is_not_taken_for_arithmetic() {
    let project = project(
        r#"Library "-L. -lgrid";
        Define f(IN int k, OUT int *y) Required "f.o" Calls "Fortran" f(k, y);"#,
    );
    let module = "module multigrid\ninteger :: n = 0\ncontains\ninteger function bump(k)\n\
                  n = n + k\nbump = n\nend function\nend module\n";
    let wrapper = "subroutine f(k, y)\nuse multigrid, only: bump\ninteger y\ny = bump(k)\nend\n";
    project.write("lib/g.f90", module).write("f.f90", wrapper);
    project.run("gfortran -shared -fPIC -J lib -o libgrid.so lib/g.f90; ninf build -I lib m.idl");
    assert_eq!(results(&project, "f -n 1", 3), "1 2 3\n");
}

#[test]
fn a_replicate_that_is_added_to_a_journal_gets_a_new_stream() {
    let project = project("Define f(OUT filename name, OUT int *y) { *y = rand(); }");
    let numbers = project.run(
        "ninf build m.idl >&2
         for names in 'a b c' 'b c d'; do
             printf '%s\\n' name $names >in.csv
             ninf map ./m f --params in.csv --out out.csv --journal j && tail -n +2 out.csv
         done | awk -F , '{ print $(NF - 1) }' | sort -u | wc -l",
    );
    assert_eq!(numbers, "4\n");
}

/// Each task runs the shell's `command` with its `k`, and gives the number that this prints.
fn shell(project: &Project, entry: &str, command: &str) -> String {
    project.write("task.sh", command);
    results(project, &format!("{entry} -n 1"), 3)
}

fn with_shells() -> Project {
    let body = r#"(IN int k, OUT int *y) {
        char command[99];
        sprintf(command, "k=%d sh task.sh", k);
        if (fscanf(popen(command, "r"), "%d", y) != 1) *y = -1;
    }"#;
    let project = project(&format!("Define f{body} Define g{body}"));
    project.run("ninf build m.idl");
    project
}

#[test]
fn copies_and_links_of_the_users_files_are_private_too() {
    let project = with_shells();
    project.run(
        "mkdir t; truncate -s 2M t/mid; truncate -s 20M big; echo 9 >flux; ln -s $PWD/flux unit",
    );
    let grow = "cp -r t c; printf x >>c/mid; echo $(($(find c t -type f -size +2000k -exec cat {} + | tr -d '\\0' | wc -c) * k))";
    assert_eq!(shell(&project, "f", grow), "1 2 3\n");
    assert_eq!(
        shell(&project, "f", "cp -a big m; echo $k >m; cat m"),
        "1 2 3\n"
    );
    assert_eq!(shell(&project, "f", "echo $k >unit; cat flux"), "1 2 3\n");
    project.write("task.sh", "echo $k >$(realpath big); echo 1");
    let said = project.refuse("ninf map ./m f --params in.csv --out out.csv");
    assert!(said.contains("big, which other tasks can see"), "{said}");
    assert_eq!(
        project.run("stat -c %s t/mid big flux | xargs"),
        "2097152 20971520 2\n"
    );
}

#[test]
fn a_result_that_is_renamed_or_is_another_entrys_reaches_every_task() {
    let (project, step) = (with_shells(), "echo $((k + $(cat start || echo 0))) | tee");
    assert_eq!(shell(&project, "f", &format!("{step} final")), "1 2 3\n");
    project.run("mv final start");
    assert_eq!(shell(&project, "f", &format!("{step} final")), "4 5 6\n");
    project.run("rm start");
    assert_eq!(shell(&project, "f", "echo $k | tee start"), "1 2 3\n");
    assert_eq!(
        shell(&project, "g", &format!("{step} new; mv new start")),
        "4 5 6\n"
    );
}

#[test]
fn a_program_behind_an_open_pipe_finishes_its_file() {
    let project = with_shells();
    assert_eq!(
        shell(&project, "f", "echo $k; sleep 0.05; echo $k >late"),
        "1 2 3\n"
    );
    assert_eq!(project.run("cat ninf-files/*/*/*/late | xargs"), "1 2 3\n");
}

#[test]
fn files_at_and_beside_an_out_file_are_kept() {
    let project = project(
        r#"Define f(IN int k, OUT filename table) {
            char name[4096];
            sprintf(name, "%s.log", table);
            fprintf(fopen(name, "w"), "log%d ", k);
            fprintf(fopen(table, "w"), "table%d ", k);
            fflush(NULL);
            if (k == 2) exit(0);
        }"#,
    );
    project.write("in.csv", "k,table\n1,a.dat\n2,b.dat\n");
    project.refuse("ninf build m.idl; ninf map ./m f --params in.csv --out out.csv");
    let kept = project.run("cat a.dat ninf-files/m.f/*/*/table.dat*");
    assert_eq!(kept, "table1 log1 table2 log2 ");
}

#[test]
fn an_out_file_is_kept_when_a_task_ends_a_worker_that_cannot_fork() {
    let project = project(
        r#"Globals {
            #include <pthread.h>
            #include <unistd.h>
            static void *idle(void *nothing) { for (;;) pause(); }
            __attribute__((constructor)) static void begin(void) { pthread_t it; pthread_create(&it, 0, idle, 0); }
        }
        Define f(IN int k, OUT filename table) { fputs("half", fopen(table, "w")); exit(0); }"#,
    );
    project.write("in.csv", "k,table\n1,a.dat\n");
    project.refuse("ninf build m.idl; ninf map ./m f --params in.csv --out out.csv");
    assert_eq!(project.run("cat ninf-files/m.f/*/*/table.dat"), "half");
}

#[test]
fn a_header_that_is_repeated_drops_no_row() {
    let project = project("Define f(IN int k, OUT int *y) { *y = k; }");
    let sweep = "ninf map ./m f --params in.txt --out out.csv";
    project
        .write("in.txt", "# k z\n1 0\n# k z\n2 0\n")
        .run("ninf build m.idl");
    assert_eq!(
        project.run(&format!("{sweep}; cut -d , -f 3 out.csv | xargs")),
        "y 1 2\n"
    );
    let said = project
        .write("in.txt", "# k z\n1 0\n# z k\n0 2\n")
        .refuse(sweep);
    assert!(said.contains("row 3 is a second header"), "{said}");
}

#[test]
fn a_farm_does_not_see_the_state_of_its_handle() {
    let project = project("Define f(IN int k, OUT int *y) { static int sum; *y = sum += k; }");
    project.write(
        "client.c",
        r#"#include <stdio.h>
        #include "grpc.h"
        int main(void) {
            grpc_function_handle_t handle;
            int k[3] = {1, 2, 3}, y[3], plain;
            if (grpc_initialize(NULL) || grpc_function_handle_init(&handle, "local", "m/f")
                || grpc_call(&handle, 50, &plain) || grpc_call(&handle, 50, &plain)
                || grpc_farm(&handle, 3, NULL, grpc_farm_array(k, sizeof *k), grpc_farm_array(y, sizeof *y)))
                return grpc_perror_np("f"), 1;
            printf("%d %d %d %d", plain, y[0], y[1], y[2]);
            if (grpc_call(&handle, 1, &plain))
                return grpc_perror_np("f"), 1;
            printf(" %d", plain);
            return grpc_finalize();
        }"#,
    );
    let printed = project.run("ninf build m.idl >&2; ng_cc client.c -o client >&2; ./client");
    assert_eq!(printed, "100 1 2 3 101");
}

#[test]
#[ignore = "needs Open MPI: use tests/testbed/run"]
fn each_mpi_task_has_fresh_ranks_that_share_its_directory() {
    let project = project(
        r#"Define f(IN broadcast int k, OUT allocate int *y) Backend "MPI" {
            static int calls;
            FILE *file;
            if (ng_stub_rank == 1) {
                fprintf(file = fopen("part.txt", "a"), "%d", 100 * ++calls + k);
                fclose(file);
            }
            MPI_Barrier(MPI_COMM_WORLD);
            if (ng_stub_rank == 0 && fscanf(fopen("part.txt", "r"), "%d", y) != 1)
                *y = -1;
        }
        Define size(IN int k, OUT allocate int *y) Backend "MPI" { *y = k * nprocs; }"#,
    );
    project.run("ninf build m.idl; ninf describe ./m | grep Stateless");
    assert_eq!(
        results(&project, "f -n 2 --ranks 2", 5),
        "101 102 103 104 105\n"
    );
    assert_eq!(results(&project, "size -n 1 --ranks 2", 3), "2 4 6\n");
    assert_eq!(project.run("ls ninf-files"), "m.f\n");
}

#[test]
#[ignore = "needs Open MPI: use tests/testbed/run"]
fn a_stop_on_any_rank_is_not_repeated() {
    let project = project(
        r#"Define f(IN broadcast int k, OUT allocate int *y) Backend "MPI" {
            if (ng_stub_rank == atoi(getenv("NINF_TASK"))) {
                fprintf(stderr, "rank %d gives up\n", ng_stub_rank);
                exit(2);
            }
            MPI_Barrier(MPI_COMM_WORLD);
            *y = k;
        }"#,
    );
    let said = project.refuse(
        "ninf build m.idl; (echo k; seq 3) >in.csv
         ninf map ./m f -n 1 --ranks 2 --params in.csv --out out.csv",
    );
    let output = project.read("out.csv");
    assert_eq!(output.matches("`STOP`").count(), 2, "{output}");
    assert!(output.ends_with("\n3,3,\n"), "{output}");
    let printed = said
        .lines()
        .filter(|it| it.starts_with("rank") && it.ends_with("gives up"));
    assert_eq!(printed.count(), 2, "{said}");
}
