//! Ninf's attributes and `#[derive(Data)]`. Use them through `ninf_runtime`, which re-exports them.

// `signature`, `generic` and `shape` read and check an item. `emit` and `stub` have the pieces that
// `function` and `object` put together. What a type means is left to the runtime's `stub::plain`.
mod data;
mod emit;
mod entry_point;
mod function;
mod generic;
mod object;
mod shape;
mod signature;
mod stub;

use proc_macro::TokenStream;
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::{Error, Ident, Item, LitStr, Token, Type};

/// Makes a function, or the functions of an `impl` block, callable on any site.
///
/// The item stays as it is. A function `f` gains the stub `f::remote(&handle, ...)`. A block
/// `impl Solver` gains the type `SolverHandle`, with the same constructors and methods.
///
/// | Written | Meaning |
/// |---|---|
/// | `x: &[f64]`, `ArrayView2<f64>`, `Vec<f64>`, `u32`, `&str`, ... | IN |
/// | `x: &mut [f64]`, `ArrayViewMut2<f64>`, ... | INOUT |
/// | `-> T`, `-> Result<T, E>` | OUT, and the routine's own error |
/// | `f: impl FnMut(A, B) -> T` | a callback into the client |
/// | `#[shape(n, n + 1)] a: ...` | sizes that are checked before the call leaves |
/// | `#[calc_order(n * n)]` on a function or method | its cost, by which a pool chooses a worker |
/// | `#[ninf_remote(module = "name")]` | the entry's module, instead of the Rust path |
/// | `#[ninf_remote(T = [f32, f64])]` | the types for which a generic function is compiled |
/// | `#[ninf_remote(checkpoint)]` on a block | the object can be saved, through serde |
///
/// `docs/rust.md` lists every type.
#[proc_macro_attribute]
pub fn ninf_remote(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut item = syn::parse_macro_input!(item as Item);
    let options = Options::parse(options);
    let added = match &mut item {
        Item::Fn(function) => function::expand(function, options),
        Item::Impl(block) => object::expand(block, options),
        _ => Err(Error::new(
            proc_macro2::Span::call_site(),
            "put `#[ninf_remote]` on a function or an `impl` block",
        )),
    };
    // The item is kept even after an error, so that its uses do not fail too.
    let mut tokens = item.into_token_stream();
    tokens.extend(added.unwrap_or_else(Error::into_compile_error));
    tokens.into()
}

/// Lets a type be a parameter or a result of a `#[ninf_remote]` routine. It travels through serde,
/// so it also needs `Serialize` and `Deserialize`.
#[proc_macro_derive(Data)]
pub fn derive_data(item: TokenStream) -> TokenStream {
    data::expand(syn::parse_macro_input!(item))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// Runs the body of `main` in the client alone, and gives it the `Client`.
///
/// ```ignore
/// #[ninf_runtime::main(setup = start_logger)]
/// fn main(client: ninf_runtime::Client) -> anyhow::Result<()> { /* ... */ }
/// ```
///
/// The parameter and `setup` are optional. That function runs first in the client and in each
/// worker, and returns nothing or a `Result`. For an async `main`, put `#[tokio::main]` or the like
/// below this attribute.
#[proc_macro_attribute]
pub fn main(options: TokenStream, item: TokenStream) -> TokenStream {
    entry_point::expand(options.into(), syn::parse_macro_input!(item), false).into()
}

/// As [`macro@main`], for a test. It takes the place of `#[test]`, or stands above `#[tokio::test]`.
#[proc_macro_attribute]
pub fn ninf_test(options: TokenStream, item: TokenStream) -> TokenStream {
    entry_point::expand(options.into(), syn::parse_macro_input!(item), true).into()
}

/// What stands in the brackets of `#[ninf_remote(...)]`.
#[derive(Default)]
struct Options {
    module: Option<LitStr>,
    checkpoint: Option<Ident>,
    /// Each type parameter comes with the types that it stands for.
    types: Vec<(Ident, Vec<Type>)>,
}

impl Options {
    fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            let unknown =
                "unknown option; there are `module = \"name\"`, `checkpoint` and `T = [f32, f64]`";
            match option.path.get_ident() {
                Some(name) if name == "calc_order" => {
                    return Err(option.error("write `#[calc_order(...)]` on a line of its own, below `#[ninf_remote]` or on a method"));
                }
                Some(name) if name == "module" => options.module = Some(option.value()?.parse()?),
                Some(name) if name == "checkpoint" => options.checkpoint = Some(name.clone()),
                Some(name)
                    if option.input.peek(Token![=]) && option.input.peek2(syn::token::Bracket) =>
                {
                    let list;
                    let value = option.value()?;
                    syn::bracketed!(list in value);
                    let types = Punctuated::<Type, Token![,]>::parse_terminated(&list)?;
                    if types.is_empty() {
                        return Err(list.error("name at least one type"));
                    }
                    options
                        .types
                        .push((name.clone(), types.into_iter().collect()));
                }
                _ => return Err(option.error(unknown)),
            }
            Ok(())
        });
        syn::parse::Parser::parse(parser, tokens)?;
        Ok(options)
    }
}

/// Collects mistakes, so that all are reported in one run.
#[derive(Default)]
struct Errors(Option<Error>);

impl Errors {
    fn add(&mut self, at: impl ToTokens, message: impl std::fmt::Display) {
        self.keep::<()>(Err(Error::new_spanned(at, message)));
    }

    fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result
            .map_err(|error| match &mut self.0 {
                Some(earlier) => earlier.combine(error),
                none => *none = Some(error),
            })
            .ok()
    }

    fn finish(self) -> syn::Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}
