//! An agent's connection to the pool that it is a member of, with the store of its data.
//!
//! One thread moves the bytes, and wakes the agent's main thread, which never waits for a routine.

use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use super::driver::Driver;
use super::machine::{Taken, Task, misused};
use super::{CONTACT_VARIABLE, Catalog, DRIVER, connect, events, take_terms};
use crate::data::ExtendedToken;
use crate::marshal::{self, Signature, caller};
use crate::store::{ReceivedOperation, Store, StoredArguments};
use crate::wire::tree::{Forwarding, Report};
use crate::wire::{Kind, Label, Outgoing, Status, WorkerTimes};
use crate::{Arg, Error, Result, Routine, Value, lock, os};

#[derive(Clone)]
pub(crate) struct Uplink {
    driver: &'static Driver,
    /// The client takes one callback at a time, and this is held by the thread that makes it.
    turn: Arc<Mutex<()>>,
    asker: Arc<Mutex<Option<Thread>>>,
}

/// A call whose values are ready for its routine.
pub(crate) struct Received {
    task: Task<Catalog>,
    stored: Option<StoredArguments>,
}

impl Uplink {
    /// Joins the client. This thread is unparked whenever something may have arrived.
    pub fn join() -> Result<Option<(Self, Store)>> {
        let contact = os::take_variable(CONTACT_VARIABLE)
            .ok_or_else(|| Error::argument("an agent must be started by its pool"))?;
        let Some(joined) = connect(take_terms(&contact).0, true) else {
            return Ok(None);
        };
        let (secret, log_level) = (
            joined.rejoin.dialler.secret.clone(),
            joined.rejoin.terms.log_level,
        );
        let driver = DRIVER.get_or_init(|| Driver::new(joined, Box::leak(Box::default())));
        driver.hold().machine.forward();
        events::forward(log_level);
        let this = Self {
            driver,
            turn: Arc::default(),
            asker: Arc::default(),
        };
        let (main, asker) = (thread::current(), this.asker.clone());
        let tell = move || {
            [&main]
                .into_iter()
                .chain(&*lock(&asker))
                .for_each(Thread::unpark)
        };
        let thread = thread::Builder::new().name("ninf-uplink".to_owned());
        (thread.spawn(move || driver.attend(tell)))
            .map_err(|error| Error::system("start a thread", error))?;
        Ok(Some((
            this,
            Store::new(&driver.stored, driver.scratch.clone(), secret),
        )))
    }

    /// Sends the report and then the replies, all in one write, and takes what has arrived.
    pub fn exchange(
        &self,
        report: Option<&Report>,
        replies: impl IntoIterator<Item = (u64, WorkerTimes, Result<Outgoing>)>,
    ) -> Vec<Taken<Catalog>> {
        let report = report.and_then(|it| postcard::to_allocvec(it).ok());
        self.driver.change(|machine| {
            report
                .into_iter()
                .for_each(|it| machine.tell(Kind::Report, 0, it));
            for (seq, times, reply) in replies {
                machine.finish_forwarded(seq, times, reply);
            }
            machine.take_all()
        })
    }

    /// Waits for the call's files, and gives it its stored inputs.
    pub fn receive(&self, mut task: Task<Catalog>, store: &Store) -> Result<Received> {
        task.prepare(&self.driver.workspace)?;
        let (offered, bindings) = &task.call;
        let signature = Signature::of(offered.routine.method());
        let lend = || store.lend(signature, bindings, &mut task.activation, false);
        let stored = (!bindings.is_empty()).then(lend).transpose()?;
        Ok(Received { task, stored })
    }

    /// Stores the outputs that stay here, and makes the reply.
    pub fn reply(
        &self,
        Received { mut task, stored }: Received,
        store: &Store,
    ) -> Result<Outgoing> {
        let (offered, bindings) = &task.call;
        let signature = Signature::of(offered.routine.method());
        stored.map_or(Ok(()), |it| {
            store.keep(signature, bindings, &mut task.activation, it)
        })?;
        task.into_reply(&self.driver.workspace)
    }

    pub fn operate(&self, operation: ReceivedOperation, store: &mut Store) -> Result<Outgoing> {
        marshal::with_bytes(Status::Returned, store.run(operation)?)
    }

    /// Runs the client's callback at `position` of the call `seq`. The arguments must own their values.
    pub fn call_back(
        &self,
        (seq, routine, scalars): (u64, &'static Routine, &[Option<i64>]),
        position: usize,
        args: Vec<Arg<'static, 'static>>,
    ) -> Result<Vec<Value>> {
        let (method, _turn) = (routine.method(), lock(&self.turn));
        let signature = Signature::of_callback(method, position, scalars).ok_or_else(misused)?;
        let max_size = self.driver.change(|machine| machine.terms.max_size);
        let mut request = caller::request(signature, position as u64, args, max_size)?;
        request.make_owned()?;
        let (message, plan, stores) = request.into_parts();
        *lock(&self.asker) = Some(thread::current());
        self.driver.change(|machine| {
            machine.begin_callback(seq, method, scalars)?;
            machine.ask((seq, position), message, plan, ExtendedToken::default())
        })?;
        let mut results = loop {
            let answer = self
                .driver
                .change(|it| it.take_answer().inspect(|_| it.end_callback()));
            match answer {
                Some(answer) => break answer?,
                None => thread::park(),
            }
        };
        if results.has_files() {
            self.driver.workspace.files.flush();
            results.poll_files().transpose()?;
        }
        results.deliver(stores)
    }

    /// Sends the last events, and deletes the temporary files.
    pub fn close(&self) {
        self.driver.send_events();
        self.driver.clean_up();
    }
}

impl Received {
    pub fn routine(&self) -> &'static Routine {
        self.task.call.0.routine
    }

    pub fn label(&self) -> Option<Label> {
        self.task.label
    }

    pub fn take_forwarding(&mut self) -> Forwarding {
        self.task
            .forwarding
            .take()
            .map(|it| *it)
            .unwrap_or_default()
    }

    pub fn scalars(&self) -> &[Option<i64>] {
        &self.task.activation.scalars
    }

    pub fn values(&mut self) -> &mut [Value] {
        &mut self.task.activation.values
    }
}
