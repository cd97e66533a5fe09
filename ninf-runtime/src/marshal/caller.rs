//! The caller's half: arguments into a request here, and the reply into [`results`].

mod places;
mod results;
mod sections;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ninf_model::{Layout, Mode, Order, Param, Type};

pub(crate) use self::places::{Outline, Places};
pub(crate) use self::results::Results;
use super::writer::{Writer, mismatch, select};
use super::{Signature, check_count, check_size, leading_scalar};
use crate::data::{Arg, Data, LoanToken, Repr, Store, Value, View};
use crate::os::files::{Replacement, file_error};
use crate::wire::Outgoing;
use crate::{Error, Result};

/// A call's message and its plan, with the loan of the arrays that they point to.
pub(crate) struct Request<'i, 'o> {
    pub message: Outgoing,
    pub plan: Plan,
    pub loan: LoanToken<'i, 'o>,
    write_backs: Vec<(usize, Store<'o>)>,
}

/// What the caller expects back, and where it goes.
#[derive(Default)]
pub(crate) struct Plan {
    /// The integer scalars, which also size the callbacks' arrays.
    pub scalars: Vec<Option<i64>>,
    slots: Vec<Slot>,
    /// Where the request has the content of files that the call will replace.
    pub rewritten: Vec<Span>,
    /// If it is set, new files wait here for their owner to put them in place.
    pub drafts: Option<Drafts>,
}

pub(crate) type Drafts = Arc<Mutex<Vec<Replacement>>>;

/// One parameter's part of a message.
#[derive(Clone)]
pub(crate) struct Span {
    pub head: Range<usize>,
    pub sources: Range<usize>,
}

struct Slot {
    position: usize,
    layout: Option<Layout>,
    place: Place,
    /// The argument is a `Vec` or an owned array, which can be replaced if the routine changes its shape.
    can_replace: bool,
    /// The argument was the routine's memory, so its new value has no shape either.
    is_flat: bool,
    /// The whole of an INOUT array that comes back as a new value, if only a section of it travels.
    rest: Option<Arc<[u8]>>,
}

enum Place {
    /// The result comes back as a new value.
    Returned,
    Memory(View),
    Files(Vec<Option<PathBuf>>),
    /// The result stays on the worker, and the value is its receipt.
    Kept,
}

/// What delivering a call's results borrows from its caller.
#[derive(Default)]
pub(crate) struct Stores<'o> {
    /// Each is for the parameter at a position.
    write_backs: Vec<(usize, Store<'o>)>,
    loan: LoanToken<'static, 'o>,
}

impl Stores<'_> {
    pub fn is_empty(&self) -> bool {
        self.write_backs.is_empty()
    }
}

impl<'o> Request<'_, 'o> {
    pub fn writes_back(&self) -> bool {
        !self.write_backs.is_empty()
    }

    /// Copies all that the message borrows. This may read files, so no lock may be held.
    pub fn make_owned(&mut self) -> Result<()> {
        self.message.make_owned(&self.loan)
    }

    /// Ends the loan of the inputs.
    #[inline]
    pub fn into_parts(self) -> (Outgoing, Plan, Stores<'o>) {
        let (write_backs, loan) = (self.write_backs, self.loan.into_outputs());
        (self.message, self.plan, Stores { write_backs, loan })
    }
}

/// Checks the arguments against the signature. Nothing is sent if this fails.
pub(crate) fn request<'i, 'o>(
    signature: Signature<'_>,
    tag: u64,
    mut args: Vec<Arg<'i, 'o>>,
    max_size: u64,
) -> Result<Request<'i, 'o>> {
    let params = signature.params;
    if args.len() != params.len() {
        let (expected, actual) = (params.len(), args.len());
        return Err(Error::argument(format!(
            "expected {expected} arguments, one for each declared parameter, but got {actual}"
        )));
    }
    let loan = LoanToken::issue(&mut args);
    let mut writer = Writer::new(params.len(), &loan);
    let (mut plan, mut write_backs) = (Plan::default(), Vec::new());
    // Small blocks are cheaper to free in bulk, as a pool does.
    let returned = params.iter().filter(|param| param.mode.is_returned());
    plan.slots.reserve_exact(returned.count());
    plan.scalars.reserve_exact(params.len());
    let mut sent_files = Vec::new();
    for (position, (param, arg)) in params.iter().zip(&args).enumerate() {
        let number = leading_scalar(param).filter(|_| !signature.is_read(position));
        let scalar = number.map(|number| writer.scalar(number, &arg.data));
        let scalar = scalar
            .transpose()
            .map_err(|error| signature.blame(param, error))?;
        plan.scalars
            .push(scalar.and_then(|scalar| scalar.integer()?.try_into().ok()));
    }
    for (
        position,
        (
            param,
            Arg {
                mut data, store, ..
            },
        ),
    ) in params.iter().zip(args).enumerate()
    {
        let step = || {
            // In a callback's own signature, `position` says nothing about the method's parameters.
            if matches!(param.ty, Type::Callback(_))
                && let Some(callback) =
                    Signature::of_callback(signature.method, position, &plan.scalars)
            {
                let check = |inner| {
                    callback
                        .layout(inner, &[])
                        .map(drop)
                        .map_err(|e| callback.blame(inner, e))
                };
                signature.check_order(param, None)?;
                return callback.params.iter().try_for_each(check).map(|()| None);
            }
            let layout = signature.layout(param, &plan.scalars)?;
            let borrowed = matches!(data, Data::View(_, None));
            // An OUT parameter makes use of no argument but a place to write to.
            let rank = data.rank().filter(|_| borrowed || param.mode.is_sent());
            let is_flat =
                param.order != Order::RowMajor && !borrowed && rank.is_some_and(|it| it < 2);
            // A data handle is checked where its shape is known.
            let is_handle = matches!(data, Data::Handle(_));
            if !is_handle && (rank.is_some() || param.mode == Mode::Out) {
                signature.check_order(param, rank)?;
            }
            let is_partial =
                param.mode == Mode::InOut && layout.as_ref().is_some_and(|it| it.section.is_some());
            let rest =
                (is_partial && !borrowed).then(|| sections::whole(&mut data, param.order, &loan));
            let rest = rest.transpose()?.flatten();
            if param.mode.is_sent()
                && leading_scalar(param).is_none()
                && !signature.is_read(position)
            {
                let (head, sources) = (writer.0.head.len(), writer.0.sources.len());
                writer.value(param, layout.as_ref(), &mut data)?;
                if let Data::Value(Value(Repr::Files(paths))) = &data {
                    let span = Span {
                        head: head..writer.0.head.len(),
                        sources: sources..writer.0.sources.len(),
                    };
                    sent_files.push((span, paths.clone()));
                }
            }
            if !param.mode.is_returned() {
                return Ok(None);
            }
            let place = match signature.is_kept(position) {
                true => Place::Kept,
                false => place(param, layout.as_ref(), data, borrowed)?,
            };
            if (param.mode, &param.ty) == (Mode::Out, &Type::File) && matches!(place, Place::Kept) {
                writer.file_names(&[Some("kept".into())])?;
            }
            if let (Mode::Out, Place::Files(paths)) = (param.mode, &place) {
                writer.file_names(paths)?;
            }
            Ok(Some(Slot {
                position,
                layout,
                place,
                can_replace: store.is_some(),
                is_flat,
                rest,
            }))
        };
        let slot = { step }().map_err(|error| signature.blame(param, error))?;
        write_backs.extend(
            store
                .filter(|_| slot.is_some())
                .map(|store| (position, store)),
        );
        plan.slots.extend(slot);
    }
    plan.note_rewritten(sent_files);
    let message = writer.finish(tag)?;
    check_size(message.size(), max_size)?;
    let declared =
        plan.slots
            .iter()
            .filter_map(|slot| match (&params[slot.position].ty, &slot.layout) {
                (Type::Number(number), Some(layout)) if !matches!(slot.place, Place::Kept) => {
                    Some((layout.elements() * number.size()) as u64)
                }
                _ => None,
            });
    check_size(declared.fold(0, u64::saturating_add), max_size)?;
    Ok(Request {
        message,
        plan,
        loan,
        write_backs,
    })
}

fn place(param: &Param, layout: Option<&Layout>, data: Data, borrowed: bool) -> Result<Place> {
    match (&param.ty, data) {
        (Type::Number(number), Data::View(view, _)) if borrowed => {
            if !view.is_writable() {
                return Err(Error::argument(
                    "the routine writes to it, so pass `Arg::inout(&mut ...)`",
                ));
            }
            match layout {
                Some(layout) => select(&view, *number, layout).map(drop)?,
                None if view.number() == *number => {}
                None => return Err(mismatch(&param.ty, &Data::View(view, None))),
            }
            Ok(Place::Memory(view))
        }
        (Type::File, Data::Value(Value(Repr::Files(mut paths)))) => {
            check_count(param, layout, paths.len())?;
            // The working directory may have changed by the time that the reply comes.
            for path in paths
                .iter_mut()
                .flatten()
                .filter(|path| !path.as_os_str().is_empty())
            {
                *path = std::path::absolute(&path)
                    .map_err(|error| file_error("write", path, &error))?;
            }
            Ok(Place::Files(paths))
        }
        (Type::String, Data::Value(Value(Repr::Strings(texts)))) if layout.is_some() => {
            check_count(param, layout, texts.len()).map(|()| Place::Returned)
        }
        (Type::File, data) | (Type::String | Type::Serde, data @ Data::View(..)) => {
            Err(mismatch(&param.ty, &data))
        }
        _ => Ok(Place::Returned),
    }
}
