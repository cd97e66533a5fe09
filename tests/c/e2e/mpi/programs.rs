//! Whole programs, built as their users would.

use support::*;

#[test]
#[ignore = "needs Open MPI and gfortran"]
fn fortran_and_cpp_get_their_bindings() {
    let project = Project::copy_of("tests/c/mpi");
    project.run("ninf build languages.idl -o .");
    for (entry, total) in [("in_fortran", 15), ("in_cpp", 125)] {
        let results = project.json(&format!("ninf call ./languages {entry} n=5 --ranks 3"));
        assert_eq!(results["total"], total);
    }
}

#[test]
fn a_build_without_mpi_says_what_to_install() {
    let project = Project::copy_of("examples/mpi");
    project.refuses(
        "MPICC=/absent/mpicc ninf build integral.idl -o .",
        &["cannot run `/absent/mpicc`", "libopenmpi-dev"],
    );
}

#[test]
#[ignore = "needs Open MPI"]
fn the_mpi_example() {
    let printed = Project::copy_of("examples/mpi").run("make -s run");
    assert_eq!(printed, "4 ranks: pi is 3.1415926536\n");
}

#[test]
#[ignore = "needs Open MPI and ScaLAPACK"]
fn the_scalapack_example() {
    let results = Project::copy_of("examples/scalapack").json("make -s run");
    let x: Vec<f64> = serde_json::from_value(results["b"].clone()).unwrap();
    assert_eq!((x.len(), &results["info"]), (5, &0.into()));
    assert!(
        x.iter()
            .zip(1..)
            .all(|(x, i)| (x - f64::from(i)).abs() < 1e-12),
        "{x:?}"
    );
}

#[test]
#[ignore = "needs Open MPI, ScaLAPACK and sshd"]
fn a_ninf_g_project_over_ssh() {
    let project = Project::copy_of("examples/scalapack");
    project.write("classic.c", include_str!("../../mpi/classic.c"));
    project.write(
        "launch",
        "echo \"$1 $2 $3\" >\"$0.words\"; shift; exec mpirun \"$@\"\n",
    );
    let variables = std::env::vars().filter(|(name, _)| name.starts_with("OMPI_"));
    let variables: String = variables
        .map(|(name, value)| format!("environment {name}={value}\n"))
        .collect();
    let root = project.root().display();
    let config = format!(
        "<SERVER>\nhostname plain\ninvoke_server SSH\nmpi_runNoOfCPUs 3\n{variables}\
         invoke_server_option \"ssh_MPIcommand sh {root}/launch first\"\n\
         invoke_server_option \"ssh_MPInumberOfProcessorsOption --n %d\"\n</SERVER>\n\
         <INFORMATION_SOURCE>\ntype NRF\ntag here\nsource plain.nrf\n</INFORMATION_SOURCE>\n"
    );
    project.write("client.conf", config);
    project.run(
        "ng_gen solver.idl; make -f solver.mak; ng_cc -o classic classic.c
        sed 's|hostName>.*<|hostName>plain<|' solver.*.nrf >plain.nrf",
    );
    assert_eq!(project.run("./classic client.conf"), "0: 1 2\n");
    assert_eq!(project.read("launch.words"), "first --n 3\n");
}
