//! `#[ninf_remote] fn`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, ItemFn, LitStr};

use crate::emit::{self, Emitter};
use crate::generic::{self, Instance};
use crate::signature::{self, Routine, description};
use crate::{Errors, Options};

pub fn expand(function: &mut ItemFn, options: syn::Result<Options>) -> syn::Result<TokenStream> {
    let mut errors = Errors::default();
    let options = errors.keep(options).unwrap_or_default();
    if let Some(option) = &options.checkpoint {
        errors.add(
            option,
            "a function has no state to save; `checkpoint` is for an `impl` block",
        );
    }
    let mut routines = Vec::new();
    for instance in generic::instances(&function.sig, &options.types, &mut errors) {
        // The other instances would repeat the first one's mistakes.
        if routines.is_empty() || errors.0.is_none() {
            let routine = Routine::read(
                &function.attrs,
                &function.vis,
                &instance.signature,
                None,
                &mut errors,
            );
            routines.push((routine, instance));
        }
    }
    signature::strip(&mut function.attrs, &mut function.sig);
    errors.finish()?;

    let Routine {
        name,
        visibility,
        notices,
        ..
    } = &routines[0].0;
    let (home, about) = (
        emit::unlinted(name),
        format!("Calls [`{}()`] on a worker.", name.unraw()),
    );
    let is_listed = |name: &&Ident| options.types.iter().any(|it| it.0 == **name);
    let params = function.sig.generics.type_params().map(|it| &it.ident);
    let params = Vec::from_iter(params.filter(is_listed));
    // An enum, unlike a module, is in the function's own scope and sees all the names there.
    let home_enum = match params[..] {
        [] => quote!(enum #home {}),
        _ => quote! {
            enum #home<#(#params),*> {
                #[doc(hidden)]
                Never(::core::convert::Infallible, ::core::marker::PhantomData<(#(#params,)*)>),
            }
        },
    };
    let instances = (routines.iter())
        .map(|(routine, instance)| serve(routine, instance, options.module.as_ref()));
    Ok(quote! {
        #[doc = #about]
        #(#notices)*
        #visibility #home_enum

        #(#instances)*
    })
}

/// The entry and the stubs of one instance.
fn serve(
    routine: &Routine,
    Instance {
        types, arguments, ..
    }: &Instance,
    module: Option<&LitStr>,
) -> TokenStream {
    let name = &routine.name;
    let emitter = Emitter {
        routine,
        returned: routine.result.to_token_stream(),
        handle: quote!(__NINF_MODULE.routine(0)),
    };
    let home = emit::unlinted(name);
    let home = if types.is_empty() {
        quote!(#home)
    } else {
        quote!(#home<#(#types),*>)
    };
    let spelt = quote!(#(#types)*).to_string();
    let words = spelt
        .split(|it: char| !it.is_alphanumeric())
        .filter(|it| !it.is_empty());
    let entry_name = words.fold(name.unraw().to_string(), |name, word| name + "_" + word);
    let method = emitter.method("__default__", "Plain");
    let methods = quote!(::std::vec![#method]);
    let entry = emit::entry(
        module,
        &home,
        &entry_name,
        "Function",
        &description(&routine.docs),
        &methods,
    );
    let glue = emitter.glue(|_, args| quote!(#name #arguments(#(#args),*)));
    let target = emit::local("target");
    let receiver = (
        quote!(#target: &impl ::ninf_runtime::Target),
        quote!(#target),
    );
    let stubs = emitter.stubs(
        &format_ident!("remote"),
        receiver,
        "This builds a call on a worker.",
        |_| false,
    );
    let allowances = emit::allowances();
    quote! {
        #allowances
        const _: () = {
            static __NINF_MODULE: ::ninf_runtime::__private::Module = ::ninf_runtime::__private::Module::built(|| #entry);
            ::ninf_runtime::__private::serve! { __NINF_MODULE, rust [(0, #glue)] }

            impl #home {
                #stubs
            }
        };
    }
}
