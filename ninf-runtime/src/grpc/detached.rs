//! Detached calls for a binding, whose arguments are read by the routine's signature.

use super::binding::Request;
use super::{Error, ErrorCode, Result, state};
use crate::agent::{Handover, detach_one};
use crate::client::worker_call::{Draft, Options, Outcome, blame};
use crate::marshal::{Signature, caller};
use crate::wire::MAX_MESSAGE;
use crate::{Arg, PoolOptions, Routine, Stats};

type Args = Vec<Arg<'static, 'static>>;

impl Request<'_> {
    /// Hands the call to an [agent](crate::agent) on the handle's site, and gives the run's id.
    pub fn detach<C>(self, pack: impl FnOnce(&Routine) -> Result<(Args, C)>) -> Result<String> {
        let worker = state::with(|state| state.worker(self.handle))?;
        let site = worker.site()?;
        // A login node tells the signature without a wait in the queue.
        let asked = site
            .login_node()
            .map_or_else(|| Ok(worker.current().clone()), |it| it.handle())?;
        let routine = worker.routine_on(&asked, None, None)?;
        let mut draft = Draft {
            args: pack(&routine)?.0,
            routine: routine.for_flat_memory(),
            options: Options::default(),
        };
        draft.options.hints.is_repeatable = self.is_repeatable;
        let pool = site.pool_with(PoolOptions::new(1).least(0))?;
        Ok(detach_one(Handover::new(&pool)?.as_on_a_handle(), draft)?.id())
    }
}

/// Whether the run with this id has ended.
pub fn has_ended(id: &str) -> Result<bool> {
    Ok(client()?.attach(id)?.status()?.state.is_over())
}

/// Waits for a detached call, and writes its results to the places among `pack`'s arguments.
pub fn collect<C>(id: &str, pack: impl FnOnce(&Routine) -> Result<(Args, C)>) -> Result<()> {
    let run = client()?.attach(id)?;
    let mut results = run.results()?;
    let (Some(routine), Some(1)) = (run.routine()?, results.size_hint().1) else {
        let why = format!("the run {id} is no single call; collect it with `ninf collect`");
        return Err(Error::new(ErrorCode::Other, why));
    };
    let (mut args, routine) = (pack(&routine)?.0, routine.for_flat_memory());
    // An input file may be gone by now, and an OUT file keeps the name that it was given.
    let mut method = routine.method().clone();
    for (param, arg) in method.params.iter_mut().zip(&mut args) {
        if param.ty == ninf_model::Type::File {
            (param.mode, *arg) = (ninf_model::Mode::Work, Arg::none());
        }
    }
    let request = caller::request(Signature::of(&method), 0, args, MAX_MESSAGE);
    let (_, mut plan, stores) = request
        .map_err(|error| blame(&routine, error))?
        .into_parts();
    let values = results.next().unwrap_or(Ok(Vec::new()))?;
    let is_size = |at: usize| crate::flow::refuse_size(&method, at).is_err();
    if let Some(at) = (0..method.params.len())
        .find(|&at| is_size(at) && plan.scalars.get(at) != results.scalars().get(at))
    {
        let why = format!(
            "`{}` differs from that of the detached call; pass the same sizes",
            method.params[at].name
        );
        return Err(blame(&routine, crate::Error::argument(why)).into());
    }
    let mut delivery = crate::pool::Delivery::new(routine, &mut plan, stores);
    Ok(delivery
        .deliver(Ok(Outcome::Returned(values)), Stats::default())
        .map(drop)?)
}

fn client() -> Result<crate::Client> {
    state::with(|state| Ok(state.directory.client().clone()))
}
