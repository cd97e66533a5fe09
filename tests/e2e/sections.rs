//! Which elements travel under `Shrink`, in each direction.

use ninf_runtime::ErrorKind;
use ninf_runtime::ndarray::{Array, Array3, s};
use support::*;

use crate::stubs::{audio, shrink};

/// `inside + k` at the selected indices `k`, and `outside(k)` elsewhere.
fn mix(len: i32, selected: &[i32], inside: i32, outside: fn(i32) -> i32) -> Vec<i32> {
    let element = |k| {
        if selected.contains(&k) {
            inside + k
        } else {
            outside(k)
        }
    };
    (0..len).map(element).collect()
}

macro_rules! sections {
    ($($name:ident: $len:literal => $selected:expr;)*) => {$(
        #[test]
        fn $name() {
            let h = handle();
            let mix = |inside, outside| mix($len, &$selected, inside, outside);
            let from = |first: i32| (first..first + $len).collect::<Vec<_>>();
            let (input, arrived) = (from(100), (mix(100, |_| 0), mix(200, |_| 0)));

            for submit in [false, true] {
                let mut inout = from(200);
                let call = shrink::$name::remote(&h, &input, &mut inout);
                let results = if submit { call.submit().unwrap().wait() } else { call.call() };
                let (out, got_in, got_inout) = results.unwrap();
                assert_eq!((got_in, got_inout), arrived);
                assert_eq!(inout, mix(300, |k| 200 + k));
                assert_eq!(out.into_iter().collect::<Vec<_>>(), mix(400, |_| 0));
            }

            let (mut inout, mut out, mut got) = (from(200), from(500), (from(0), from(0)));
            let call = shrink::$name::remote(&h, &input, &mut inout);
            call.call_into((&mut out, &mut got.0, &mut got.1)).unwrap();
            assert_eq!(got, arrived);
            assert_eq!((inout, out), (mix(300, |k| 200 + k), mix(400, |k| 500 + k)));
        }
    )*};
}

sections! {
    stepped: 10 => [2, 5, 8];
    head: 10 => [0, 1, 2, 3];
    tail: 10 => [4, 5, 6, 7, 8, 9];
    whole: 10 => [0, 1, 2, 3, 4, 5, 6, 7, 8, 9];
    none_inside: 10 => [];
    none_at_end: 10 => [];
    block: 12 => [4, 6, 8, 10];
}

#[test]
fn an_impossible_section_fails_the_call() {
    let h = handle();
    let mut v = [1; 10];
    for (start, end, step, words) in [
        (5, 3, 1, ["start", "at most the end, 3, but is 5"]),
        (0, 11, 1, ["end", "at most the size, 10, but is 11"]),
        (-1, 5, 1, ["start", "0 or more, but is -1"]),
        (0, 5, -2, ["step", "0 or more, but is -2"]),
    ] {
        let result = shrink::chosen::remote(&h, 10, start, end, step, &mut v).call();
        fails(
            result,
            ErrorKind::Argument,
            &["shrink/chosen", "v[size", words[0], words[1]],
        );
    }
    shrink::chosen::remote(&h, 10, 8, 0, 0, &mut v)
        .call()
        .unwrap();
    assert_eq!(v, [1, 1, 1, 1, 1, 1, 1, 1, -1, -1]);
}

#[test]
fn a_big_section_of_a_reversed_view() {
    let h = handle();
    let mut v = Array::from_iter(0..2_000_000);
    let mut expected = v.clone();
    let mut reversed = expected.slice_mut(s![..;-1]);
    reversed.slice_mut(s![5..1_999_000;3]).mapv_inplace(|x| -x);
    let call = shrink::chosen::remote(&h, 2_000_000, 5, 1_999_000, 3, v.slice_mut(s![..;-1]));
    call.call().unwrap();
    assert!(v == expected);
}

#[test]
fn shrink_covers_callbacks() {
    let h = handle();
    let asking = shrink::asking::remote(&h, |v| {
        assert_eq!(v, mix(10, &[2, 5, 8], 100, |_| 0));
        v.iter_mut().zip(200..).for_each(|(v, new)| *v = new);
    });
    assert_eq!(
        asking.call().unwrap(),
        mix(10, &[2, 5, 8], 200, |k| 100 + k)
    );
}

#[test]
fn the_case() {
    let h = handle();
    let mut pcm = [1, 2, 3, 4, 5, 6];
    audio::mute_channel::remote(&h, 6, 1, 5, 2, &mut pcm)
        .call()
        .unwrap();
    assert_eq!(pcm, [1, 0, 3, 0, 5, 6]);
    audio::mute_all::remote(&h, 6, &mut pcm).call().unwrap();
    assert_eq!(pcm, [0; 6]);

    let (mut head, mut tail) = ([-1.0; 4], [-1.0; 4]);
    audio::ramp_parts::remote(&h, 4, 3)
        .call_into((&mut head, &mut tail))
        .unwrap();
    assert_eq!(
        (head, tail),
        ([0.0, 1.0, 2.0, -1.0], [-1.0, -1.0, -1.0, 3.0])
    );

    let mut cube = Array3::from_elem((2, 3, 4), -1);
    audio::stamp_block::remote(&h, 3, 4)
        .call_into(&mut cube)
        .unwrap();
    let expected = Array3::from_shape_fn((2, 3, 4), |(i, j, k)| {
        if j >= 1 && k % 2 == 0 {
            (12 * i + 4 * j + k) as i32
        } else {
            -1
        }
    });
    assert_eq!(cube, expected);
}
