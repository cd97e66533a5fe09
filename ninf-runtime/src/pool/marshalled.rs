//! A call that has been marshalled for a pool, and the delivery of its results.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Instant;

use ninf_model::Role;

use super::Engine;
use super::graph::Flow;
use super::lending::{self, Loan};
use crate::client::callback::Answerer;
use crate::client::worker_call::{Draft, Outcome, SchedulingHints, StatsHook, blame};
use crate::flow::{Keeper, PendingDependencies, has_handles};
use crate::marshal::Signature;
use crate::marshal::caller::{self, Places, Plan, Stores};
use crate::wire::{Label, Outgoing, Role as LabelRole};
use crate::{Error, Result, Routine, Stats, Timeouts};

/// A marshalled call can be sent any number of times, unless it has a [`Loan`].
pub(crate) struct MarshalledCall {
    pub routine: Routine,
    pub message: Outgoing,
    pub(super) loan: Option<Box<Loan>>,
    pub plan: Plan,
    /// A call that runs as on a plain handle has no label.
    pub label: Option<Label>,
    /// A worker or process was lost while it ran this call.
    pub is_suspect: AtomicBool,
    pub size: u64,
    pub cost: f64,
    pub hints: SchedulingHints,
    /// The number of the pool's setups that were made before this call.
    pub setups: usize,
    pub deadline: Option<Instant>,
    pub timeouts: Option<Box<Timeouts>>,
    pub answerer: Option<Answerer>,
    /// The call's data handles, which move to its task when it is submitted.
    pub(super) flow: Option<Box<Flow>>,
    /// The call runs again if its results are lost.
    pub has_recipe: bool,
    /// The call must run on this site, because it reads files there.
    pub site: Option<String>,
}

/// The caller's part of a call, which writes the results to the caller's memory.
pub(crate) struct Delivery<'o> {
    pub routine: Routine,
    places: Places,
    stores: Stores<'o>,
    pub report: Option<StatsHook>,
}

impl MarshalledCall {
    /// Checks the arguments and copies the inputs.
    pub fn new<'o>(
        draft: Draft<'_, 'o>,
        answerer: Option<Answerer>,
        engine: &Engine,
        keeper: &dyn Fn() -> Keeper,
    ) -> Result<(Arc<Self>, Delivery<'o>)> {
        #[allow(unsafe_code)]
        // SAFETY: nothing is lent.
        unsafe {
            Self::lending(draft, answerer, engine, keeper, false)
        }
    }

    /// As `new`, but with `may_lend` the call may have a loan in place of the copy.
    ///
    /// # Safety
    /// A call that has a loan must be dropped, or its `Lender` must, while its inputs are borrowed.
    #[allow(unsafe_code)]
    pub(super) unsafe fn lending<'o>(
        draft: Draft<'_, 'o>,
        answerer: Option<Answerer>,
        engine: &Engine,
        keeper: &dyn Fn() -> Keeper,
        may_lend: bool,
    ) -> Result<(Arc<Self>, Delivery<'o>)> {
        let mut loan = None;
        let Draft {
            routine,
            args,
            options,
        } = draft;
        let (method, mut hints) = (routine.method(), options.hints);
        let (max_size, sites) = engine.limits();
        let setups = engine.setups_made.load(Acquire);
        let marshal = || {
            hints.is_setup =
                (hints.is_setup || method.role == Role::Constructor) && !engine.is_ordered;
            if hints.is_setup && answerer.is_some() {
                let why = "a call that runs on every worker of a pool cannot have callbacks";
                return Err(Error::argument(why));
            }
            if engine.is_ordered && hints.needs.is_some() {
                return Err(crate::client::worker_call::needs_a_pool());
            }
            let signature = Signature::of(method);
            let pending = has_handles(&args)
                .then(|| PendingDependencies::new(method, &args))
                .transpose()?;
            let signature = signature.with(pending.as_ref().map_or(&[], |it| &it.bound));
            let mut request = caller::request(signature, routine.fingerprint(), args, *max_size)?;
            if may_lend
                && request.message.size() >= lending::SMALLEST
                && !(hints.is_repeatable || hints.is_setup || engine.is_ordered)
                && pending.is_none()
                && !request.message.has_files()
                && engine.lock().has_idle_local_member()
            {
                // SAFETY: the caller ends the loan in time, and `request`'s own token is not used again.
                loan = Loan::new(unsafe { request.loan.extend() }).map(Box::new);
            } else {
                request.make_owned()?;
            }
            let has_recipe = hints.is_repeatable
                && !engine.is_ordered
                && answerer.is_none()
                && !request.plan.writes_files();
            let Some(pending) = pending else {
                return Ok((request, None, None, false));
            };
            let site = match hints.is_setup {
                true => {
                    (engine.refuse_nesting().and_then(|()| pending.secure(sites))).map(|()| None)?
                }
                false => pending.choose_site(sites)?,
            };
            let recipe_size = has_recipe.then(|| request.message.size());
            let dependencies =
                pending.commit(&routine, &request.plan.scalars, &keeper(), recipe_size)?;
            Ok((
                request,
                Some(Flow::new(dependencies).into()),
                site,
                has_recipe,
            ))
        };
        let (request, flow, site, has_recipe) =
            { marshal }().map_err(|error| blame(&routine, error))?;
        let (message, mut plan, stores) = request.into_parts();
        let size = message.size();
        let order = || Some(method.calc_order.as_ref()?.eval(&plan.scalars).ok()? as f64);
        let cost = hints.cost.or_else(order).unwrap_or(size as f64);
        let delivery = Delivery {
            routine: routine.clone(),
            places: plan.take_places(),
            stores,
            report: options.stats,
        };
        let is_plain = engine.is_ordered
            || routine.is_built_in()
            || (engine.keeps_plain_calls && !hints.is_repeatable);
        let label = (!is_plain).then(|| match hints.is_setup {
            true => crate::lock(&engine.labels).setup(),
            false => crate::lock(&engine.labels).task(&routine, &message, &plan),
        });
        let marshalled = Arc::new(Self {
            label,
            is_suspect: AtomicBool::new(false),
            routine,
            message,
            loan,
            plan,
            size,
            cost: if cost > 0.0 {
                cost.clamp(1e-30, 1e30)
            } else {
                1.0
            },
            hints,
            setups,
            deadline: options
                .timeout
                .and_then(|limit| Instant::now().checked_add(limit)),
            timeouts: options.timeouts,
            answerer,
            flow,
            has_recipe,
            site,
        });
        Ok((marshalled, delivery))
    }

    /// Lets a call be changed before it is submitted. It is made in its `Arc` to save copying it.
    pub fn edit(this: &mut Arc<Self>) -> &mut Self {
        Arc::get_mut(this).expect("only a submitted call is shared")
    }

    /// Puts the call's label on `message`, which is the call's own or is made from it.
    #[inline]
    pub(super) fn labelled(&self, message: &Outgoing) -> Outgoing {
        match self.label {
            Some(label) if label.role == LabelRole::Task && self.is_suspect.load(Relaxed) => {
                let role = LabelRole::Suspect;
                Label { role, ..label }.put_on(message)
            }
            Some(label) => label.put_on(message),
            None => message.share(),
        }
    }

    /// Makes the call that asks for a worker's interface, to show that it is alive and free.
    pub(super) fn probe() -> Self {
        Self {
            routine: Routine::describe(),
            message: Outgoing::default(),
            loan: None,
            plan: Plan::default(),
            label: None,
            is_suspect: AtomicBool::new(false),
            size: 0,
            cost: 1.0,
            hints: SchedulingHints::default(),
            setups: 0,
            deadline: None,
            timeouts: None,
            answerer: None,
            flow: None,
            has_recipe: false,
            site: None,
        }
    }

    /// Copies the call for the pool to make itself, without deadline, callbacks or handles.
    pub(super) fn again(&self) -> Self {
        Self {
            routine: self.routine.clone(),
            message: self.message.share(),
            loan: None,
            plan: self.plan.share(),
            is_suspect: AtomicBool::new(false),
            hints: self.hints.clone(),
            deadline: None,
            timeouts: self.timeouts.clone(),
            answerer: None,
            flow: None,
            site: self.site.clone(),
            ..*self
        }
    }
}

impl Engine {
    /// Counts a call that need not run, so that later tasks get the numbers and seeds that they would have had.
    pub fn skip(&self, Draft { routine, args, .. }: &mut Draft<'_, '_>) -> Result<()> {
        let pending = PendingDependencies::new(routine.method(), args)?;
        let signature = Signature::of(routine.method()).with(&pending.bound);
        let mut request = caller::request(
            signature,
            routine.fingerprint(),
            std::mem::take(args),
            self.limits().0,
        )?;
        request.make_owned()?;
        crate::lock(&self.labels).task(routine, &request.message, &request.plan);
        Ok(())
    }

    /// Returns the fetches for which [`MarshalledCall::new`] would wait, if it may wait for any.
    pub fn fetches(
        self: &Arc<Self>,
        draft: &Draft<'_, '_>,
    ) -> Option<impl FnOnce() -> Result<()> + Send + use<>> {
        let pending = PendingDependencies::new(draft.routine.method(), &draft.args).ok()?;
        let is_setup =
            draft.options.hints.is_setup || draft.routine.method().role == Role::Constructor;
        let (is_setup, sites) = (is_setup && !self.is_ordered, self.limits().1.clone());
        (is_setup || pending.may_fetch(&sites)).then_some(move || match is_setup {
            true => pending.secure(&sites),
            false => pending.choose_site(&sites).map(drop),
        })
    }
}

impl<'o> Delivery<'o> {
    /// For results that come from elsewhere, to the places that `plan` has.
    pub fn new(routine: Routine, plan: &mut Plan, stores: Stores<'o>) -> Self {
        let (places, report) = (plan.take_places(), None);
        Self {
            routine,
            places,
            stores,
            report,
        }
    }

    /// Whether a result goes to the caller's memory, in place of a new value.
    pub fn writes_memory(&self) -> bool {
        !(self.places.is_empty() && self.stores.is_empty())
    }

    /// Writes results to the caller's memory, which must be on loan.
    pub fn deliver(&mut self, outcome: Result<Outcome>, stats: Stats) -> Result<Outcome> {
        self.report
            .take()
            .into_iter()
            .for_each(|report| report(stats));
        match outcome? {
            Outcome::Returned(values) => {
                (self.places.fill(values, std::mem::take(&mut self.stores)))
                    .map(Outcome::Returned)
                    .map_err(|error| blame(&self.routine, error))
            }
            other => Ok(other),
        }
    }
}
