//! The pieces that every routine expands to: its description and its glue.
//!
//! All paths are absolute, so nothing depends on what the user has imported.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Ident, LitStr};

use crate::signature::{Callback, Kind, Role, Routine, Written, description};

/// Generated code follows the user's names and types, which have been linted where they stand.
pub fn allowances() -> TokenStream {
    quote! {
        #[allow(deprecated, non_snake_case, private_bounds, private_interfaces)]
        #[allow(elided_lifetimes_in_paths, mismatched_lifetime_syntaxes)]
        #[allow(unused_lifetimes, unused_parens, unused_qualifications)]
        #[allow(clippy::all, clippy::pedantic, clippy::nursery)]
    }
}

/// The same name, but one that lints take for generated. That needs no `allow`, which a user's
/// `forbid` would refuse.
pub fn unlinted(name: &Ident) -> Ident {
    let mut name = name.clone();
    name.set_span(Span::call_site().located_at(name.span()));
    name
}

pub fn plain() -> TokenStream {
    quote!(::ninf_runtime::__private::plain)
}

/// A local name that cannot meet one of the user's.
pub fn local(name: impl std::fmt::Display) -> Ident {
    format_ident!("{}", name.to_string(), span = Span::mixed_site())
}

/// The type with its lifetimes `'static`. An error about it underlines what the user wrote.
impl ToTokens for Written {
    fn to_tokens(&self, out: &mut TokenStream) {
        let (first, last) = self.spans;
        let tokens = match &self.optional {
            Some(inner) => {
                quote_spanned!(first=> ::ninf_runtime::__private::plain::Optional<#inner>)
            }
            None => self.tokens.clone(),
        };
        let mut ty = quote_spanned!(first=> ::ninf_runtime::__private::plain::check::Static<fn(&'static ()) -> #tokens);
        ty.extend(quote_spanned!(last=> >));
        let check = quote!(::ninf_runtime::__private::plain::check);
        let passed = match &self.role {
            Role::Parameter => quote!(#check::parameter::<#ty>()),
            Role::Result => quote!(#check::result::<#ty>()),
            Role::Saved => quote!(#check::saved::<#ty>()),
            Role::Serde => quote!(#check::serde::<#ty>()),
            Role::Constructor(object) => quote!(#check::constructor::<#ty, #object>()),
            Role::Size => quote!(#check::size::<#ty>()),
            Role::Cost => quote!(#check::cost::<#ty>()),
        };
        out.extend(quote_spanned!(first=> ::ninf_runtime::__private::plain::check::Checked<{ #passed }, #ty));
        out.extend(quote_spanned!(last=> >));
    }
}

/// The pieces that depend on the error type of a result, which implements `Returned`.
pub struct ErrorOf {
    /// The error as the routine has it.
    pub own: TokenStream,
    /// The type that implements `Carries` for it.
    pub carrier: TokenStream,
    /// The error as the caller's `Error` has it.
    pub typed: TokenStream,
}

impl ErrorOf {
    pub fn new(returned: &impl ToTokens) -> Self {
        let plain = plain();
        let own = quote!(<#returned as #plain::Returned>::Err);
        let is_typed = probe(&own, "NINF_IS_TYPED");
        let carrier = quote!(#plain::errors::Carrier<#is_typed, #own>);
        let typed = quote!(<#carrier as #plain::Carries<#own>>::Typed);
        Self {
            own,
            carrier,
            typed,
        }
    }
}

/// A block that asks what an error type can do.
pub fn probe(error: &TokenStream, question: &str) -> TokenStream {
    let (plain, question) = (plain(), format_ident!("{question}"));
    quote!({
        use #plain::errors::Lacks as _;
        #plain::errors::Probe::<#error>::#question
    })
}

/// A routine, with the type that its caller's result is made from.
pub struct Emitter<'a> {
    pub routine: &'a Routine,
    /// Implements `Returned`.
    pub returned: TokenStream,
    /// An expression for its `Routine`.
    pub handle: TokenStream,
}

/// An expression for the model's `Entry`. `marker` is a type that is defined beside the item.
pub fn entry(
    module: Option<&LitStr>,
    marker: &impl ToTokens,
    name: &str,
    kind: &str,
    about: &str,
    methods: &TokenStream,
) -> TokenStream {
    let (plain, kind) = (plain(), format_ident!("{kind}"));
    let module = module.map_or_else(
        || quote!(#plain::scope_of::<#marker>()),
        ToTokens::to_token_stream,
    );
    let entry = local("entry");
    quote! {{
        let mut #entry = ::ninf_runtime::model::Entry::new(#module, #name, ::ninf_runtime::model::EntryKind::#kind, #methods);
        #entry.description.push_str(#about);
        #entry
    }}
}

impl Emitter<'_> {
    /// An expression for the model's `Method`.
    pub fn method(&self, name: &str, role: &str) -> TokenStream {
        let (plain, returned, method) = (plain(), &self.returned, local("method"));
        let (role, about) = (format_ident!("{role}"), description(&self.routine.docs));
        let mut checks = TokenStream::new();
        let mut describe = |param: &crate::signature::Param| {
            let name = param.name.unraw().to_string();
            match &param.kind {
                Kind::Value { ty, shape: None } => quote!(#plain::param::<#ty>(#name)),
                Kind::Value {
                    ty,
                    shape: Some(shape),
                } => {
                    checks.extend(self.check_integers(&shape.uses, || Role::Size));
                    let (sizes, rank) = (&shape.sizes, shape.sizes.len());
                    quote!(#plain::shaped::<#ty, #rank>(#name, [#(#sizes),*]))
                }
                Kind::Callback(Callback { inputs, result, .. }) => {
                    let names = (0..inputs.len()).map(|at| format!("arg{at}"));
                    quote!(#plain::callback_param::<<#result as #plain::Returned>::Ok>(#name, ::std::vec![#(#plain::param::<#inputs>(#names)),*]))
                }
            }
        };
        let params: Vec<_> = self.routine.params.iter().map(&mut describe).collect();
        let cost = self.routine.cost.as_ref().map(|cost| {
            checks.extend(self.check_integers(&cost.uses, || Role::Cost));
            let expression = &cost.expression;
            quote!(#method.calc_order = ::core::option::Option::Some(#plain::expression(#expression));)
        });
        quote! {{
            #checks
            let mut #method = ::ninf_runtime::model::Method::new(
                #name,
                #plain::with_results::<<#returned as #plain::Returned>::Ok>(::std::vec![#(#params),*]),
            );
            #method.description.push_str(#about);
            #cost
            #method.role = ::ninf_runtime::model::Role::#role;
            #method
        }}
    }

    /// Statements that compile only if the parameters that an expression names are integers.
    fn check_integers(&self, uses: &[(Ident, usize)], role: fn() -> Role) -> TokenStream {
        let check = |(used, position): &(Ident, usize)| {
            let tokens = match &self.routine.params[*position].kind {
                Kind::Value { ty, .. } => ty.tokens.clone(),
                Kind::Callback(_) => quote!(fn()),
            };
            let ty = Written {
                spans: (used.span(), used.span()),
                ..Written::new(tokens, role())
            };
            quote!(let _: #ty;)
        };
        uses.iter().map(check).collect()
    }

    /// A closure for the worker. `invoke` makes the call from the object's state and the arguments.
    pub fn glue(&self, invoke: impl FnOnce(&Ident, &[TokenStream]) -> TokenStream) -> TokenStream {
        let (plain, returned) = (plain(), &self.returned);
        let [state, values, result] = ["state", "values", "result"].map(local);
        let carrier = ErrorOf::new(returned).carrier;
        let (mut lending, callback_scope) = (Lending::new(&values), local("callback_scope"));
        for (position, param) in self.routine.params.iter().enumerate() {
            match &param.kind {
                Kind::Value { ty, .. } => {
                    lending.value(position, &param.name.unraw().to_string(), ty)
                }
                Kind::Callback(callback) => {
                    lending
                        .args
                        .push(ask_client(&callback_scope, position, callback))
                }
            }
        }
        let invocation = invoke(&state, &lending.args);
        let run = lending.around(&result, &invocation);
        let callback_scope = self
            .routine
            .callbacks()
            .next()
            .map(|_| quote!(let #callback_scope = #plain::CallbackScope::begin();));
        quote! {
            |#state, #values| {
                #callback_scope
                #run
                #plain::put_results::<#returned, #carrier>(#values, #result, #plain::chain!())
            }
        }
    }
}

/// On the worker: the closure that stands for the client's.
fn ask_client(
    callback_scope: &Ident,
    position: usize,
    Callback {
        reference,
        inputs,
        result,
    }: &Callback,
) -> TokenStream {
    let plain = plain();
    let names: Vec<Ident> = (0..inputs.len())
        .map(|at| local(format_args!("arg{at}")))
        .collect();
    let (types, scope_id) = (inputs.iter().map(|input| &input.tokens), local("scope_id"));
    let ErrorOf { own, carrier, .. } = ErrorOf::new(result);
    let [from_error, from_io] = ["NINF_FROM_ERROR", "NINF_FROM_IO"].map(|it| probe(&own, it));
    quote! {
        #reference {
            let #scope_id = #callback_scope.scope_id();
            move |#(#names: #types),*| #plain::callback::<#result, #carrier>(#scope_id, #position, ::std::vec![#(#plain::pass::<#inputs>(#names)),*], (#from_error, #from_io))
        }
    }
}

/// The statements that lend received values to Rust code, on either side.
pub struct Lending<'a> {
    values: &'a Ident,
    receive: TokenStream,
    stage: TokenStream,
    give_back: TokenStream,
    pub args: Vec<TokenStream>,
}

impl<'a> Lending<'a> {
    pub fn new(values: &'a Ident) -> Self {
        Self {
            values,
            receive: quote!(),
            stage: quote!(),
            give_back: quote!(),
            args: Vec::new(),
        }
    }

    pub fn value(&mut self, position: usize, name: &str, ty: &Written) {
        let (plain, values) = (plain(), self.values);
        let [held, staged] = ["held", "staged"].map(|what| local(format_args!("{what}{position}")));
        self.receive
            .extend(quote!(let mut #held = #plain::receive::<#ty>(#values, #position, #name)?;));
        self.stage
            .extend(quote!(let mut #staged = <#ty as #plain::Param>::stage(&mut #held);));
        self.args
            .push(quote!(<#ty as #plain::Param>::lend(&mut #staged)));
        self.give_back
            .extend(quote!(#plain::give_back::<#ty>(#values, #position, #held)?;));
    }

    pub fn around(&self, result: &Ident, invocation: &TokenStream) -> TokenStream {
        let Self {
            receive,
            stage,
            give_back,
            ..
        } = self;
        quote! {
            #receive
            let #result = {
                #stage
                #invocation
            };
            #give_back
        }
    }
}
