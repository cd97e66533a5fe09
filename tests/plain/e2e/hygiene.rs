//! The expansion needs nothing from the prelude, and is not misled by the user's names.
#![no_implicit_prelude]
#![allow(dead_code, non_camel_case_types)]

struct Result;
struct Option;
struct Vec;
struct usize;
struct Ok;
struct Some;
mod std {}
mod core {}

#[derive(::serde::Serialize, ::serde::Deserialize, ::ninf_runtime::Data)]
struct Step(u8);

#[::ninf_runtime::ninf_remote]
fn twice(
    n: u8,
    #[shape(n)] x: &[u8],
    mut f: impl ::core::ops::FnMut(&[u8]) -> u8,
) -> ::core::result::Result<u8, u8> {
    ::core::result::Result::Ok(f(x) + f(&[n]))
}

struct Sum(u8);

#[::ninf_runtime::ninf_remote]
impl Sum {
    fn new(start: u8) -> Self {
        Self(start)
    }

    fn plus(&self, step: Step) -> u8 {
        self.0 + step.0
    }
}

#[::core::prelude::v1::test]
fn it_expands_with_the_prelude_off() {
    let site = ::support::site();
    let (handle, sums) = (
        site.handle().unwrap(),
        SumHandle::new_many(&site, 1, 4).unwrap(),
    );
    ::core::assert_eq!(twice::remote(&handle, 1, 5, |x| x[0]).call().unwrap(), 6);
    ::core::assert_eq!(sums[0].plus(Step(3)).call().unwrap(), 7);
}
