//! The functions that a caller uses, and the forms of them that the documentation shows.
//!
//! A stub's real signature names types through checks and probes, which nobody could read. So
//! rustdoc gets a twin with the types as the user wrote them.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Ident;
use syn::ext::IdentExt;

use crate::emit::{Emitter, ErrorOf, Lending, local, plain, probe, unlinted};
use crate::signature::{Callback, Kind, Param};

/// How a stub takes its callbacks.
#[derive(Clone, Copy, PartialEq)]
pub enum Closures {
    Plain,
    Async,
}

/// A stub's parameters, after its receiver.
pub struct Params<'a> {
    pub names: Vec<&'a Ident>,
    pub types: Vec<TokenStream>,
    pub generics: TokenStream,
    /// The types as the user wrote them.
    pub shown: Vec<TokenStream>,
}

/// One generated function.
pub struct Stub {
    /// A sentence for its documentation, below the user's own.
    pub about: String,
    pub name: Ident,
    pub is_async: bool,
    /// The signature from the generic parameters on, as it is and as it is shown.
    pub signature: TokenStream,
    pub shown: TokenStream,
    pub body: TokenStream,
}

fn closure_type(position: usize) -> Ident {
    format_ident!("Callback{position}_")
}

fn argument_type(position: usize) -> Ident {
    format_ident!("Argument{position}_")
}

impl Emitter<'_> {
    pub fn params(&self, closures: Closures) -> Params<'_> {
        let (plain, mut generics) = (plain(), Vec::new());
        let (mut types, mut shown) = (Vec::new(), Vec::new());
        for (position, param) in self.routine.params.iter().enumerate() {
            match &param.kind {
                // With the exact type, `None` needs no annotation and `Some(&vec)` coerces.
                Kind::Value { ty, .. } if ty.optional.is_some() => {
                    let lifetime = if ty.is_mutable() {
                        quote!('o)
                    } else {
                        quote!('i)
                    };
                    types.push(quote!(<#ty as #plain::Param>::Lent<#lifetime, #lifetime>));
                    shown.push(ty.tokens.clone());
                }
                Kind::Value { ty, .. } => {
                    let ((first, last), name) = (ty.spans, argument_type(position));
                    let mut bound = quote_spanned!(first=> ::ninf_runtime::Argument<'i, 'o, #ty);
                    bound.extend(quote_spanned!(last=> >));
                    generics.push(quote!(#name: #bound));
                    types.push(name.into_token_stream());
                    shown.push(ty.tokens.clone());
                }
                Kind::Callback(Callback { inputs, result, .. }) => {
                    let (name, inputs) =
                        (closure_type(position), inputs.iter().map(|it| &it.tokens));
                    let result = Some(&result.tokens).filter(|it| it.to_string() != "()");
                    let (inputs, result) =
                        (quote!((#(#inputs),*)), result.map(|it| quote!(-> #it)));
                    let bound = match closures {
                        Closures::Plain => quote!(::core::ops::FnMut #inputs #result),
                        Closures::Async => quote!(::core::ops::AsyncFnMut #inputs #result),
                    };
                    generics.push(quote!(#name: #bound));
                    types.push(name.into_token_stream());
                    shown.push(quote!(impl #bound));
                }
            }
        }
        Params {
            names: self
                .routine
                .params
                .iter()
                .map(|param| &param.name)
                .collect(),
            types,
            generics: quote!(<'i, 'o, #(#generics),*>),
            shown,
        }
    }

    /// Writes a stub twice: for the compiler, and for rustdoc.
    pub fn write(&self, stub: Stub) -> TokenStream {
        let Stub {
            about,
            signature,
            shown,
            body,
            ..
        } = &stub;
        let (visibility, name) = (&self.routine.visibility, unlinted(&stub.name));
        let asyncness = stub.is_async.then(|| quote!(async));
        let docs = self.routine.docs.iter().map(|it| &it.meta);
        // The user's examples must not run once more for each stub.
        let docs = quote!(#(#[cfg_attr(not(doctest), #docs)])* #[doc = ""] #[doc = #about]);
        quote! {
            #[cfg(not(doc))]
            #docs
            #visibility #asyncness fn #name #signature { #body }

            #[cfg(doc)]
            #[allow(rustdoc::broken_intra_doc_links, rustdoc::private_intra_doc_links)]
            #docs
            #visibility #asyncness fn #name #shown { ::core::unreachable!() }
        }
    }

    /// The stub `name`, and with callbacks its async form, unless that name `is_taken`.
    /// `receiver` is their first parameter, and `target` the expression for its handle.
    pub fn stubs(
        &self,
        name: &Ident,
        (receiver, target): (TokenStream, TokenStream),
        about: &str,
        is_taken: impl Fn(&Ident) -> bool,
    ) -> TokenStream {
        let (plain, returned, result) = (plain(), &self.returned, &self.routine.shown_result);
        let (ok, error) = (
            quote!(<#returned as #plain::Returned>::Ok),
            ErrorOf::new(returned).typed,
        );
        let closures = self
            .routine
            .callbacks()
            .map(|(position, ..)| closure_type(position));
        let Params {
            names,
            types,
            generics,
            shown,
        } = self.params(Closures::Plain);
        let mut stubs = self.write(Stub {
            about: format!("{about} An argument may also be [of a type like it](::ninf_runtime::Argument)."),
            name: name.clone(),
            is_async: false,
            signature: quote! {
                #generics(#receiver, #(#names: #types),*) -> ::ninf_runtime::Call<'i, 'o, #ok, #error, (#(#closures,)*)>
            },
            shown: quote!(<'i, 'o>(#receiver, #(#names: #shown),*) -> ::ninf_runtime::Call<'i, 'o, #result>),
            body: self.call(&target),
        });
        let async_name = format_ident!("{}_async", name.unraw());
        if self.routine.callbacks().next().is_some() && !is_taken(&async_name) {
            let Params {
                names,
                types,
                generics,
                shown,
            } = self.params(Closures::Async);
            stubs.extend(self.write(Stub {
                about: format!("As `{}`, with async callbacks. Await it to make the call.", name.unraw()),
                name: async_name,
                is_async: true,
                signature: quote!(#generics(#receiver, #(#names: #types),*) -> ::ninf_runtime::Result<#ok, #error>),
                shown: quote!((#receiver, #(#names: #shown),*) -> ::ninf_runtime::Result<#result>),
                body: self.async_call(&target),
            }));
        }
        stubs
    }

    /// An expression for the `Call`, from the stub's parameters.
    pub fn call(&self, target: &TokenStream) -> TokenStream {
        let call = self.bare_call(target);
        if self.routine.callbacks().next().is_none() {
            return call;
        }
        let [closures, wanted, values] = ["closures", "position", "values"].map(local);
        let names = self.routine.callbacks().map(|(_, param, _)| &param.name);
        let answers = self.answers(Closures::Plain);
        quote!(::ninf_runtime::__private::with_callbacks(#call, (#(#names,)*), |#closures, #wanted, #values| { #answers }))
    }

    fn async_call(&self, target: &TokenStream) -> TokenStream {
        let [closures, wanted, values] = ["closures", "position", "values"].map(local);
        let [call, taken, turn, answer, ran] =
            ["call", "taken", "turn", "answer", "ran"].map(local);
        let names = self.routine.callbacks().map(|(_, param, _)| &param.name);
        let (bare, answers) = (self.bare_call(target), self.answers(Closures::Async));
        quote! {
            let mut #closures = (#(#names,)*);
            let mut #call = ::ninf_runtime::__private::AsyncCallbacks::new(#bare);
            while let ::core::option::Option::Some((#wanted, mut #taken, #turn)) = #call.next().await {
                let #answer = async {
                    let #values = &mut #taken[..];
                    #answers
                };
                let #ran = #call.attend(&#turn, #answer).await;
                #turn.reply(#taken, #ran);
            }
            #call.finish()
        }
    }

    /// The call without its callbacks.
    fn bare_call(&self, target: &TokenStream) -> TokenStream {
        let (
            plain,
            Self {
                routine,
                returned,
                handle,
            },
        ) = (plain(), self);
        let args = routine
            .params
            .iter()
            .map(|Param { name, kind }| match kind {
                Kind::Value { ty, .. } => quote!(#plain::pass::<#ty>(#name)),
                Kind::Callback(_) => quote!(::ninf_runtime::Arg::none()),
            });
        let ranks = routine.params.iter().enumerate().map(check_rank);
        let (
            ErrorOf {
                own,
                carrier,
                typed,
            },
            bytes,
        ) = (ErrorOf::new(returned), local("bytes"));
        let as_source = probe(&typed, "NINF_AS_SOURCE");
        quote!({
            #(#ranks)*
            #plain::call::<<#returned as #plain::Returned>::Ok, #typed>(
                #target,
                #handle,
                [#(#args),*],
                |#bytes| #plain::errors::raise::<#carrier, #own>(#bytes, #as_source),
            )
        })
    }

    /// Statements that run the callback at `position` on its `values`, and end with a `Result`.
    fn answers(&self, form: Closures) -> TokenStream {
        let (plain, wait) = (plain(), (form == Closures::Async).then(|| quote!(.await)));
        let [closures, wanted, values, result] =
            ["closures", "position", "values", "result"].map(local);
        let answer = |(index, (position, _, callback)): (usize, (usize, _, &Callback))| {
            let mut lending = Lending::new(&values);
            for (at, ty) in callback.inputs.iter().enumerate() {
                lending.value(at, &format!("arg{at}"), ty);
            }
            let (index, args) = (syn::Index::from(index), &lending.args);
            let run = lending.around(&result, &quote!((#closures.#index)(#(#args),*) #wait));
            let (returned, carrier) = (&callback.result, ErrorOf::new(&callback.result).carrier);
            quote! {
                if #wanted == #position {
                    #run
                    #plain::put_answer::<#returned, #carrier>(#values, #result, #plain::chain!())?;
                }
            }
        };
        let answers = self.routine.callbacks().enumerate().map(answer);
        quote!(#(#answers)* ::ninf_runtime::Result::<()>::Ok(()))
    }
}

/// Refuses an array of another rank once its type is known, so that generic callers still compile.
fn check_rank((position, param): (usize, &Param)) -> Option<TokenStream> {
    let Kind::Value { ty, shape } = &param.kind else {
        return None;
    };
    let (plain, argument) = (plain(), argument_type(position));
    let sizes = match shape.as_ref().map(|it| it.sizes.len()) {
        Some(sizes) => quote!(::core::option::Option::Some(#sizes)),
        None => quote!(::core::option::Option::None),
    };
    let why = format!(
        "the array for `{}` has the wrong number of dimensions; reshape it, or pass the one that the routine declares",
        param.name.unraw()
    );
    let refusal =
        quote_spanned!(Span::call_site().located_at(param.name.span())=> ::core::panic!(#why));
    ty.optional
        .is_none()
        .then(|| quote!(const { if !#plain::has_rank::<#ty, #argument>(#sizes) { #refusal } };))
}
