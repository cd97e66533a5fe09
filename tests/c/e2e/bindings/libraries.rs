//! LAPACK and MINPACK from the shell, with no wrapper.

use serde_json::{Value, json};
use support::*;

fn call(project: &Project, arguments: &str) -> Value {
    project.json(&format!("ninf call ./lapack {arguments}"))
}

fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        _ => vec![value.as_f64().unwrap()],
    }
}

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64]) {
    let is_near = actual
        .iter()
        .zip(expected)
        .all(|(a, b)| (a - b).abs() < 1e-7);
    assert!(
        is_near && actual.len() == expected.len(),
        "{actual:?} is not {expected:?}"
    );
}

/// Writes a.npy with these rows, in either memory order.
fn save(project: &Project, rows: &[&[f64]], is_fortran: bool) {
    let (m, n) = (rows.len(), rows[0].len());
    let element = |at: usize| match is_fortran {
        true => rows[at % m][at / m],
        false => rows[at / n][at % n],
    };
    let data = Vec::from_iter((0..m * n).map(element).flat_map(f64::to_le_bytes));
    project.write("a.npy", npy("<f8", is_fortran, &format!("{m}, {n}"), &data));
}

#[test]
#[ignore = "needs LAPACK"]
fn lapack_gives_the_known_answers_for_either_memory_order() {
    let project = Project::copy_of("examples/dgesv");
    project.run("ninf build lapack.idl");
    for is_fortran in [false, true] {
        save(
            &project,
            &[&[2., 1., -1.], &[-3., -1., 2.], &[-2., 1., 2.]],
            is_fortran,
        );
        let solved = call(&project, "dgesv a=@a.npy b=[[8,2],[-11,-3],[-3,-2]]");
        assert_near(&numbers(&solved["b"]), &[2., 1., 3., 0., -1., 0.]);

        // The line that is nearest to (1, 6), (2, 5), (3, 7) and (4, 10).
        save(
            &project,
            &[&[1., 1.], &[1., 2.], &[1., 3.], &[1., 4.]],
            is_fortran,
        );
        let fitted = call(&project, "dgels a=@a.npy b=[[6],[5],[7],[10]]");
        assert_near(&numbers(&fitted["b"])[..2], &[3.5, 1.4]);

        // Only the upper triangle is read, so a transposed matrix would give other values.
        save(&project, &[&[2., 1.], &[99., 2.]], is_fortran);
        let spectrum = call(&project, "dsyev jobz=V uplo=U a=@a.npy");
        assert_near(&numbers(&spectrum["w"]), &[1., 3.]);
        assert_eq!(
            [&solved["info"], &fitted["info"], &spectrum["info"]],
            [&json!(0); 3]
        );
    }
}

#[test]
#[ignore = "needs LAPACK"]
fn a_digit_for_a_character_never_arrives_as_a_control_code() {
    let project = Project::new();
    project.write(
        "codes.f90",
        "subroutine codes(c, many, k, y)
           character :: c, many(2)
           integer(1) :: k
           integer :: y(4)
           y = [ichar(c), ichar(many), int(k)]
         end",
    );
    project.write(
        "lapack.idl",
        r#"Module lapack;
        Library "-llapack";
        Define norm(IN char kind, IN int n, IN double a(n, n), WORK double work(n), OUT double *y)
        Calls "Fortran" y = dlange(kind, n, n, a, n, work);
        Define is_one(IN char kind, OUT bool *y) Calls "Fortran" y = lsame(kind, "1");
        Define is_lax(IN char kind, OUT bool *y) Check "no" Calls "Fortran" y = lsame(kind, "1");
        Define codes(INOUT char *c, IN char many(2), IN char k, OUT int y(4))
        Required "codes.f90" Calls "Fortran" codes(c, many, k, y);"#,
    );
    project.run("ninf build lapack.idl");
    for (arguments, y) in [
        ("norm kind=I a=[[1,2],[3,4]]", json!(7.0)),
        (r#"norm kind='"1"' a=[[1,2],[3,4]]"#, json!(6.0)),
        ("norm kind=49 a=[[1,2],[3,4]]", json!(6.0)),
        ("is_lax kind=1", json!(false)),
        (
            r#"codes c='"1"' many='["2","A"]' k=1"#,
            json!([49, 50, 65, 1]),
        ),
        ("codes c=@ many=[1,2] k=-1", json!([64, 1, 2, -1])),
    ] {
        assert_eq!(call(&project, arguments)["y"], y, "{arguments}");
    }
    project.write("in.csv", "kind,a\n1,[[1]]\n");
    project.write(
        "old.idl",
        r#"Module old; Library "-llapack";
        Define f(IN char kind, OUT int *y) Calls "Fortran" lsame_(kind, kind);"#,
    );
    for command in [
        "ninf call ./lapack norm kind=1 a=[[1]]",
        "ninf call ./lapack codes c=1 many=[1,2] k=1",
        "ninf map ./lapack norm --params in.csv --out out.csv",
        "ninf map ./lapack is_one --params in.csv --out out.csv",
        "ng_gen old.idl; make -s -f old.mak; ninf call ./_stub_f f kind=1",
    ] {
        project.refuses(command, &["reads a character", "its code 49"]);
    }
    let quoted = r#"ninf call ./lapack codes c=A many=[1,2] k='"1"'"#;
    project.refuses(quoted, &["`k`", "1 for the number, or 49"]);
}

#[test]
#[ignore = "needs MINPACK"]
fn minpack_finds_a_root_of_a_function_in_the_shell() {
    let project = Project::copy_of("examples/dgesv");
    let circle_and_line = r#"BEGIN { FS = "[][,]" } { printf "{\"fvec\": [%.17g, %.17g]}", $3^2 + $4^2 - 25, 4 * $3 - 3 * $4 }"#;
    project.write("f.awk", circle_and_line);
    let root = project.json("ninf build minpack.idl >&2; ninf call ./minpack hybrd1 x=[1,1] tol=1e-10 fcn='awk -f f.awk'");
    assert_near(&numbers(&root["x"]), &[3., 4.]);
    assert_eq!(root["info"], 1);
}
