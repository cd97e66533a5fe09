//! The versioned JSON text in which executables carry and send their interface.

use serde::{Deserialize, Serialize};

use crate::{Entry, Interface, MAX_PARAMS, MAX_RANK, Param, Shape, Type};

/// The version that [`Interface::to_description`] writes.
pub const DESCRIPTION_VERSION: u32 = 1;

/// Why a description cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the interface description is unusable: {0}")]
pub struct DescriptionError(String);

#[derive(Serialize, Deserialize)]
struct Description<T> {
    version: u32,
    entries: T,
}

impl Interface {
    /// The description, on one line.
    pub fn to_description(&self) -> String {
        let description = Description {
            version: DESCRIPTION_VERSION,
            entries: &self.entries,
        };
        serde_json::to_string(&description)
            .expect("the model holds only strings, lists and numbers")
    }

    /// Reads a description and checks it against the model's limits.
    pub fn from_description(text: &str) -> Result<Self, DescriptionError> {
        let malformed = |error: serde_json::Error| DescriptionError(error.to_string());
        let head: Description<serde::de::IgnoredAny> =
            serde_json::from_str(text).map_err(malformed)?;
        if head.version != DESCRIPTION_VERSION {
            return Err(DescriptionError(format!(
                "it has version {} and this program reads version {DESCRIPTION_VERSION}; \
                 build both sides with the same release of Ninf",
                head.version
            )));
        }
        let Description::<Vec<Entry>> { entries, .. } =
            serde_json::from_str(text).map_err(malformed)?;
        for entry in &entries {
            for method in &entry.methods {
                check(&method.params, None)
                    .map_err(|why| DescriptionError(format!("{}: {why}", entry.path())))?;
            }
        }
        Ok(Self { entries })
    }
}

/// Checks a method's parameters or, given the `outer` method's, a callback's.
fn check(params: &[Param], outer: Option<&[Param]>) -> Result<(), String> {
    if params.len() > MAX_PARAMS {
        return Err(format!("more than {MAX_PARAMS} parameters"));
    }
    let scope = outer.unwrap_or(params);
    for param in params {
        let mut sound = true;
        match &param.shape {
            Shape::Array(dims) => {
                sound = (1..=MAX_RANK).contains(&dims.len());
                for expr in dims.iter().flat_map(|dim| dim.exprs()) {
                    expr.for_each_param(&mut |at| {
                        sound &= scope.get(at).is_some_and(Param::can_size)
                    });
                }
                let mut lengths = dims.iter().filter_map(|dim| dim.length);
                sound &= lengths.all(|at| {
                    outer.is_none() && params.get(at).is_some_and(Param::can_give_length)
                });
            }
            Shape::Dynamic(rank) => sound = rank.unwrap_or(0) <= MAX_RANK,
            Shape::Scalar => {}
        }
        match &param.ty {
            _ if !sound => return Err(format!("`{}` has an impossible shape", param.name)),
            Type::Callback(_) if outer.is_some() => return Err("callbacks are nested".to_owned()),
            Type::Callback(inner) => check(inner, Some(params))?,
            _ => {}
        }
    }
    Ok(())
}
