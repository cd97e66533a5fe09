//! Turns a generic function's signature into one concrete signature for each of its listed types.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{GenericParam, Ident, Signature, Type, TypeParamBound, WherePredicate};

use crate::Errors;
use crate::signature::closure_bound;

/// One choice of types.
pub struct Instance {
    pub signature: Signature,
    /// The types, in the order of the function's parameters.
    pub types: Vec<Type>,
    /// The generic arguments with which to call the function.
    pub arguments: TokenStream,
}

/// A parameter `F: FnMut(...)` becomes `impl FnMut(...)`. One that is neither that nor `listed` stays.
pub fn instances(
    signature: &Signature,
    listed: &[(Ident, Vec<Type>)],
    errors: &mut Errors,
) -> Vec<Instance> {
    let params = Vec::from_iter(signature.generics.type_params());
    for (name, _) in listed {
        if params.iter().all(|it| it.ident != *name) {
            errors.add(
                name,
                format_args!("the function has no type parameter `{name}`"),
            );
        }
    }
    let (mut closures, mut choices) = (Vec::new(), vec![Vec::new()]);
    for param in &params {
        let name = &param.ident;
        if let Some((_, types)) = listed.iter().find(|it| it.0 == *name) {
            let extend =
                |chosen: &Vec<_>, ty: &Type| [&chosen[..], &[(name.clone(), ty.clone())]].concat();
            choices = Vec::from_iter(
                choices
                    .iter()
                    .flat_map(|it| types.iter().map(|ty| extend(it, ty))),
            );
        } else if let Some(bound) = bounds(signature, name).find(|it| closure_bound(it).is_some()) {
            closures.push((name.clone(), quote!(impl #bound)));
        }
    }
    let instance = |chosen: Vec<(Ident, Type)>| {
        let types = Vec::from_iter(
            chosen
                .iter()
                .map(|(name, ty)| (name.clone(), ty.to_token_stream())),
        );
        let is_replaced = |name: &Ident| closures.iter().chain(&types).any(|it| it.0 == *name);
        let mut concrete = signature.clone();
        let kept =
            |it: &GenericParam| !matches!(it, GenericParam::Type(it) if is_replaced(&it.ident));
        concrete.generics.params = concrete.generics.params.into_iter().filter(kept).collect();
        concrete.generics.where_clause = None;
        let tokens = replace(replace(concrete.into_token_stream(), &closures), &types);
        let argument = |name: &Ident| {
            types
                .iter()
                .find(|it| it.0 == *name)
                .map_or(quote!(_), |it| it.1.clone())
        };
        let arguments = params.iter().map(|it| argument(&it.ident));
        syn::parse2(tokens).map(|concrete| Instance {
            signature: concrete,
            arguments: if chosen.is_empty() {
                quote!()
            } else {
                quote!(::<#(#arguments),*>)
            },
            types: chosen.into_iter().map(|it| it.1).collect(),
        })
    };
    let made = Vec::from_iter(choices.into_iter().map(instance));
    made.into_iter().filter_map(|it| errors.keep(it)).collect()
}

/// The bounds of a type parameter, beside it and in the `where` clause.
fn bounds<'a>(
    signature: &'a Signature,
    name: &'a Ident,
) -> impl Iterator<Item = &'a TypeParamBound> {
    let own = signature
        .generics
        .type_params()
        .filter(move |it| it.ident == *name);
    let predicates = signature
        .generics
        .where_clause
        .iter()
        .flat_map(|it| &it.predicates);
    let later = predicates.filter_map(move |it| match it {
        WherePredicate::Type(it) if *name == it.bounded_ty.to_token_stream().to_string() => {
            Some(&it.bounds)
        }
        _ => None,
    });
    own.map(|it| &it.bounds).chain(later).flatten()
}

fn replace(tokens: TokenStream, replacements: &[(Ident, TokenStream)]) -> TokenStream {
    let replace_one = |token| match token {
        TokenTree::Group(group) => {
            let mut new = Group::new(group.delimiter(), replace(group.stream(), replacements));
            new.set_span(group.span());
            TokenTree::from(new)
        }
        TokenTree::Ident(name) => match replacements.iter().find(|it| it.0 == name) {
            Some((_, tokens)) => {
                let mut new = Group::new(Delimiter::None, tokens.clone());
                new.set_span(name.span());
                new.into()
            }
            None => name.into(),
        },
        other => other,
    };
    tokens.into_iter().map(replace_one).collect()
}
