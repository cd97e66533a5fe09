//! Calls of Python functions and objects, whose values are pickles with their arrays beside them.
//!
//! A call's parameters are the function, the pickle of the arguments, and then *slots*, each for a
//! large buffer or a data handle. Its results are a pickle and its buffers, or else one value that
//! stays on the worker. Last comes a callback, if the call has any.

pub mod client;
pub mod journal;
pub mod worker;

use std::sync::LazyLock;

use ninf_runtime::Routine;
use ninf_runtime::model::{
    Entry, EntryKind, Interface, Isolation, Method, Mode, Number, Param, Role, Shape, Type,
};

/// A call takes the routine with the fewest slots that will do, since each costs a little time.
const SLOTS: [usize; 4] = [0, 8, 64, 1000];
/// The most buffers beside a result's pickle.
const RESULT_BUFFERS: usize = 8;
/// The position of the first slot.
const FIRST_SLOT: usize = 2;
/// The start of an exception's pickle, and of a stored value that is a pickle.
pub const MARK: &[u8] = b"\0ninf pickle\0";

/// What a call is made on. Python gives it as its position here.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Function,
    Method,
    Constructor,
}

const TARGETS: [Target; 3] = [Target::Function, Target::Method, Target::Constructor];

/// All that decides a call's parameters.
#[derive(Clone, Copy, PartialEq)]
struct Form {
    target: Target,
    slots: usize,
    has_callback: bool,
    is_kept: bool,
}

fn bytes(name: &str, mode: Mode) -> Param {
    Param::new(
        name,
        mode,
        Type::Number(Number::U8),
        Shape::Dynamic(Some(1)),
    )
}

fn entry(is_class: bool, methods: Vec<Method>) -> Entry {
    let mut entry = match is_class {
        true => Entry::new("python", "object", EntryKind::Class, methods),
        false => Entry::new("python", "function", EntryKind::Function, methods),
    };
    entry.isolation = Some(Isolation::Declined);
    entry
}

impl Form {
    fn all() -> impl Iterator<Item = Self> {
        let flags = [(false, false), (false, true), (true, false), (true, true)];
        let with = move |target, slots| {
            flags.map(|(has_callback, is_kept)| Self {
                target,
                slots,
                has_callback,
                is_kept,
            })
        };
        let all = TARGETS
            .into_iter()
            .flat_map(move |it| SLOTS.into_iter().flat_map(move |slots| with(it, slots)));
        all.filter(|it| it.target != Target::Constructor || !(it.has_callback || it.is_kept))
    }

    fn routine(self) -> Routine {
        let any = |name, mode| Param::new(name, mode, Type::Any, Shape::Dynamic(None));
        let optional = |mut param: Param| {
            param.is_optional = true;
            param
        };
        let mut params = vec![any("function", Mode::In), bytes("arguments", Mode::In)];
        params.resize(FIRST_SLOT + self.slots, optional(any("slot", Mode::In)));
        if self.is_kept {
            params.push(any("result", Mode::Out));
        } else {
            params.push(bytes("result", Mode::Out));
            params.resize(
                params.len() + RESULT_BUFFERS,
                optional(bytes("buffer", Mode::Out)),
            );
        }
        if self.has_callback {
            let callback = Type::Callback(vec![
                bytes("question", Mode::In),
                bytes("answer", Mode::Out),
            ]);
            params.push(Param::new("callback", Mode::In, callback, Shape::Scalar));
        }
        let mut method = Method::new(Method::DEFAULT, params);
        if self.target == Target::Constructor {
            (method.name, method.role) = ("new".to_owned(), Role::Constructor);
        }
        Routine::new(&entry(self.target != Target::Function, Vec::new()), &method)
    }
}

static FORMS: LazyLock<Vec<Form>> = LazyLock::new(|| Form::all().collect());
/// One routine for each of the [`FORMS`], and then the methods of the [`interface`].
static ROUTINES: LazyLock<Vec<Routine>> = LazyLock::new(|| {
    let class = interface().entries.remove(0);
    let listed = class.methods.iter().map(|it| Routine::new(&class, it));
    FORMS.iter().map(|it| it.routine()).chain(listed).collect()
});

/// What a worker says that it serves. The forms are left out, since they are many and long.
fn interface() -> Interface {
    let save = Method::new("_save", vec![bytes("state", Mode::Out)]);
    let restore = Method::new("_restore", vec![bytes("state", Mode::In)]);
    Interface::new(vec![entry(true, vec![save, restore])])
}
