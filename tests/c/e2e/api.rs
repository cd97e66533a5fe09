//! The functions of `grpc.h`, called from C. The clients are in `../api`, and exit with 2 on a wrong result.

use std::fs;

use support::*;

const CLIENTS: [&str; 4] = ["arguments", "handles", "misuse", "sessions"];
/// The clients of the functions that Ninf-G lacks.
const ADDED: [&str; 4] = ["data", "dataflow", "farm", "tolerant"];

/// A folder with the server and one client.
fn built(client: &str) -> Project {
    let project = Project::copy_of("tests/c/api");
    project.run(&format!(
        "ninf build api.idl -o . && ng_cc -g -Wall -Wextra -Werror {client}.c -o client"
    ));
    project
}

#[test]
fn each_kind_of_argument_arrives() {
    built("arguments").run("./client");
}

#[test]
fn sessions_follow_ninf_gs_rules() {
    let said = built("sessions").run("./client 2>&1");
    assert_eq!(said.matches("did not connect within").count(), 1, "{said}");
}

#[test]
fn misuse_gives_ninf_gs_codes_and_perror_says_more() {
    let said = built("misuse").run("./client 2>&1");
    says(
        &said,
        &[
            "object: Other error: session 2: `api/counter` has no method `absent`",
            "function: Other error: session 5: api/gated_sum: parameter `IN int x[n]`",
            "process: Other error: session 5",
        ],
    );
}

#[test]
fn handles_work_from_threads_and_the_shared_library_finds_its_command() {
    built("handles").run(
        "./client
         cc handles.c -I$NG_DIR/include -L$NG_DIR/lib -Wl,-rpath,$NG_DIR/lib -lninf -o shared
         unset NG_DIR; PATH=/usr/bin:/bin
         ./shared
         ./client 2>&1 | grep 'set `NG_DIR`'",
    );
}

#[test]
#[ignore = "needs g++"]
fn the_header_is_cpp_and_c89_too() {
    built("handles").run(
        "NG_COMPILER=g++ ng_cc -Wall -Wextra -Werror handles.c -o client && ./client
         echo '#include \"grpc.h\"' | cc -std=c89 -pedantic -Werror -I$NG_DIR/include -fsyntax-only -xc -",
    );
}

#[test]
fn a_signal_runs_its_handler_on_a_thread_or_ends_the_program_with_1() {
    // Opening the gate for writing without blocking fails once no worker is reading it.
    let said = built("signals").run(
        "./client || echo status $?
         while dd of=g conv=nocreat oflag=nonblock count=0 2>/dev/null; do sleep 0.01; done",
    );
    assert_eq!(said, "ready\nstatus 1\n");
}

#[test]
fn the_clients_call_all_82_functions_and_the_added_ones() {
    let header = fs::read_to_string(prefix().join("include/grpc.h")).unwrap();
    let functions = header.split_once("extern \"C\"").unwrap().1;
    let (classic, added) = functions.split_once("Beyond Ninf-G").unwrap();
    let read = |name| fs::read_to_string(repository().join(format!("tests/c/api/{name}.c")));
    // The tests of agents run this client.
    let all_added = [&ADDED[..], &["detached"]].concat();
    for (part, count, clients) in [(classic, 82, &CLIENTS[..]), (added, 30, &all_added)] {
        let declared: Vec<_> = (part.lines())
            .filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next())
            .collect();
        assert_eq!(declared.len(), count);
        let sources: String = clients.iter().map(|name| read(name).unwrap()).collect();
        for function in declared {
            assert!(sources.contains(&format!("{function}(")), "{function}");
        }
    }
}

#[test]
fn a_tolerant_call_outlives_its_workers() {
    built("tolerant").run("./client");
}

#[test]
fn a_farm_gives_each_task_its_arguments_and_its_status() {
    let said = built("farm").run("./client 2>&1");
    says(
        &said,
        &[
            "poison: Session failed: 3 of 24 tasks failed; task 2: api/fragile: parameter `INOUT double x[n]`",
            "the pool has no worker for it, and cannot start one",
            "shared: Other error: api/echo: parameter `OUT int same[1]`: every task would write",
        ],
    );
}

#[test]
fn data_handles_stand_for_arrays_and_files_and_misuse_is_explained() {
    let said = built("data").run("./client 2>&1");
    says(
        &said,
        &[
            "freed: Invalid data handle: session",
            "parameter `INOUT double x[n]`: the data handle has been freed",
            "size: Other error: session",
            "parameter `IN int n`: it gives an array's size",
            "count: Other error: the data has 1000 elements, not 999",
        ],
    );
}

#[test]
fn calls_with_data_handles_run_as_a_graph() {
    let said = built("dataflow").run("./client 2>&1");
    says(&said, &["lost: Data lost: a result of api/shift"]);
}

#[test]
fn a_server_of_ninf_gs_keeps_a_file_for_a_later_program() {
    let project = built("keeper");
    project.write(
        "client.conf",
        "<SERVER>\nhostname localhost\ntag near\ninvoke_server Local\nworkDirectory there\n</SERVER>\n\
         <FUNCTION_INFO>\nhostname localhost\nfuncname api/shift\nstaging true\npath api\n</FUNCTION_INFO>\n",
    );
    project.run("mkdir there; ./client write; test -f there/x.npy; ./client");
}

#[test]
#[ignore = "needs valgrind"]
fn nothing_leaks_and_no_access_is_bad() {
    for client in CLIENTS.iter().chain(&ADDED) {
        built(client).run("valgrind -q --leak-check=full --error-exitcode=3 ./client");
    }
}

#[test]
#[ignore = "needs gfortran"]
fn a_fortran_client_passes_each_kind_of_argument() {
    Project::copy_of("tests/c/api").run(
        "ninf build api.idl -o .
         gfortran -std=f2018 -Wall -Werror -c $NG_DIR/include/grpc.f90
         NG_COMPILER=gfortran ng_cc -O2 client.f90 grpc.o -o client && ./client",
    );
}

#[test]
#[ignore = "needs gfortran"]
fn the_fortran_example_runs() {
    let said = Project::copy_of("examples/fortran").run("make >&2 && ./client");
    let expected = "f = 8:  u(1/2) = 1.0000\nf = 16: u(1/2) = 2.0000\nf = 24: u(1/2) = 3.0000\n";
    assert_eq!(said, expected);
}

#[test]
fn the_classic_example_runs() {
    let said = Project::copy_of("examples/classic").run("make >&2 && ./client && ./client local");
    assert_eq!(said.matches("round 3: 3.1398").count(), 2, "{said}");
    assert!(said.ends_with("pi is about 3.14\n"), "{said}");
}

#[test]
#[ignore = "needs the testbed's Slurm"]
fn the_classic_example_reaches_slurm_by_one_string() {
    let said = Project::copy_of("examples/classic").run("make >&2 && ./client slurm");
    assert!(said.ends_with("pi is about 3.14\n"), "{said}");
}

#[test]
fn a_worker_can_be_a_client() {
    let project = Project::copy_of("tests/c/api");
    project.write(
        "relay.idl",
        r#"Module relay;
        Define twice(IN int value, OUT int *same)
        {
            grpc_function_handle_t inner;
            if (grpc_initialize(NULL) || grpc_function_handle_init(&inner, "local", "api/echo")
                || grpc_call(&inner, 2 * value, NULL, same) || grpc_finalize())
                grpc_perror_np("inner");
        }"#,
    );
    let said = project.json(
        "ninf build api.idl -o . >&2; ninf build relay.idl -o . >&2
         ninf call ./relay twice value=21",
    );
    assert_eq!(said["same"], 42);
}
