//! The compiler's own cases, called. Those on sections, files, callbacks, classes and other
//! languages are with their topics.

use ninf_runtime::ndarray::{Array2, array};
use ninf_runtime::{Complex32 as C32, Complex64 as C64, ErrorKind};
use support::*;

use crate::common::texts;
use crate::stubs::{kinds, lexicon, lighthouse, orchard, pantry, survey, tiling, r#type, weather};

#[test]
fn scalars() {
    let h = handle();
    let summary = weather::station_summary::remote(&h, 65, -300, 70_000, 1 << 40, 1.5, 0.25);
    assert_eq!(
        summary.call().unwrap(),
        (65 - 300 + 70_000 + (1 << 40), 1.75)
    );

    let (mut marks, mut levels, mut days) = ([1, 2], [-1], [7, 8, 9]);
    let (mut ticks, mut winds, mut rains) = ([1 << 40], [0.0, 1.0, 2.0], [1.0, 2.0, 3.0]);
    weather::shift_logs::remote(
        &h,
        2,
        1,
        3,
        1,
        &mut marks,
        &mut levels,
        &mut days,
        &mut ticks,
        &mut winds,
        &mut rains,
    )
    .call()
    .unwrap();
    assert_eq!((marks, levels, days), ([2, 3], [0], [8, 9, 10]));
    assert_eq!(ticks, [(1 << 40) + 1]);
    assert_eq!((winds, rains), ([0.5, 1.5, 2.5], [1.25, 2.25, 3.25]));

    let (mut coarse, mut last) = ([C32::new(1.0, 2.0), C32::new(3.0, 4.0)], C64::ZERO);
    let offset = C64::new(10.0, 20.0);
    let turn = weather::turn_phasors::remote(&h, C32::I, offset, 2, &mut coarse, &mut last);
    let fine = turn.call().unwrap();
    assert_eq!(coarse, [C32::new(-2.0, 1.0), C32::new(-4.0, 3.0)]);
    assert_eq!(fine, [C64::new(8.0, 21.0), C64::new(6.0, 23.0)]);
    assert_eq!(last, fine[1]);
}

#[test]
fn strings() {
    let h = handle();
    let words = [Some("fig"), None, Some("quince"), Some("")];
    let longest = |n, fallback: Option<&str>| {
        let call = lexicon::longest::remote(&h, n as i32, &words[..n], fallback);
        call.call().unwrap()
    };
    assert_eq!(longest(4, Some("pear")).unwrap(), "quince");
    assert_eq!(longest(2, Some("pear")).unwrap(), "pear");
    assert_eq!(longest(0, None), None);

    let mut motto: Option<String> = None;
    let (forms, blank) = lexicon::articles::remote(&h, &mut motto).call().unwrap();
    assert_eq!(forms, [Some("a".into()), Some("the".into()), None]);
    assert_eq!((blank.unwrap(), motto.unwrap()), ("".into(), "none".into()));
    let mut motto = "kept".to_owned();
    lexicon::articles::remote(&h, &mut motto).call().unwrap();
    assert_eq!(motto, "kept");

    let absent = |x: &[f64]| {
        lexicon::absent::remote(&h, x.len() as i32, x)
            .call()
            .unwrap()
    };
    assert_eq!(absent(&[]), (vec![], 3));
    assert_eq!(absent(&[1.0, 2.0]), (vec![0, 0], 0));
}

#[test]
fn expressions() {
    let h = handle();
    let (ahead, b, c, d, e, f, g, i) = tiling::extents::remote(&h, 2, 3).call().unwrap();
    assert_eq!(ahead, array![[1, 0, 0], [0, 0, 0]]);
    let sizes = [b, c, d, e, f, g, i].map(|array| (array.len(), array[0]));
    assert_eq!(sizes, [4, 2, 3, 4, 16, 64, 5].map(|len| (len, 1)));
}

#[test]
fn preprocessor() {
    let h = handle();
    let crop = Array2::from_shape_fn((4, 2), |(i, j)| (1 + 2 * i + j) as f64);
    let harvest = |stride| {
        orchard::harvest::remote(&h, 2, stride, &crop)
            .call()
            .unwrap()
    };
    assert_eq!(harvest(1), [1.0, 2.0, 0.0]);
    assert_eq!(harvest(5), [1.0, 2.0, 0.0, 0.0, 0.0]);
}

#[test]
fn spellings() {
    let h = handle();
    let mut tally = [5, 6];
    assert_eq!(
        pantry::aliases::remote(&h, 2, &mut tally).call().unwrap(),
        5
    );
    assert_eq!(tally, [12, 6]);

    let mut jars = array![[1.0, 2.0], [3.0, 4.0]];
    let call = pantry::word_order::remote(&h, 2, 1000, 200, 30.5, &mut jars);
    assert_eq!(call.call().unwrap(), (vec![1, 1234], vec![0; 8]));
    pantry::nothing::remote(&h).call().unwrap();
}

#[test]
fn cancel() {
    let h = handle();
    assert_eq!(lighthouse::sweep::remote(&h, 3).call().unwrap(), 21.0);
    let endless = lighthouse::sweep::remote(&h, i32::MAX).submit().unwrap();
    endless.cancel();
    fails(endless.wait(), ErrorKind::Cancelled, &["lighthouse/sweep"]);
    lighthouse::sleep::remote(&h, 0).call().unwrap();
}

#[test]
fn calls_c() {
    let (site, printed) = Printed::by(&site());
    let h = site.handle().unwrap();
    let height = array![[1.0, 2.0], [3.0, 6.0]];
    let level = || survey::level::remote(&h, 2, 2, &height).call().unwrap();
    assert_eq!([level(), level()], [3.0, 4.0]);
    // The two entries name one source, so they share its `datum`.
    survey::reset::remote(&h).call().unwrap();
    printed.expect(["datum was 2\n", ""]);
    assert_eq!(level(), 3.0);
    assert_eq!(survey::hypot::remote(&h, 3.0, 4.0).call().unwrap(), 5.0);

    let (folder, plotter) = (Folder::new(), survey::PlotterHandle::new(&site).unwrap());
    plotter
        .load(folder.file("sheet", "0.5"), 2.0)
        .call()
        .unwrap();
    let mut path = [C64::new(1.0, 2.0), C64::new(3.0, 4.0)];
    plotter.trace(2, &mut path).call().unwrap();
    assert_eq!(path, [C64::new(2.5, 4.0), C64::new(6.5, 8.0)]);
}

#[test]
fn every_kind() {
    let h = handle();
    let sum = kinds::widths::remote(&h, 255, 65_535, 1 << 31, 1 << 63, -1);
    assert_eq!(
        sum.call().unwrap(),
        255 + 65_535 + (1 << 31) + (1 << 63) - 1
    );

    let mut words = texts(["a", "b", "c"]);
    let ranks = kinds::ranks::remote(
        &h,
        3,
        &mut words,
        |_, _, _, _, _, _| unreachable!(),
        |_, _, _, _, _, _, _| unreachable!(),
    );
    let (two, seven, more) = ranks.call().unwrap();
    assert_eq!(two, Array2::<f32>::zeros((3, 2)));
    assert_eq!(seven.shape(), [1, 1, 1, 1, 1, 1, 3]);
    assert_eq!((words, more), (texts(["a", "b", "c"]), vec![None; 6]));
}

#[test]
fn awkward_names() {
    let site = site();
    let h = site.handle().unwrap();
    let (args, mut call) = ([0.5], [7, 8]);
    let sum = r#type::self_::remote(&h, 1, 2, 4, 8, 16, 32, 64, args, &mut call, 128, 256, drop);
    assert_eq!((sum.call().unwrap(), call), (511, [7, 8]));
    r#type::f64_::remote(&h, 1.0).call().unwrap();
    r#type::Result_::remote(&h).call().unwrap();
    r#type::rt_::remote(&h).call().unwrap();
    r#type::a_b::remote(&h).call().unwrap();
    r#type::a_b_::remote(&h).call().unwrap();

    let object = r#type::MatchHandle::new(&site).unwrap();
    object.new_(1).call().unwrap();
    object.clone_().call().unwrap();
    object.r#move(1, 2, 3).call().unwrap();
    assert_eq!(object.next().call().unwrap(), 0);
    let other = r#type::MatchHandle_::new(&site).unwrap();
    other.r#loop().call().unwrap();
}
