//! The cases in the OmniRPC dialect.

use support::*;

use crate::stubs::{telegraph, vineyard};

/// The case names no file for this routine, so it must be found in the program.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn decode_(n: &i32, dots: *const i32, letters: &mut i32) {
    // SAFETY: the case declares `dots[n]`, and the test passes some.
    let dots = unsafe { std::slice::from_raw_parts(dots, *n as usize) };
    *letters = dots.iter().fold(0, |number, dot| 10 * number + dot);
}

#[test]
fn extra_types() {
    let h = handle();
    let sum = telegraph::checksum::remote(&h, 3, [200, 250, 1], 1 << 40);
    assert_eq!(sum.call().unwrap(), (1 << 40) + 451);
    assert_eq!(
        telegraph::decode::remote(&h, 3, [4, 0, 7]).call().unwrap(),
        407
    );

    let folder = Folder::new();
    let tapes = [folder.file("a", "dot "), folder.file("b", "dash")];
    let relay = telegraph::relay::remote(&h, &tapes, folder.path("merged"));
    relay.call().unwrap();
    assert_eq!(folder.read("merged"), "dot dash");

    let bounce = telegraph::bounce::remote(&h, &tapes[1], folder.path("copy"));
    bounce.call().unwrap();
    assert_eq!(folder.read("copy"), "dash");
}

#[test]
fn entries_share_the_modules_state() {
    let h = handle();
    vineyard::Initialize::remote(&h, 2, [100.0, 50.0])
        .call()
        .unwrap();
    let draw = |cask, amount| vineyard::draw::remote(&h, cask, amount).call().unwrap();
    assert_eq!(draw(1, 10.2), (40.0, Some("cask 1".into())));
    assert_eq!(draw(1, 10.4).0, 29.0);
    assert_eq!(draw(16, 1.0), (-1.0, Some("cask 16".into())));
}
