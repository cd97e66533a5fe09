//! `#[ninf_remote]`, with real workers. Those are this binary again, running the same test up to
//! `init`, so every test starts with `site` or `handle`.

mod asynchronous;
mod callbacks;
mod checkpoints;
mod costs;
mod errors;
mod events;
mod failures;
mod futures;
mod groups;
mod hygiene;
mod objects;
mod places;
mod pools;
mod shapes;
mod starting;
mod types;
mod values;

#[test]
fn misuse_is_a_compile_error_that_says_what_to_write() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("misuse/*.rs");
    // With a program that must pass, trybuild builds the others too, which finds a wrong rank.
    cases.pass("programs/*.rs");
}
