//! `#[derive(Data)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Error, parse_quote};

use crate::emit::plain;
use crate::signature::{Role, Written};

pub fn expand(mut item: DeriveInput) -> syn::Result<TokenStream> {
    if let Some(lifetime) = item.generics.lifetimes().next() {
        let advice = "a type that travels cannot borrow; use `String` and `Vec` for its fields";
        return Err(Error::new_spanned(lifetime, advice));
    }
    let (name, plain) = (&item.ident, plain());
    let checked = Written::new(name, Role::Serde);
    let bound = match item.generics.params.is_empty() {
        // A missing derive is then one error, and not one for each use of serde.
        true => parse_quote!(#checked: #plain::Portable),
        // Serde's own derives have chosen the bounds.
        false => parse_quote!(Self: #plain::Portable),
    };
    item.generics.make_where_clause().predicates.push(bound);
    let (generics, arguments, bounds) = item.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #generics #plain::Data for #name #arguments #bounds {
            type One = #plain::Encoded;
            type Many = #plain::Encoded;
            type Kept = #plain::DataHandle<Self>;
        }

        #[automatically_derived]
        impl #generics #plain::Param for #name #arguments #bounds {
            ::ninf_runtime::__ninf_by_value!();
        }

        #[automatically_derived]
        impl #generics ::ninf_runtime::FromValue for #name #arguments #bounds {
            fn from_value(value: ::ninf_runtime::Value) -> ::ninf_runtime::Result<Self> {
                <#plain::Encoded as #plain::Encoding<Self>>::decode(value)
            }
        }

        #[automatically_derived]
        impl #generics #plain::ListItem for #name #arguments #bounds {
            fn list(value: ::ninf_runtime::Value) -> ::ninf_runtime::Result<::std::vec::Vec<Self>> {
                <#plain::Encoded as #plain::Encoding<::std::vec::Vec<Self>>>::decode(value)
            }
        }
    })
}
