//! The stages of an object's life, and which methods may run in each.

use ninf_model::Role;

use super::{Fault, Served};
use crate::marshal::split_raised;
use crate::{Error, ErrorKind, Routine};

/// The names of the methods that give an object's state, and that take it back.
pub(crate) const SAVE: &str = "_save";
pub(crate) const RESTORE: &str = "_restore";
/// A worker that has this variable is to take over a saved object.
pub(crate) const RESTORE_VARIABLE: &str = "NINF_RESTORES";

pub(super) enum Life {
    Alive,
    /// The object must not pass for the saved one, for this reason.
    Unrestored(String),
    /// The finaliser has been called by hand, and may have freed the state.
    Finalized,
}

impl Life {
    pub fn new(awaits_restore: bool) -> Self {
        match awaits_restore {
            true => Self::Unrestored("its checkpoint did not arrive".to_owned()),
            false => Self::Alive,
        }
    }

    pub fn is_finalized(&self) -> bool {
        matches!(self, Self::Finalized)
    }

    /// Calls `run`, which runs the object's method `routine`, unless the stage forbids that.
    #[inline]
    pub fn run(&mut self, routine: &Routine, run: impl FnOnce() -> Served) -> Served {
        let method = routine.method();
        let is_restore = method.name == RESTORE;
        match (&*self, method.role) {
            (Self::Alive, _) | (Self::Finalized, Role::Initialize) => {}
            (Self::Finalized, Role::Finalize) => return Ok(()),
            (Self::Finalized, _) => {
                let why =
                    "the object has been finalised; call `_initialize` first, or make a new one";
                return Err(Error::argument(why).into());
            }
            (Self::Unrestored(_), _) if is_restore => {}
            (Self::Unrestored(why), _) => {
                let why = format!("the object could not be restored: {why}");
                return Err(Error::new(ErrorKind::DataLost, why).into());
            }
        }
        let served = run();
        *self = match (&served, method.role) {
            (_, Role::Finalize) => Self::Finalized,
            (Err(Fault::Failed(error)), _) if is_restore => Self::Unrestored(error.to_string()),
            (Err(Fault::Raised(bytes)), _) if is_restore => {
                Self::Unrestored(split_raised(bytes).0.into())
            }
            _ => Self::Alive,
        };
        served
    }
}
