//! `#[ninf_runtime::main]` and `#[ninf_test]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Attribute, Error, FnArg, ItemFn, Path, parse_quote};

pub fn expand(options: TokenStream, function: ItemFn, is_test: bool) -> TokenStream {
    try_expand(options, function.clone(), is_test).unwrap_or_else(|error| {
        // A `main` stays, so that its absence is no second error.
        let name = &function.sig.ident;
        let error = error.into_compile_error();
        quote!(#error #[allow(dead_code)] fn #name() {})
    })
}

fn try_expand(
    options: TokenStream,
    mut function: ItemFn,
    is_test: bool,
) -> syn::Result<TokenStream> {
    let mut setup = quote!(|| ());
    let parser = syn::meta::parser(|option| {
        if !option.path.is_ident("setup") {
            return Err(option.error("unknown option; the only one is `setup = function`"));
        }
        setup = option.value()?.parse::<Path>()?.into_token_stream();
        Ok(())
    });
    syn::parse::Parser::parse2(parser, options)?;
    let inputs = Vec::from_iter(function.sig.inputs.iter().cloned());
    let client = match &inputs[..] {
        [] => None,
        [FnArg::Typed(client)] => Some(client),
        _ => {
            let advice = "take one parameter, `client: ninf_runtime::Client`, or none";
            return Err(Error::new_spanned(&function.sig.inputs, advice));
        }
    };
    let runner = if is_test { "test" } else { "main" };
    let is_runner = |it: &Attribute| {
        it.path()
            .segments
            .last()
            .is_some_and(|it| it.ident == runner)
    };
    let has_runner = function.attrs.iter().any(is_runner);
    if let Some(token) = function.sig.asyncness.filter(|_| !has_runner) {
        let advice = format!(
            "an async function needs a runtime; write `#[tokio::{runner}]` below this attribute"
        );
        return Err(Error::new_spanned(token, advice));
    }
    let start = match is_test {
        true => quote!(::ninf_runtime::__private::start_test(#setup)),
        false => quote!(::ninf_runtime::__private::start(#setup)),
    };
    if function.sig.asyncness.is_some() && !is_test {
        return Ok(outside_runtime(function, &start, client.is_some()));
    }
    function.sig.inputs.clear();
    let first = match client {
        Some(client) => parse_quote!(let #client = #start;),
        None => parse_quote!(::core::mem::drop(#start);),
    };
    function.block.stmts.insert(0, first);
    let test = (is_test && !has_runner).then(|| quote!(#[::core::prelude::v1::test]));
    Ok(quote!(#test #function))
}

/// Starts Ninf before the async runtime, so that workers have none of its threads.
fn outside_runtime(mut inner: ItemFn, start: &TokenStream, takes_client: bool) -> TokenStream {
    let body = format_ident!("__ninf_main");
    let name = std::mem::replace(&mut inner.sig.ident, body.clone());
    let is_outer = |it: &mut Attribute| it.path().is_ident("doc") || it.path().is_ident("cfg");
    let outer = Vec::from_iter(inner.attrs.extract_if(.., is_outer));
    let (visibility, output) = (&inner.vis, &inner.sig.output);
    let run = match takes_client {
        true => quote!(#body(#start)),
        false => quote!(::core::mem::drop(#start); #body()),
    };
    quote! {
        #(#outer)*
        #visibility fn #name() #output {
            #inner
            #run
        }
    }
}
