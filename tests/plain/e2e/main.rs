//! `#[ninf_remote]`, with real workers. Those are this binary again, running the same test up to
//! `init`, so every test starts with `site` or `handle`.

mod callbacks;
mod costs;
mod failures;
mod futures;
mod hygiene;
mod objects;
mod places;
mod pools;
mod shapes;
mod values;

#[test]
fn misuse_is_a_compile_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("misuse/*.rs");
}
