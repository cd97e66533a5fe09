//! What workers print, kept until their job is over, which is when Ninf-G's programs expect it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::os::streams::write;
use crate::{Output, Site, lock, os};

/// Beyond this many bytes, a job's output is passed on as it comes.
const MAX_HELD: usize = 16 << 20;

/// One job's output. The default holds nothing.
#[derive(Clone, Default)]
pub(in crate::grpc) struct HeldOutput(Arc<Mutex<Option<Held>>>);

#[derive(Default)]
struct Held {
    /// The texts are sorted by stream, and then by the worker's number.
    texts: BTreeMap<(bool, usize, String), Vec<u8>>,
    size: usize,
    destructed: usize,
}

impl HeldOutput {
    pub(super) fn holding() -> Self {
        Self(Arc::new(Mutex::new(Some(Held::default()))))
    }

    /// The site, with its workers' output sent here and never labelled.
    pub(super) fn attach(&self, site: &Site) -> Site {
        let this = self.clone();
        site.with_output(move |output| this.take(output))
    }

    fn take(&self, output: Output<'_>) {
        let mut slot = lock(&self.0);
        let Some(held) = &mut *slot else {
            return write(output.is_stderr, output.bytes);
        };
        let key = (output.is_stderr, output.worker.len(), output.worker.into());
        held.texts.entry(key).or_default().extend(output.bytes);
        held.size += output.bytes.len();
        drop(slot.take_if(|held| held.size > MAX_HELD));
    }

    /// Notes that one of the job's `count` handles is gone, and prints after the last.
    pub fn release_one(&self, count: usize) {
        let mut slot = lock(&self.0);
        slot.iter_mut().for_each(|held| held.destructed += 1);
        if let Some(held) = slot.take_if(|held| held.destructed >= count)
            && held.size > 0
        {
            // What the program has printed so far comes before what `held` prints as it is dropped.
            os::flush_c_output();
        }
    }
}

/// Dropping prints the output, so none is lost however the job ends.
impl Drop for Held {
    fn drop(&mut self) {
        for ((is_stderr, ..), text) in &self.texts {
            write(*is_stderr, text);
        }
    }
}
