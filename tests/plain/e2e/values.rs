//! Every kind of parameter and result.

use std::collections::BTreeMap;
use std::fs;

use ninf_runtime::ErrorKind::{Argument, File};
use ninf_runtime::model::Type;
use ninf_runtime::ndarray::{
    Array, Array1, Array2, ArrayD, ArrayRef2, ArrayView2, ArrayViewD, ArrayViewMut2, IxDyn, array,
    s,
};
use ninf_runtime::{Complex32, Complex64, Data, InFile, InOutFile, OutFile, Serde, ninf_remote};
use serde::{Deserialize, Serialize};
use support::*;

macro_rules! every_mode {
    ($($test:ident: $ty:ty = $a:expr, $b:expr;)*) => {$(
        #[test]
        fn $test() {
            #[ninf_remote]
            fn rotate(one: $ty, slot: &mut $ty, seen: &[$ty], row: &mut [$ty]) -> ($ty, Vec<$ty>) {
                row.reverse();
                (std::mem::replace(slot, one), seen.repeat(300))
            }

            let handle = handle();
            let (a, b): ($ty, $ty) = ($a, $b);
            let (mut slot, mut row) = (b, [a, b, b]);
            let result = rotate::remote(&handle, a, &mut slot, vec![b, a], &mut row).call().unwrap();
            assert_eq!((result, slot, row), ((b, [b, a].repeat(300)), a, [b, b, a]));
        }
    )*};
}

every_mode! {
    of_bool: bool = true, false;
    of_i8: i8 = i8::MIN, 1;
    of_u8: u8 = u8::MAX, 1;
    of_i16: i16 = i16::MIN, 1;
    of_u16: u16 = u16::MAX, 1;
    of_i32: i32 = i32::MIN, 1;
    of_u32: u32 = u32::MAX, 1;
    of_i64: i64 = i64::MIN, 1;
    of_u64: u64 = u64::MAX, 1;
    of_i128: i128 = i128::MIN, 1;
    of_u128: u128 = u128::MAX, 1;
    of_isize: isize = isize::MIN, 1;
    of_usize: usize = usize::MAX, 1;
    of_f32: f32 = f32::MIN_POSITIVE, -0.5;
    of_f64: f64 = f64::INFINITY, 0.1;
    of_complex32: Complex32 = Complex32::new(1.0, -2.0), Complex32::I;
    of_complex64: Complex64 = Complex64::new(0.1, 1e300), Complex64::I;
}

#[ninf_remote]
fn join(
    glue: &str,
    head: String,
    words: &[String],
    log: &mut String,
    all: &mut Vec<String>,
) -> (String, Vec<String>) {
    log.push_str("joined");
    all.push(head.clone());
    (
        head + &words.join(glue),
        words.iter().rev().cloned().collect(),
    )
}

#[test]
fn strings_keep_every_character() {
    let handle = handle();
    let (mut log, mut all) = ("was ".to_owned(), Vec::new());
    let result = join::remote(&handle, "\0", "π: ", ["a", "", "\n"], &mut log, &mut all)
        .call()
        .unwrap();
    assert_eq!(result.0, "π: a\0\0\n");
    assert_eq!(result.1, ["\n", "", "a"]);
    assert_eq!((log.as_str(), all), ("was joined", vec!["π: ".to_owned()]));
}

type Real = f64;
type Matrix<'a> = ArrayView2<'a, Real>;
type Row<'a> = &'a [Real];

#[ninf_remote]
fn scaled(a: Matrix, by: Real, offsets: Row<'_>) -> Array2<Real> {
    &a * by + Array1::from(offsets.to_vec())
}

#[ninf_remote]
fn add_all<'a>(
    a: &'a Array2<i32>,
    b: &ArrayView2<i32>,
    c: &ArrayRef2<i32>,
    d: Array2<i32>,
    mut sum: ArrayViewMut2<'a, i32>,
) {
    sum += &(a + b + c + d);
}

#[ninf_remote]
fn reversed_axes(a: ArrayViewD<u8>) -> ArrayD<u8> {
    a.to_owned().reversed_axes()
}

#[test]
fn aliases_and_views_of_any_layout_give_the_local_result() {
    let handle = handle();
    let whole = Array2::from_shape_fn((300, 400), |(i, j)| (1000 * i + j) as f64);
    let views = [
        whole.view(),
        whole.t(),
        whole.slice(s![..;-1, 1..;3]),
        whole.slice(s![5..5, ..]),
    ];
    for view in views {
        let offsets = vec![0.5; view.ncols()];
        assert_eq!(
            scaled::remote(&handle, view, 2.0, &offsets).call().unwrap(),
            scaled(view, 2.0, &offsets)
        );
    }

    let a = array![[1, 2], [3, 4]];
    let mut sum = Array2::from_elem((2, 4), 100);
    let (transposed, reversed) = (a.t(), a.slice(s![.., ..;-1]));
    add_all::remote(
        &handle,
        &a,
        transposed,
        reversed,
        a.clone().reversed_axes(),
        sum.slice_mut(s![.., ..;-2]),
    )
    .call()
    .unwrap();
    assert_eq!(sum, array![[100, 109, 100, 105], [100, 115, 100, 111]]);

    for shape in [&[][..], &[0, 3], &[2, 1, 3, 1, 2, 2, 2]] {
        let a = Array::from_iter(0..shape.iter().product::<usize>() as u8)
            .into_shape_with_order(IxDyn(shape))
            .unwrap();
        assert_eq!(reversed_axes::remote(&handle, &a).call().unwrap(), a.t());
    }
    let wrong_rank = scaled::remote(&handle, array![1.0].into_dyn(), 1.0, vec![1.0]).call();
    fails(
        wrong_rank,
        Argument,
        &["scaled", " a[", "2 dimensions", "[1]"],
    );
}

#[ninf_remote]
fn grow(vec: &mut Vec<u32>, table: &mut Array2<u32>, extra: usize) {
    vec.iter_mut().for_each(|value| *value += 1);
    vec.resize(vec.len() + extra, 7);
    if extra > 0 {
        *table = Array2::eye(extra);
    }
}

#[test]
fn a_mutable_vec_is_changed_in_place_or_resized() {
    let handle = handle();
    let (mut vec, mut table) = (vec![1; 100_000], array![[5]]);
    let before = vec.as_ptr();
    grow::remote(&handle, &mut vec, &mut table, 0)
        .call()
        .unwrap();
    assert_eq!(
        (vec.as_ptr(), vec[99_999], &table),
        (before, 2, &array![[5]])
    );
    grow::remote(&handle, &mut vec, &mut table, 2)
        .submit()
        .unwrap()
        .wait()
        .unwrap();
    assert_eq!((&vec[99_999..], table), (&[3, 7, 7][..], Array2::eye(2)));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Data)]
#[serde(untagged)]
enum Setting {
    Unset,
    Number(f64),
    Table { name: String, values: Array2<f32> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Data)]
struct Tagged<T> {
    value: T,
    tags: BTreeMap<String, u128>,
}

#[ninf_remote]
#[allow(clippy::type_complexity)]
fn gather(
    first: &Setting,
    rest: &[Setting],
    (low, high): (i32, Option<char>),
    seen: &mut Tagged<Vec<Setting>>,
    address: Serde<std::net::Ipv4Addr>,
) -> (Option<Setting>, (Vec<f64>, [u8; 4]), Vec<Vec<i32>>) {
    seen.value.extend([first].into_iter().chain(rest).cloned());
    seen.tags.insert(high.into_iter().collect(), u128::MAX);
    (
        rest.last().cloned(),
        (vec![0.5], address.0.octets()),
        vec![vec![low], vec![]],
    )
}

#[test]
fn users_types_travel_through_serde_and_arrays_beside_them_do_not() {
    let handle = handle();
    let (first, rest) = (
        Setting::Number(1.5),
        vec![
            Setting::Unset,
            Setting::Table {
                name: "t".into(),
                values: Array2::eye(2),
            },
        ],
    );
    let mut theirs = Tagged {
        value: Vec::new(),
        tags: BTreeMap::new(),
    };
    let (mut ours, address) = (theirs.clone(), Serde(std::net::Ipv4Addr::LOCALHOST));
    let result = gather::remote(
        &handle,
        &first,
        &rest,
        (-3, Some('é')),
        &mut theirs,
        address,
    )
    .call()
    .unwrap();
    assert_eq!(
        result,
        gather(&first, &rest, (-3, Some('é')), &mut ours, address)
    );
    assert_eq!(theirs, ours);

    let routine = handle.routine("plain::values/gather").unwrap();
    let is_serde: Vec<bool> = routine.method().params[5..]
        .iter()
        .map(|param| param.ty == Type::Serde)
        .collect();
    assert_eq!(is_serde, [true, false, true, true]);
}

#[ninf_remote]
fn squares(n: u32) -> (Vec<u32>, u32) {
    ((0..n).map(|i| i * i).collect(), n)
}

#[test]
fn results_can_go_into_the_callers_buffers() {
    let handle = handle();
    let (mut values, mut count) = ([9; 4], 0);
    squares::remote(&handle, 4)
        .call_into((&mut values, &mut count))
        .unwrap();
    assert_eq!((values, count), ([0, 1, 4, 9], 4));
    let too_many = squares::remote(&handle, 5).call_into((&mut values, &mut count));
    fails(too_many, Argument, &["result0", "5", "4"]);
}

#[ninf_remote]
fn concatenate(parts: &[InFile], title: InFile, whole: &OutFile, log: InOutFile) {
    let text: String = [&title]
        .into_iter()
        .chain(parts)
        .map(|part| fs::read_to_string(part).unwrap())
        .collect();
    assert_eq!(
        [log.extension(), whole.extension()],
        [Some("txt".as_ref()), None]
    );
    fs::write(whole, text).unwrap();
    fs::write(&log, fs::read_to_string(&log).unwrap() + "done").unwrap();
}

#[test]
fn files_travel_in_their_modes() {
    let handle = handle();
    let (folder, big) = (Folder::new(), "b".repeat(1 << 20));
    let (a, b) = (folder.file("a", "a"), folder.file("b", &big));
    let (whole, log) = (folder.path("whole"), folder.file("log.txt", "begun "));
    concatenate::remote(&handle, [&b, &a], &a, &whole, &log)
        .call()
        .unwrap();
    assert!(folder.read("whole") == format!("a{big}a"));
    assert_eq!(folder.read("log.txt"), "begun done");
    fails(
        concatenate::remote(&handle, [&a], "absent", &whole, &log).call(),
        File,
        &["title", "absent"],
    );
}

#[ninf_remote]
fn write_both(state: InOutFile, result: OutFile) {
    fs::write(&state, "new").unwrap();
    fs::write(&result, "new").unwrap();
}

#[test]
fn an_out_file_with_an_impossible_name_leaves_the_inout_file_alone() {
    let (handle, folder) = (site().handle().unwrap(), Folder::new());
    let state = folder.root().join("state");
    fs::write(&state, "old").unwrap();
    for name in ["result/", "state/result", &"x".repeat(300)] {
        let failed = write_both::remote(&handle, &state, folder.root().join(name)).call();
        fails(failed, File, &[name]);
        assert_eq!(fs::read_to_string(&state).unwrap(), "old");
    }
}
