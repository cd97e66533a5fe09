//! `#[ninf_remote] impl`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, ImplItem, ItemImpl, Type, Visibility};

use crate::emit::{self, Emitter, ErrorOf, local};
use crate::signature::{self, Role, Routine, Written, description};
use crate::stub::{Closures, Params, Stub};
use crate::{Errors, Options, generic};

pub fn expand(block: &mut ItemImpl, options: syn::Result<Options>) -> syn::Result<TokenStream> {
    let mut errors = Errors::default();
    let options = errors.keep(options).unwrap_or_default();
    for (name, _) in &options.types {
        errors.add(name, "only a function can list types; for an object, mark `impl Solver<f64>` or another concrete type");
    }
    let class = errors.keep(class_name(block));
    signature::check_generics(&block.generics, &mut errors);
    for cost in block.attrs.extract_if(.., |it| signature::is_cost(it)) {
        errors.add(cost, "put `#[calc_order]` on a method, not on the block");
    }
    let own = &*block.self_ty;
    let mut routines = Vec::new();
    for item in &mut block.items {
        if let ImplItem::Fn(function) = item {
            for instance in generic::instances(&function.sig, &[], &mut errors) {
                routines.push(Routine::read(
                    &function.attrs,
                    &function.vis,
                    &instance.signature,
                    Some(own),
                    &mut errors,
                ));
            }
            signature::strip(&mut function.attrs, &mut function.sig);
        }
    }
    if class.is_some() && routines.iter().all(|routine| routine.has_self) {
        errors.add(
            own,
            "a remote object needs a constructor in this block, such as `pub fn new() -> Self`",
        );
    }
    errors.finish()?;
    let class = class.expect("there were no errors");

    let (plain, handle) = (
        emit::plain(),
        emit::unlinted(&format_ident!("{}Handle", class.unraw())),
    );
    let (mut indices, mut methods, mut glue, mut stubs) = (quote!(), quote!(), quote!(), quote!());
    let is_taken = |name: &Ident| routines.iter().any(|it| it.name.unraw() == *name);
    for routine in &routines {
        let Routine {
            name,
            conditions,
            notices,
            result,
            ..
        } = routine;
        let index = quote!(__NinfMethod::#name as ::core::primitive::usize);
        let returned = match routine.has_self {
            true => result.to_token_stream(),
            false => quote!(<#result as #plain::Constructs<#own>>::Rest),
        };
        let emitter = Emitter {
            routine,
            returned,
            handle: quote!(__NINF_MODULE.routine(#index)),
        };
        let method = emitter.method(
            &name.unraw().to_string(),
            if routine.has_self {
                "Plain"
            } else {
                "Constructor"
            },
        );
        let object = local("object");
        let closure = emitter.glue(|state, args| match routine.has_self {
            true => quote!(<#own>::#name(#state.get::<#own>()?, #(#args),*)),
            false => quote!(<#result as #plain::Constructs<#own>>::keep(<#own>::#name(#(#args),*), |#object| #state.set(#object))),
        });
        let variant = emit::unlinted(name);
        indices.extend(quote!(#(#conditions)* #variant,));
        methods.extend(quote!(#(#conditions)* #method,));
        glue.extend(quote!(#(#conditions)* (#index, #closure),));
        // Not a link, since the type may be private or out of scope here.
        let about = format!(
            "This builds a call of `{}::{}` on the object's worker.",
            class.unraw(),
            name.unraw()
        );
        let stub = match routine.has_self {
            true => emitter.stubs(name, (quote!(&self), quote!(&self.0)), &about, is_taken),
            false => constructors(&emitter, is_taken),
        };
        stubs.extend(quote!(#(#conditions)* #(#notices)* impl #handle { #stub }));
    }
    let mut methods = quote!(::std::vec![#methods]);
    if options.checkpoint.is_some() {
        let saved = Written::new(own, Role::Saved);
        indices.extend(quote!(__NinfSave, __NinfRestore,));
        methods = quote!([#methods, #plain::checkpoint_methods().into()].concat());
        glue.extend(quote! {
            (__NinfMethod::__NinfSave as ::core::primitive::usize, #plain::save::<#saved>),
            (__NinfMethod::__NinfRestore as ::core::primitive::usize, #plain::restore::<#saved>),
        });
    }

    let (module, name) = (options.module.as_ref(), class.unraw().to_string());
    let entry = emit::entry(
        module,
        &handle,
        &name,
        "Class",
        &description(&block.attrs),
        &methods,
    );
    let about =
        format!("A `{class}` that lives on a worker. It is dropped there when the handle closes.");
    let allowances = emit::allowances();
    // The type's own visibility is not to be seen from here.
    let is_public = |routine: &Routine| matches!(routine.visibility, Visibility::Public(_));
    let visibility = match routines.iter().any(is_public) {
        true => quote!(pub),
        false => quote!(pub(crate)),
    };
    let docs = block
        .attrs
        .iter()
        .filter(|it| it.path().is_ident("doc"))
        .map(|it| &it.meta);
    Ok(quote! {
        #[doc = #about]
        #[doc = ""]
        #(#[cfg_attr(not(doctest), #docs)])*
        #[derive(::core::clone::Clone, ::core::fmt::Debug)]
        #visibility struct #handle(::ninf_runtime::Handle);

        #allowances
        const _: () = {
            // Numbers the methods that `#[cfg]` leaves.
            enum __NinfMethod { #indices }
            static __NINF_MODULE: ::ninf_runtime::__private::Module = ::ninf_runtime::__private::Module::built(|| #entry);
            ::ninf_runtime::__private::serve! { __NINF_MODULE, rust [#glue] }

            #stubs

            impl ::ninf_runtime::Object for #handle {
                fn __entry() -> ::core::option::Option<&'static ::core::primitive::str> {
                    ::core::option::Option::Some(__NINF_MODULE.routine(0).entry())
                }

                fn __wrap(handle: ::ninf_runtime::Handle) -> Self {
                    Self(handle)
                }
            }

            impl ::core::ops::Deref for #handle {
                type Target = ::ninf_runtime::Handle;

                fn deref(&self) -> &::ninf_runtime::Handle {
                    &self.0
                }
            }
        };
    })
}

fn class_name(block: &ItemImpl) -> syn::Result<Ident> {
    if let Some((path, _)) = &block.trait_ {
        let advice = "put `#[ninf_remote]` on the type's own `impl` block, whose methods can call the trait's";
        return Err(syn::Error::new_spanned(path, advice));
    }
    let last = match signature::bare(&block.self_ty) {
        Type::Path(ty) => ty.path.segments.last(),
        _ => None,
    };
    let unnamed =
        || syn::Error::new_spanned(&block.self_ty, "a remote object must be a named type");
    last.map(|segment| segment.ident.clone())
        .ok_or_else(unnamed)
}

/// `new` and, unless it takes callbacks, `new_many` and `new_each`. Each also has an async form.
/// One whose name `is_taken` is left out.
fn constructors(emitter: &Emitter<'_>, is_taken: impl Fn(&Ident) -> bool) -> TokenStream {
    let [site, target, count, each] = ["site", "handle", "count", "each"].map(local);
    let (plain, routine, name) = (emit::plain(), &emitter.handle, &emitter.routine.name);
    let (error, call) = (
        ErrorOf::new(&emitter.returned).typed,
        emitter.call(&quote!(#target)),
    );
    let Params {
        names,
        types,
        generics,
        shown,
    } = emitter.params(Closures::Plain);
    let shown_error = emitter
        .routine
        .shown_result
        .clone()
        .into_iter()
        .skip_while(|it| it.to_string() != ",");
    let shown_error = TokenStream::from_iter(shown_error);
    let site_param = quote!(#site: &::ninf_runtime::Site);
    let arguments = quote!((#site, #routine, #each, |#target, (#(#names),*)| #call, Self));
    let run_each = quote!(#plain::construct_each #arguments);
    let await_each = quote!(#plain::construct_each_async #arguments.await);
    let repeat = quote!(let #each = ::core::iter::repeat_n((#(#names),*), #count););

    let mut stubs = TokenStream::new();
    let mut add = |suffix: &str,
                   about: &str,
                   params: &dyn Fn(&[TokenStream]) -> TokenStream,
                   bodies: [TokenStream; 2]| {
        let made = if suffix.is_empty() {
            quote!(Self)
        } else {
            quote!(::std::vec::Vec<Self>)
        };
        // The user's own constructor of that name has its own async form.
        if !suffix.is_empty() && is_taken(&format_ident!("{}{suffix}", name.unraw())) {
            return;
        }
        let bounds = (suffix == "_many").then(|| quote!(where #(#types: ::core::clone::Clone),*));
        let (real, shown) = (params(&types), params(&shown));
        for (body, ending) in bodies.into_iter().zip(["", "_async"]) {
            let is_plain = suffix.is_empty() && ending.is_empty();
            let name = if is_plain {
                name.clone()
            } else {
                format_ident!("{}{suffix}{ending}", name.unraw())
            };
            if is_plain || !is_taken(&name) {
                stubs.extend(emitter.write(Stub {
                    about: about.to_owned(),
                    name,
                    is_async: !ending.is_empty(),
                    signature: quote!(#generics(#site_param, #real) -> ::ninf_runtime::Result<#made, #error> #bounds),
                    shown: quote!((#site_param, #shown) -> ::ninf_runtime::Result<#made #shown_error>),
                    body,
                }));
            }
        }
    };
    add(
        "",
        "This starts a worker, and waits until the object has been made there.",
        &|types| quote!(#(#names: #types),*),
        [
            quote!(#plain::construct(#site, #routine, |#target| #call).map(Self)),
            quote!(#plain::construct_async(#site, #routine, |#target| #call).await.map(Self)),
        ],
    );
    if emitter.routine.callbacks().next().is_none() {
        add(
            "_many",
            "This makes `count` objects with one launch, all from the same arguments.",
            &|types| quote!(#count: ::core::primitive::usize, #(#names: #types),*),
            [quote!(#repeat #run_each), quote!(#repeat #await_each)],
        );
        add(
            "_each",
            "This makes one object for each item, with one launch. An item is the argument, or a tuple of several.",
            &|types| quote!(#each: impl ::core::iter::IntoIterator<Item = (#(#types),*)>),
            [run_each.clone(), await_each.clone()],
        );
    }
    stubs
}
