//! One call on each of several objects.

use std::cell::RefCell;

use ninf_runtime::{ErrorKind, Group, Result, ninf_remote};
use support::*;

struct Part(f64);

#[ninf_remote]
impl Part {
    fn new(value: f64) -> Self {
        Self(value)
    }

    fn add(&mut self, x: &[f64], out: &mut [f64]) -> f64 {
        self.0 += x[x.len() - 1];
        out.fill(self.0);
        self.0
    }

    fn count(&self, mut go_on: impl FnMut(f64) -> bool) -> u32 {
        (0..).find(|_| !go_on(self.0)).unwrap()
    }

    fn divide(&mut self, by: f64) -> std::result::Result<f64, String> {
        self.0 = Some(self.0 / by)
            .filter(|it| it.is_finite())
            .ok_or("by zero")?;
        Ok(self.0)
    }
}

#[test]
fn arrays_are_borrowed_and_results_keep_their_order() -> Result<()> {
    let parts = PartHandle::new_each(&site(), [1.0, 2.0, 3.0])?;
    let (x, mut out) = (vec![10.0; 1 << 20], vec![0.0; 3 << 20]);
    let sums = parts.call_each(out.chunks_mut(1 << 20), |part, out| part.add(&x, out))?;
    assert_eq!(sums, [11.0, 12.0, 13.0]);
    assert!(
        out.chunks(1 << 20)
            .zip(sums)
            .all(|(out, sum)| out.iter().all(|&it| it == sum))
    );
    parts.close_all()
}

#[test]
fn callbacks_borrow_and_all_members_run_at_once() -> Result<()> {
    let parts = PartHandle::new_each(&site(), [1.0, 2.0, 3.0])?;
    let seen = RefCell::new(Vec::new());
    // No member can end before each has called back.
    let go_on = |value| {
        let mut seen = seen.borrow_mut();
        if !seen.contains(&value) {
            seen.push(value);
        }
        seen.len() < 3
    };
    assert_eq!(
        parts
            .call_all(|part| part.count(go_on).timeout(PATIENCE))?
            .len(),
        3
    );

    let nested = |_| {
        let inner = parts.call_all(|part| part.count(|_| false));
        fails(inner, ErrorKind::Callback, &["its own handle"]);
        false
    };
    parts[0].count(nested).call().map(drop)
}

#[test]
fn a_failure_names_its_member_and_the_others_run() {
    let parts = PartHandle::new_each(&site(), [2.0, 4.0, 6.0]).unwrap();
    let divide = |by: &[f64]| parts.call_each(by, |part, &by| part.divide(by));
    let error = divide(&[2.0, 0.0, 2.0]).unwrap_err();
    says(&error, &["member 1 of the group", "Part.divide"]);
    assert_eq!(error.routine().unwrap(), "by zero");
    fails(
        divide(&[5.0; 2]),
        ErrorKind::Argument,
        &["3 members", "got 2"],
    );
    fails(divide(&[5.0; 4]), ErrorKind::Argument, &["got more"]);
    assert_eq!(divide(&[1.0; 3]).unwrap(), [1.0, 4.0, 3.0]);
}

#[test]
fn a_callback_cannot_wait_for_another_member() -> Result<()> {
    let parts = PartHandle::new_each(&site(), [0.0, 1.0])?;
    let ask_other = |own: f64| {
        let asked = parts[1 - own as usize].count(|_| false).call();
        fails(asked, ErrorKind::Callback, &["group"]);
        false
    };
    assert_eq!(parts.call_all(|it| it.count(ask_other))?, [0, 0]);
    Ok(())
}
