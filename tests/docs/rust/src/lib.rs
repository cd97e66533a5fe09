//! The manual's Rust code that calls the routines of `../given/linalg.idl`, or of the README.

#[cfg(test)]
mod excerpts;

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/c-api.md")]
struct GridRpc;

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/data.md")]
struct Data;

#[cfg(doctest)]
#[doc = include_str!("../../../../README.md")]
struct Readme;
