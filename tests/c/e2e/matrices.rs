//! Column-major arrays, bounded lengths and letters, from the shell and from C.

use serde_json::{Value, json};
use support::*;

use crate::commands::call;

fn built() -> Project {
    let project = Project::copy_of("tests/c/api");
    project.run("ninf build matrices.idl -o .");
    project
}

fn doubles(values: [f64; 6]) -> Vec<u8> {
    values.map(f64::to_le_bytes).concat()
}

#[test]
fn json_is_rows_and_a_file_has_either_order() {
    let project = built();
    project
        .write(
            "c.npy",
            npy("<f8", false, "2, 3", &doubles([1., 2., 3., 4., 5., 6.])),
        )
        .write(
            "f.npy",
            npy("<f8", true, "2, 3", &doubles([1., 4., 2., 5., 3., 6.])),
        );
    for a in [
        "a=[[1,2,3],[4,5,6]]",
        "a=@c.npy",
        "a=@f.npy",
        "m=2 a=[1,4,2,5,3,6]",
    ] {
        let b = call(&project, &format!("./matrices scale_rows {a}"));
        assert_eq!(b, json!({"b": [[1., 2., 3.], [8., 10., 12.]]}), "{a}");
    }
    project.run("ninf call ./matrices scale_rows a=@c.npy b=@b.npy");
    let saved = npy("<f8", true, "2, 3", &doubles([1., 8., 2., 10., 3., 12.]));
    assert_eq!(project.bytes("b.npy"), saved);

    let said = project.run("ninf call ./matrices negate m=2 a=[1,2,3,4] 2>&1");
    assert_eq!(
        said,
        "show: {\"seen\": [[1, 3], [2, 4]]}\n{\"a\": [-1, -2, -3, -4]}\n"
    );
    let corner = |p| call(&project, &format!("./matrices corner p={p}"));
    assert_eq!(corner(2), json!({"rows": 2, "z": [[0, 1], [10, 11]]}));
    assert_eq!(corner(0), json!({"rows": 0, "z": []}));
    project.refuses("ninf call ./matrices corner p=4", &["`rows` to 4"]);
}

#[test]
fn a_char_takes_a_letter_and_digits_stay_a_number() {
    let project = built();
    for (letter, value) in [
        ("N", 78),
        ("7", 7),
        ("'\"*\"'", 42),
        ("+", 43),
        ("'\"12\"'", 12),
    ] {
        let words = format!("./matrices code letter={letter} doubles=false");
        assert_eq!(call(&project, &words), json!({"value": value}));
    }
    for text in ["No", "é"] {
        let command = format!("ninf call ./matrices code letter={text} doubles=false");
        project.refuses(&command, &["one ASCII character"]);
    }
    project.write("in.jsonl", r#"{"letter": "1", "doubles": false}"#);
    project.refuses(
        "ninf map ./matrices code --params in.jsonl --out out.jsonl",
        &["1 for the number, or 49 for the character"],
    );
    project.write("in.csv", "letter,doubles\nN,true\n\",\",false\n7,false\n");
    project.run("ninf map ./matrices code --params in.csv --out out.jsonl");
    let value = |line| serde_json::from_str::<Value>(line).unwrap()["value"].take();
    let rows = project.read("out.jsonl");
    assert_eq!(Vec::from_iter(rows.lines().map(value)), [156, 44, 7]);
}

#[test]
fn a_map_gives_the_same_matrices_from_its_journal() {
    let project = built();
    project.write("in.jsonl", "{\"a\": [[1, 2, 3], [4, 5, 6]]}\n");
    for has_run in [true, false] {
        let said = project.run(
            "ninf map ./matrices scale_rows --params in.jsonl --out out.jsonl --journal j 2>&1",
        );
        assert_eq!(said.contains("workers"), has_run, "{said}");
        let row: Value = serde_json::from_str(&project.read("out.jsonl")).unwrap();
        assert_eq!(row["b"], json!([[1., 2., 3.], [8., 10., 12.]]));
    }
}

#[test]
fn a_matrix_in_brackets_is_refused_once_and_before_any_worker_starts() {
    let project = built();
    assert_eq!(
        call(&project, "./matrices first m=1 a=[5,6]"),
        json!({"found": 5.0})
    );
    project.write("in.jsonl", "{\"a\": [[5, 6]]}\n".repeat(3));
    for (command, rewrite) in [
        ("call ./matrices first a=[[5,6]]", "`IN double a(m, n)`"),
        (
            "call ./matrices copy m=1 a=[5,6]",
            "`OUT rowmajor double b[m][n]`",
        ),
        (
            "map ./matrices first --params in.jsonl --out out.csv",
            "`IN double a(m, n)`",
        ),
        (
            "map ./matrices copy --params in.jsonl --out out.csv",
            "`OUT double b(m, n)`",
        ),
    ] {
        let error = project.refuse(&format!("ninf {command}"));
        assert!(
            error.contains(rewrite) && error.lines().count() == 1,
            "{error}"
        );
    }
    assert!(!project.has("out.csv"));
}

#[test]
fn a_c_client_has_the_routines_memory() {
    let said = built().run("ng_cc -Wall -Werror matrices.c -o client && ./client 2>&1");
    says(
        &said,
        &["rows or columns; make it with the rank 1", "`rows` to 4"],
    );
}

#[test]
#[ignore = "needs gfortran"]
fn a_c_client_is_told_to_bound_an_allocatable_result() {
    let project = Project::new();
    let source = "subroutine grow(x)
      double precision, allocatable, intent(out) :: x(:)
      x = [1d0, 2d0]
    end subroutine\n";
    let idl = r#"Module m; FortranFormat "%s_";
    Define grow(OUT double x(:)) Required "grow.f90" Calls "Fortran" grow(x);"#;
    let client = r#"#include "grpc.h"
    int main(void)
    {
        grpc_function_handle_t handle;
        double x[2];
        if (grpc_initialize(NULL) || grpc_function_handle_init(&handle, "local", "m/grow")) return 1;
        if (grpc_call(&handle, x) != GRPC_OTHER_ERROR_CODE) return 2;
        grpc_perror_np("grow");
        return grpc_finalize();
    }"#;
    (project.write("grow.f90", source).write("m.idl", idl)).write("client.c", client);
    let said = project.run("ninf build m.idl -o . && ng_cc client.c -o client && ./client 2>&1");
    says(&said, &["`OUT double x(count <= bound)`"]);
}
