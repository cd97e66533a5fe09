//! The object that most tests call, and the values that they pass.

use std::fs::File;

use ninf_runtime::Session;
use support::*;

use crate::stubs::lab::LabHandle;

pub const NULL: Option<&str> = None;

pub fn lab() -> LabHandle {
    LabHandle::new(&site()).unwrap()
}

/// Strings as stubs return them, none of them NULL.
pub fn texts<const N: usize>(texts: [&str; N]) -> Vec<Option<String>> {
    texts.map(|text| Some(text.to_owned())).into()
}

/// 32 MiB of distinct numbers: far more than any socket buffers.
pub fn big() -> Vec<i64> {
    (0..4 << 20).collect()
}

/// What `lab.weigh` computes.
pub fn weight(x: &[i64]) -> i64 {
    x.iter().zip((1..=7).cycle()).map(|(x, w)| x * w).sum()
}

/// A call that keeps its worker busy until it is released.
pub struct Held {
    pub session: Session<'static, ()>,
    pub latch: File,
}

impl Held {
    pub fn on(lab: &LabHandle) -> Self {
        let gate = Gate::new();
        let session = lab.hold(gate.path(), NULL).submit().unwrap();
        let latch = gate.reached();
        Self { session, latch }
    }

    pub fn release(self) {
        drop(self.latch);
        self.session.wait().unwrap();
    }
}
