//! LAPACK and MINPACK from the shell, with no wrapper.

use serde_json::{Value, json};

use crate::support::Project;

fn call(project: &Project, arguments: &str) -> Value {
    serde_json::from_str(&project.run(&format!("ninf call ./lapack {arguments}"))).unwrap()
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
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': '<f8', 'fortran_order': {order}, 'shape': ({m}, {n})}}");
    let mut bytes = [
        b"\x93NUMPY\x01\x00\x76\x00",
        format!("{header:117}\n").as_bytes(),
    ]
    .concat();
    for at in 0..m * n {
        bytes.extend(
            if is_fortran {
                rows[at % m][at / m]
            } else {
                rows[at / n][at % n]
            }
            .to_le_bytes(),
        );
    }
    project.write("a.npy", bytes);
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
#[ignore = "needs MINPACK"]
fn minpack_finds_a_root_of_a_function_in_the_shell() {
    let project = Project::copy_of("examples/dgesv");
    let circle_and_line = r#"BEGIN { FS = "[][,]" } { printf "{\"fvec\": [%.17g, %.17g]}", $3^2 + $4^2 - 25, 4 * $3 - 3 * $4 }"#;
    project.write("f.awk", circle_and_line);
    let printed = project.run("ninf build minpack.idl >&2; ninf call ./minpack hybrd1 x=[1,1] tol=1e-10 fcn='awk -f f.awk'");
    let root: Value = serde_json::from_str(&printed).unwrap();
    assert_near(&numbers(&root["x"]), &[3., 4.]);
    assert_eq!(root["info"], 1);
}
