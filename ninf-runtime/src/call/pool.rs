//! Workers on one or many sites behind one handle.

use std::sync::Arc;

use crate::pool::Engine;
use crate::{Call, Error, ErrorKind, Handle, Map, PoolOptions, Result, Site, SiteSummary};

/// Workers that take calls through the same stubs as a handle does, each call on whichever suits.
///
/// It dereferences to that handle or, for a pool of objects, to the object's. Clones share the
/// workers, which end when the last is dropped.
///
/// ```standalone_crate
/// #[ninf_runtime::ninf_remote]
/// fn square(x: u64) -> u64 {
///     x * x
/// }
///
/// #[ninf_runtime::main]
/// fn main(client: ninf_runtime::Client) -> ninf_runtime::Result<()> {
///     let pool = client.site("local")?.pool(2)?;
///     let squares = pool.map(1..=100, |x| square::remote(&pool, x).repeatable());
///     assert_eq!(squares.sum::<ninf_runtime::Result<u64>>()?, 338_350);
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Pool<H = Handle> {
    face: H,
    pub(super) handle: Handle,
}

impl Site {
    /// Starts a pool of `size` workers, without waiting for them.
    pub fn pool(&self, size: usize) -> Result<Pool> {
        self.pool_with(PoolOptions::new(size))
    }

    /// Starts a pool on this site and any others that `options` name.
    pub fn pool_with(&self, options: PoolOptions) -> Result<Pool> {
        let handle = Handle::pooled(Engine::new(options), self)?;
        let face = handle.clone();
        Ok(Pool { face, handle })
    }

    /// Starts a pool of objects. `make` must make one object on the site that it is given, as in
    /// `|site| SolverHandle::new(site, &a)`. Every worker then runs that constructor.
    pub fn object_pool<H, E>(
        &self,
        options: PoolOptions,
        make: impl FnOnce(&Site) -> Result<H, E>,
    ) -> Result<Pool<H>, E>
    where
        H: std::ops::Deref<Target = Handle>,
    {
        let face = make(&self.with_owner(Some(Engine::new(options))))?;
        let handle = Handle::clone(&face);
        if handle.pool().is_none() {
            let why = "a pool's object must be made on the site that its closure is given";
            return Err(Error::new(ErrorKind::Argument, why).widen());
        }
        Ok(Pool { face, handle })
    }
}

impl<H> Pool<H> {
    /// Makes one call for each item, and gives the results in the items' order.
    ///
    /// Nothing happens until the result is iterated, and items are taken only a little ahead of
    /// the workers. Callbacks run on threads of the library. Dropping it cancels what is left.
    pub fn map<'i, 'o, I, F, R, E, C>(&self, items: I, call: F) -> Map<'o, I::IntoIter, F, R, E>
    where
        I: IntoIterator,
        F: FnMut(I::Item) -> Call<'i, 'o, R, E, C>,
        C: Send + 'static,
    {
        Map::new(self.handle.clone(), self.engine(), items.into_iter(), call)
    }

    /// As [`map`](Self::map), where making an item's call can fail. The error is then that item's
    /// result, and the other items go on.
    pub fn try_map<'i, 'o, I, F, R, E, C>(&self, items: I, call: F) -> Map<'o, I::IntoIter, F, R, E>
    where
        I: IntoIterator,
        F: FnMut(I::Item) -> Result<Call<'i, 'o, R, E, C>>,
        C: Send + 'static,
    {
        Map::new(self.handle.clone(), self.engine(), items.into_iter(), call)
    }

    /// What each site has done, in the order that they were named.
    pub fn sites(&self) -> Vec<SiteSummary> {
        self.engine().summaries()
    }

    /// How it is getting on, as `ninf status` shows it.
    pub fn status(&self) -> crate::agent::Status {
        self.engine().status()
    }

    /// Waits for the deferred calls, fails the others that have not ended, ends the workers, and
    /// waits until they have gone. It gives a deferred call's error that the program has not had.
    pub fn close(&self) -> Result<()> {
        self.handle.close()
    }

    /// As [`close`](Self::close), for async code.
    pub async fn close_async(&self) -> Result<()> {
        self.handle.close_async().await
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        self.handle.pool().expect("a pool's handle has its engine")
    }
}

impl<H> std::ops::Deref for Pool<H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.face
    }
}
