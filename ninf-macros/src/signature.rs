//! Reads a function's signature, and refuses what could never cross to another process.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Attribute, Expr, FnArg, GenericArgument, GenericParam, Ident, Lit, Meta, Pat, PatType,
    PathArguments, ReceiverKind, ReturnType, Safety, Type, TypeParamBound, Visibility,
};

use crate::Errors;
use crate::shape::{self, Cost, Shape};

pub struct Routine {
    pub name: Ident,
    pub visibility: Visibility,
    /// Doc comments, for the stub.
    pub docs: Vec<Attribute>,
    /// `#[cfg]` attributes, for all that is generated.
    pub conditions: Vec<Attribute>,
    /// `#[deprecated]` and `#[doc(hidden)]`, which hold for the stubs too.
    pub notices: Vec<Attribute>,
    pub has_self: bool,
    pub params: Vec<Param>,
    pub result: Written,
    /// What the documentation shows in `Call<...>`: the result, and the error if it has a type.
    pub shown_result: TokenStream,
    pub cost: Option<Cost>,
}

pub struct Param {
    pub name: Ident,
    pub kind: Kind,
}

pub enum Kind {
    Value { ty: Written, shape: Option<Shape> },
    Callback(Callback),
}

pub struct Callback {
    /// The `&` or `&mut` before `dyn FnMut`, if that is how it is taken.
    pub reference: TokenStream,
    pub inputs: Vec<Written>,
    pub result: Written,
}

/// A type as the user wrote it, but fit for use outside the function.
pub struct Written {
    pub tokens: TokenStream,
    /// Its first token and its last, between which errors are underlined.
    pub spans: (Span, Span),
    pub role: Role,
    /// For an `Option` of something that borrows: the type inside.
    pub optional: Option<TokenStream>,
}

impl Written {
    pub fn new(ty: impl ToTokens, role: Role) -> Self {
        let tokens = ty.into_token_stream();
        let spans = Vec::from_iter(tokens.clone().into_iter().map(|token| token.span()));
        Self {
            tokens,
            spans: (spans[0], spans[spans.len() - 1]),
            role,
            optional: None,
        }
    }

    /// Whether the routine changes a parameter of this type, going by its spelling.
    pub fn is_mutable(&self) -> bool {
        let is_mut = |token: &TokenTree, _: Option<&TokenTree>| {
            token.to_string() == "mut" || token.to_string().starts_with("ArrayViewMut")
        };
        find(self.tokens.clone(), &is_mut).is_some()
    }
}

/// What a type must be fit for.
pub enum Role {
    Parameter,
    Result,
    /// The result of a constructor of this type.
    Constructor(TokenStream),
    /// An object that has checkpoints.
    Saved,
    /// A type that derives `Data`.
    Serde,
    Size,
    Cost,
}

impl Routine {
    /// `own_type` stands in for `Self`.
    pub fn read(
        attributes: &[Attribute],
        visibility: &Visibility,
        signature: &syn::Signature,
        own_type: Option<&Type>,
        errors: &mut Errors,
    ) -> Self {
        check_qualifiers(signature, errors);
        let mut reader = Reader { own_type, errors };
        let (mut params, mut shapes, mut has_self) = (Vec::new(), Vec::new(), false);
        for input in &signature.inputs {
            match input {
                FnArg::Receiver(receiver) => {
                    has_self = true;
                    reader.check_receiver(receiver);
                }
                FnArg::Typed(typed) => {
                    shapes.push(Vec::from_iter(typed.attrs.iter().filter(|it| is_shape(it))));
                    params.push(reader.param(typed, params.len()));
                }
            }
        }
        let names: Vec<Ident> = params.iter().map(|param| param.name.clone()).collect();
        for (param, attributes) in params.iter_mut().zip(shapes) {
            for attribute in attributes {
                match &mut param.kind {
                    Kind::Value {
                        shape: slot @ None, ..
                    } => *slot = reader.errors.keep(shape::parse(attribute, &names)),
                    Kind::Value { .. } => reader.errors.add(
                        attribute,
                        "write all sizes in one attribute: `#[shape(n, m)]`",
                    ),
                    Kind::Callback(_) => reader
                        .errors
                        .add(attribute, "a callback has no shape; remove this"),
                }
            }
        }
        let mut costs = attributes.iter().filter(|it| is_cost(it));
        let cost = costs.next().map(|first| shape::parse_cost(first, &names));
        let cost = cost.and_then(|cost| reader.errors.keep(cost));
        for surplus in costs {
            let advice = "a routine has one `#[calc_order]`; join the costs with `+`";
            reader.errors.add(surplus, advice);
        }
        let role = own_type
            .filter(|_| !has_self)
            .map_or(Role::Result, |own| Role::Constructor(own.to_token_stream()));
        Self {
            name: signature.ident.clone(),
            visibility: visibility.clone(),
            docs: attributes
                .iter()
                .filter(|attribute| attribute.path().is_ident("doc"))
                .cloned()
                .collect(),
            conditions: attributes
                .iter()
                .filter_map(|attribute| condition(&attribute.meta))
                .map(|condition| syn::parse_quote!(#[#condition]))
                .collect(),
            notices: attributes
                .iter()
                .filter(|attribute| is_notice(attribute))
                .cloned()
                .collect(),
            has_self,
            params,
            cost,
            shown_result: match &signature.output {
                ReturnType::Default => quote!(()),
                ReturnType::Type(_, ty) => reader.detach(shown_result(ty)),
            },
            result: reader.result(&signature.output, signature.ident.span(), role),
        }
    }

    pub fn callbacks(&self) -> impl Iterator<Item = (usize, &Param, &Callback)> {
        self.params
            .iter()
            .enumerate()
            .filter_map(|(at, param)| match &param.kind {
                Kind::Callback(callback) => Some((at, param, callback)),
                Kind::Value { .. } => None,
            })
    }
}

pub fn is_cost(attribute: &Attribute) -> bool {
    attribute.path().is_ident("calc_order")
}

fn is_shape(attribute: &Attribute) -> bool {
    attribute.path().is_ident("shape")
}

/// Takes `#[shape]` and `#[calc_order]` off a function, since the compiler does not know them.
pub fn strip(attributes: &mut Vec<Attribute>, signature: &mut syn::Signature) {
    attributes.retain(|it| !is_cost(it));
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input {
            typed.attrs.retain(|it| !is_shape(it));
        }
    }
}

/// The type arguments of a type that is spelt `name<...>`, after any path.
fn arguments_of<'a>(ty: &'a Type, name: &str) -> Vec<&'a Type> {
    let last = match bare(ty) {
        Type::Path(ty) => ty.path.segments.last().filter(|it| it.ident == name),
        _ => None,
    };
    let Some(PathArguments::AngleBracketed(list)) = last.map(|it| &it.arguments) else {
        return Vec::new();
    };
    let ty = |argument: &'a GenericArgument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    };
    list.args.iter().filter_map(ty).collect()
}

/// Only the compiler knows whether an error has a serde form, so this goes by the usual names.
fn shown_result(ty: &Type) -> TokenStream {
    let is_untyped = |token: &TokenTree, _: Option<&TokenTree>| {
        ["dyn", "anyhow", "eyre", "io", "ninf_runtime"].contains(&&*token.to_string())
    };
    match arguments_of(ty, "Result")[..] {
        [value, error] if find(error.to_token_stream(), &is_untyped).is_none() => {
            quote!(#value, #error)
        }
        [value, ..] => quote!(#value),
        [] => quote!(#ty),
    }
}

/// A `cfg`, or a `cfg_attr` with only the conditions that it holds.
fn condition(meta: &Meta) -> Option<TokenStream> {
    if !meta.path().is_ident("cfg_attr") {
        return meta.path().is_ident("cfg").then(|| meta.to_token_stream());
    }
    let tokens: Vec<TokenTree> = meta
        .require_list()
        .ok()?
        .tokens
        .clone()
        .into_iter()
        .collect();
    let mut parts = tokens
        .split(|token| token.to_string() == ",")
        .map(|part| part.iter().cloned().collect::<TokenStream>());
    let test = parts.next()?;
    let held: Vec<_> = parts
        .filter_map(|part| condition(&syn::parse2(part).ok()?))
        .collect();
    (!held.is_empty()).then(|| quote!(cfg_attr(#test, #(#held),*)))
}

fn is_notice(attribute: &Attribute) -> bool {
    let is_hidden = || {
        attribute
            .parse_args::<Ident>()
            .is_ok_and(|word| word == "hidden")
    };
    attribute.path().is_ident("deprecated") || attribute.path().is_ident("doc") && is_hidden()
}

/// The text of doc comments.
pub fn description(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(syn::ExprLit {
                lit: Lit::Str(text),
                ..
            }) => Some(text.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    };
    attributes
        .iter()
        .filter_map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

fn check_qualifiers(signature: &syn::Signature, errors: &mut Errors) {
    if let Some(token) = signature.asyncness {
        errors.add(token, "a remote routine runs on its worker's main thread; remove `async` (callers can still `.await` it)");
    }
    if let Safety::Unsafe(token) = signature.safety {
        errors.add(
            token,
            "a remote routine cannot be `unsafe`; wrap it in a safe function, and mark that one",
        );
    }
    check_generics(&signature.generics, errors);
}

pub fn check_generics(generics: &syn::Generics, errors: &mut Errors) {
    for generic in generics
        .params
        .iter()
        .filter(|generic| !matches!(generic, GenericParam::Lifetime(_)))
    {
        errors.add(
            generic,
            "a worker is compiled in advance; write a concrete type, or for a function list the types, \
             as in `#[ninf_remote(T = [f32, f64])]`",
        );
    }
}

struct Reader<'a> {
    own_type: Option<&'a Type>,
    errors: &'a mut Errors,
}

impl Reader<'_> {
    fn check_receiver(&mut self, receiver: &syn::Receiver) {
        let is_reference = match &receiver.kind {
            ReceiverKind::Reference(..) => true,
            ReceiverKind::Typed(_, ty) => matches!(bare(ty), Type::Reference(_)),
            _ => false,
        };
        if self.own_type.is_none() {
            self.errors.add(
                receiver,
                "put `#[ninf_remote]` on the `impl` block, not on one of its methods",
            );
        } else if !is_reference {
            self.errors.add(receiver, "the object stays on its worker until its handle closes; take `&self` or `&mut self`");
        }
    }

    fn param(&mut self, typed: &PatType, position: usize) -> Param {
        if let Some(condition) = typed
            .attrs
            .iter()
            .find(|attribute| attribute.path().is_ident("cfg"))
        {
            self.errors.add(
                condition,
                "put `#[cfg]` on the whole function, not on a parameter",
            );
        }
        let name = match &*typed.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("arg{position}", span = Span::mixed_site()),
        };
        let (reference, inner) = match bare(&typed.ty) {
            Type::Reference(reference) => {
                let mutability = reference.mutability;
                (quote!(& #mutability), bare(&reference.elem))
            }
            other => (TokenStream::new(), other),
        };
        let bounds = match inner {
            Type::ImplTrait(ty) => Some(&ty.bounds),
            Type::TraitObject(ty) => Some(&ty.bounds),
            _ => None,
        };
        let has = |words: &[&str]| {
            let is_one =
                |token: &TokenTree, _: Option<&TokenTree>| words.contains(&&*token.to_string());
            find(typed.ty.to_token_stream(), &is_one).is_some()
        };
        let is_closure = has(&["Fn", "FnMut", "FnOnce"]);
        let refusal = if has(&["AsyncFn", "AsyncFnMut", "AsyncFnOnce"])
            || (is_closure && has(&["Future", "BoxFuture"]))
        {
            Some(
                "a routine waits for its callback, so write `impl FnMut(...) -> T`; a caller passes an async closure to the stub that ends in `_async`",
            )
        } else if is_closure && bounds.is_none() && !arguments_of(&typed.ty, "Option").is_empty() {
            Some(
                "a callback cannot be optional; write `impl FnMut(...)`, and have a caller that needs none pass one that does nothing",
            )
        } else if is_closure && bounds.is_none() {
            Some(
                "write a callback as `impl FnMut(...)` or `&mut dyn FnMut(...)`, as a parameter of its own",
            )
        } else {
            None
        };
        let kind = match bounds.map(|bounds| bounds.iter().find_map(closure_bound)) {
            _ if refusal
                .inspect(|advice| self.errors.add(&typed.ty, advice))
                .is_some() =>
            {
                Kind::Value {
                    ty: self.written(&typed.ty, Role::Parameter),
                    shape: None,
                }
            }
            Some(Some(closure)) => {
                let inputs = closure
                    .inputs
                    .iter()
                    .map(|input| self.input(&input.ty))
                    .collect();
                Kind::Callback(Callback {
                    reference,
                    inputs,
                    result: self.result(&closure.output, inner.span(), Role::Result),
                })
            }
            Some(None) => {
                let advice = "a worker is compiled in advance; write a concrete type such as `&[f64]`, or `impl FnMut(...)` for a callback";
                self.errors.add(inner, advice);
                Kind::Value {
                    ty: self.written(&typed.ty, Role::Parameter),
                    shape: None,
                }
            }
            None => Kind::Value {
                ty: self.input(&typed.ty),
                shape: None,
            },
        };
        Param { name, kind }
    }

    fn input(&mut self, ty: &Type) -> Written {
        if let Some(found) = find(ty.to_token_stream(), &|token, next| {
            is_tick(token) && next.is_some_and(|n| n.to_string() == "static")
        }) {
            self.errors.add(
                found,
                "an argument lasts only for its call; remove `'static`, or take an owned type",
            );
        }
        let is_borrow = |token: &TokenTree, _: Option<&TokenTree>| {
            token.to_string() == "&" || token.to_string().starts_with("ArrayView")
        };
        let inner = arguments_of(ty, "Option")
            .first()
            .map(|it| it.to_token_stream());
        let inner = inner.filter(|it| find(it.clone(), &is_borrow).is_some());
        Written {
            optional: inner.map(|it| self.detach(it)),
            ..self.written(ty, Role::Parameter)
        }
    }

    fn result(&mut self, result: &ReturnType, fallback: Span, role: Role) -> Written {
        let ReturnType::Type(_, ty) = result else {
            return Written {
                tokens: quote!(()),
                spans: (fallback, fallback),
                role,
                optional: None,
            };
        };
        let is_borrow =
            |token: &TokenTree, _: Option<&TokenTree>| is_tick(token) || token.to_string() == "&";
        if find(ty.to_token_stream(), &is_borrow).is_some() {
            self.errors.add(ty, "a result goes to another process, so it cannot borrow; return an owned type such as `String`, `Vec` or `Array`");
        } else if let Some(found) = find(ty.to_token_stream(), &|token, _| {
            token.to_string() == "impl"
        }) {
            self.errors.add(
                found,
                "the caller must know the result's type; return a concrete one such as `Vec<f64>`",
            );
        }
        self.written(ty, role)
    }

    fn written(&self, ty: &Type, role: Role) -> Written {
        Written {
            tokens: self.detach(ty.to_token_stream()),
            ..Written::new(ty, role)
        }
    }

    /// Replaces `Self`, and elides the function's own lifetimes.
    fn detach(&self, tokens: TokenStream) -> TokenStream {
        let mut after_tick = false;
        let replace = |token: TokenTree| {
            let is_lifetime = std::mem::replace(&mut after_tick, is_tick(&token));
            match (token, self.own_type) {
                (TokenTree::Ident(name), _) if is_lifetime => {
                    Ident::new("_", name.span()).into_token_stream()
                }
                (TokenTree::Ident(name), Some(own)) if name.unraw() == "Self" => {
                    let respan = |mut token: TokenTree| {
                        token.set_span(token.span().located_at(name.span()));
                        token
                    };
                    own.to_token_stream().into_iter().map(respan).collect()
                }
                (TokenTree::Group(group), _) => {
                    let mut detached = Group::new(group.delimiter(), self.detach(group.stream()));
                    detached.set_span(group.span());
                    detached.into_token_stream()
                }
                (other, _) => other.into(),
            }
        };
        tokens.into_iter().map(replace).collect()
    }
}

/// Without brackets, or the invisible ones that a `macro_rules!` type has.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Paren(inner) => bare(&inner.elem),
        Type::Group(inner) => bare(&inner.elem),
        other => other,
    }
}

pub fn closure_bound(bound: &TypeParamBound) -> Option<&syn::ParenthesizedGenericArguments> {
    match bound {
        TypeParamBound::Trait(bound) => match &bound.path.segments.last()?.arguments {
            PathArguments::Parenthesized(arguments) => Some(arguments),
            _ => None,
        },
        _ => None,
    }
}

fn is_tick(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == '\'')
}

/// The first token, at any depth, that `test` accepts when shown it and the next.
fn find(
    tokens: TokenStream,
    test: &dyn Fn(&TokenTree, Option<&TokenTree>) -> bool,
) -> Option<TokenTree> {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    tokens
        .iter()
        .enumerate()
        .find_map(|(at, token)| match token {
            TokenTree::Group(group) => find(group.stream(), test),
            _ => test(token, tokens.get(at + 1)).then(|| token.clone()),
        })
}
