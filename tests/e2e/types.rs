//! Numbers and strings in every mode, to routines and to callbacks.

use ninf_runtime::{Complex32 as C32, Complex64 as C64};
use support::*;

use crate::common::{NULL, texts};
use crate::stubs::types;

macro_rules! numbers {
    ($($modes:ident $relay:ident: $values:expr;)*) => {$(
        #[test]
        fn $modes() {
            let h = handle();
            let [a, b, c, d] = $values;
            let (mut inout, mut both) = ([d, a, c], c);
            let call = types::$modes::remote(&h, 3, a, b, [b, c, d], &mut inout, &mut both);
            assert_eq!(call.call().unwrap(), (vec![c, a, d], vec![b, c], 0));
            assert_eq!((inout, both), ([b, c, d], a));

            let empty = types::$modes::remote(&h, 0, d, c, [a; 0], &mut inout[..0], &mut both);
            assert_eq!(empty.call().unwrap(), (vec![], vec![c, a], 4));
            assert_eq!((inout, both), ([b, c, d], d));

            for n in [2, 0] {
                let (mut inout, mut both, input) = ([c, d], b, [d, a]);
                let relay = types::$relay::remote(
                    &h, n as i32, a, &input[..n], &mut inout[..n], &mut both,
                    |scalar, one, seen, inout, both| {
                        assert_eq!((scalar, one, *both), (a, b, b));
                        assert_eq!((seen, &*inout), (&input[..n], &[c, d][..n]));
                        inout.reverse();
                        *both = c;
                        ([b, a][..n].to_vec(), d)
                    },
                );
                assert_eq!(relay.call().unwrap(), ([b, a][..n].to_vec(), d));
                assert_eq!((&inout[..n], both), (&[d, c][..n], c));
            }
        }
    )*};
}

numbers! {
    char_modes char_relay: [i8::MIN, i8::MAX, -1, 7];
    short_modes short_relay: [i16::MIN, i16::MAX, -1, 7];
    int_modes int_relay: [i32::MIN, i32::MAX, -1, 7];
    long_modes long_relay: [i64::MIN, i64::MAX, -1, 7];
    long_long_modes long_long_relay: [i64::MIN, i64::MAX, -1, 7];
    uchar_modes uchar_relay: [u8::MAX, 1 << 7, 1, 7];
    ushort_modes ushort_relay: [u16::MAX, 1 << 15, 1, 7];
    uint_modes uint_relay: [u32::MAX, 1 << 31, 1, 7];
    ulong_modes ulong_relay: [u64::MAX, 1 << 63, 1, 7];
    ulong_long_modes ulong_long_relay: [u64::MAX, 1 << 63, 1, 7];
    float_modes float_relay: [f32::MIN, f32::MIN_POSITIVE, f32::INFINITY, 0.1];
    double_modes double_relay: [f64::MIN, f64::MIN_POSITIVE, f64::INFINITY, 0.1];
    scomplex_modes scomplex_relay: [0.1, -2.0, 3e30, 4.0].map(|re| C32::new(re, 1.0 / re));
    dcomplex_modes dcomplex_relay: [0.1, -2.0, 3e300, 4.0].map(|re| C64::new(re, 1.0 / re));
}

#[test]
fn c_sees_the_same_values() {
    let h = handle();
    let z = C32::new(1.5, -2.5);
    let print = types::print::remote(
        &h,
        -1,
        255,
        -2,
        65_535,
        -3,
        u32::MAX,
        i64::MIN,
        u64::MAX,
        0.25,
        z,
    );
    assert_eq!(
        print.call().unwrap().unwrap(),
        "-1 255 -2 65535 -3 4294967295 -9223372036854775808 18446744073709551615 0.25 1.5 -2.5"
    );
}

#[test]
fn out_arrays_start_as_zeros_even_in_a_reused_buffer() {
    let h = handle();
    for n in [5, 5, 300_000, 300_000, 200_000] {
        let (out, dirty) = types::soil::remote(&h, n).call().unwrap();
        assert_eq!(dirty, 0);
        assert!(out == vec![-1; n as usize]);
    }
}

#[test]
fn string_modes() {
    let h = handle();
    let long = "é".repeat(500_000);
    let input = [Some(""), None, Some(long.as_str())];
    let mut inout = vec![None, Some("two\nlines".to_owned()), Some(String::new())];
    let call = types::string_modes::remote(&h, 3, "日本語", input, &mut inout);
    let (out, last, nulls) = call.call().unwrap();
    assert_eq!(out, [Some("".into()), Some("two\nlines".into()), None]);
    assert_eq!((last.as_deref(), nulls), (Some("日本語"), 0));
    assert!(inout.iter().map(Option::as_deref).eq(input));

    let empty = types::string_modes::remote(&h, 0, NULL, &input[..0], &mut inout[..0]);
    assert_eq!(empty.call().unwrap(), (vec![], None, 4));
}

#[test]
fn strings_in_callbacks() {
    let h = handle();
    let mut inout = texts(["c", "d"]);
    let input = [Some("a"), None];
    let relay =
        types::string_relay::remote(&h, 2, "s", input, &mut inout, |scalar, seen, inout| {
            assert_eq!(
                (scalar.unwrap(), seen),
                ("s".into(), vec![Some("a".into()), None])
            );
            assert_eq!(*inout, texts(["c", "d"]));
            *inout = vec![None, Some("longer than before".into())];
            (texts(["", "out"]), Some("last".into()))
        });
    assert_eq!(
        relay.call().unwrap(),
        (texts(["", "out"]), Some("last".into()))
    );
    assert_eq!(inout, [None, Some("longer than before".into())]);

    let empty =
        types::string_relay::remote(&h, 0, NULL, &input[..0], &mut inout[..0], |s, a, b| {
            assert_eq!((s, a.len(), b.len()), (None, 0, 0));
            (vec![], Some("asked".into()))
        });
    assert_eq!(empty.call().unwrap(), (vec![], Some("asked".into())));
}

#[test]
fn a_callback_with_32_parameters() {
    let h = handle();
    let mut v: Vec<i32> = (1..=32).collect();
    let wide = types::wide::remote(
        &h,
        &mut v,
        |a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p| {
            (
                -a, -b, -c, -d, -e, -f, -g, -h, -i, -j, -k, -l, -m, -n, -o, -p,
            )
        },
    );
    wide.call().unwrap();
    let expected: Vec<i32> = (1..=32).step_by(2).flat_map(|k| [k, -k]).collect();
    assert_eq!(v, expected);
}
