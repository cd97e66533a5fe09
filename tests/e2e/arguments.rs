//! Arguments that cannot be right: the error says why, nothing runs, and the handle lives on.

use ninf_runtime::ErrorKind::{self, Argument};
use ninf_runtime::ndarray::Array2;
use support::*;

use crate::common::{lab, texts};
use crate::stubs::lab::LabHandle;
use crate::stubs::types;

#[track_caller]
fn assert_nothing_ran(lab: &LabHandle) {
    assert_eq!(lab.tick(7).call().unwrap(), (7, 0));
}

#[test]
fn wrong_length() {
    let lab = lab();
    let short = ["lab/lab.weigh", "x[n]", "expected 4", "got 3"];
    fails(lab.weigh(4, [1, 2, 3]).call(), Argument, &short);
    fails(lab.weigh(4, [1, 2, 3]).submit(), Argument, &short);
    let mut x = [1, 2, 3];
    let long = ["lab/lab.negate", "x[n]", "expected 2", "got 3"];
    fails(lab.negate(2, &mut x).call(), Argument, &long);
    assert_eq!(x, [1, 2, 3]);
    let small = lab.copy(2, 2, [1, 2, 3, 4]).call_into(&mut [0; 3]);
    fails(
        small,
        Argument,
        &["lab/lab.copy", "to[rows][cols]", "expected 4", "got 3"],
    );
    assert_nothing_ran(&lab);
}

#[test]
fn wrong_shape_with_the_right_length() {
    let lab = lab();
    let mut m = Array2::zeros((3, 2));
    let words = |param| ["lab/lab.copy", param, "[2, 3]", "[3, 2]"];
    fails(
        lab.copy(2, 3, &m).call(),
        Argument,
        &words("from[rows][cols]"),
    );
    fails(
        lab.copy(2, 3, [0; 6]).call_into(&mut m),
        Argument,
        &words("to[rows][cols]"),
    );
    assert_nothing_ran(&lab);
}

#[test]
fn impossible_sizes() {
    let lab = lab();
    for (a, b, c, words) in [
        (-2, 3, 1, ["0 or more, but is -6", "a = -2"]),
        (1 << 40, 1 << 40, 1, ["overflows", "b = 1099511627776"]),
        (1, 1, 0, ["divides by zero", "c = 0"]),
        (1 << 62, 1, 1, ["overflows", "4611686018427387904"]),
    ] {
        let words = ["lab/lab.sized", "x[a * b / c]", words[0], words[1]];
        fails(lab.sized(a, b, c).call(), Argument, &words);
    }
    fails(
        lab.copy(-1, -1, [0]).call(),
        Argument,
        &["from[rows][cols]", "-1"],
    );
    fails(
        lab.copy(1 << 40, 1 << 40, [0]).call(),
        Argument,
        &["from[rows][cols]", "overflows"],
    );
    assert_nothing_ran(&lab);
}

#[test]
fn a_result_too_big_for_any_memory() {
    let lab = lab();
    fails(
        lab.sized(1 << 55, 1, 1).call(),
        ErrorKind::Resource,
        &["lab/lab.sized"],
    );
    assert_nothing_ran(&lab);
}

#[test]
fn wrong_strings() {
    let (h, mut two) = (handle(), texts(["a", "b"]));
    let short = types::string_modes::remote(&h, 2, "s", ["one"], &mut two).call();
    fails(
        short,
        Argument,
        &["types/string_modes", "in[n]", "expected 2", "got 1"],
    );
    let cut = types::string_modes::remote(&h, 2, "a\0b", ["c", "d"], &mut two).call();
    fails(cut, Argument, &["types/string_modes", "scalar", "NUL"]);
    types::string_modes::remote(&h, 2, "s", ["c", "d"], &mut two)
        .call()
        .unwrap();
    assert_eq!(two, texts(["c", "d"]));
}
