//! One job after another, each with a communicator that tasks can keep.

use core::cell::{Ref, RefCell, RefMut};
use core::pin::pin;

use convoke_core::internals::Caller;
use convoke_core::transport::{
    Application, Applying, Config, Engine, FixedScratch, FixedStorage, Guard, Locator, Scratch,
    Storage,
};
use convoke_core::{Comm, Error, Result, job};

use crate::driver::Shared;

/// Tasks have so many times a hundredth of a second to notice that their job is over.
const PATIENCE: u32 = 1000;

/// A board's link and memory, which serve one job after another. Keep it in a static.
///
/// Its [`run`](Self::run) serves the engine. So while tasks use a job's communicator, the program must not return.
pub struct Node<L, S = &'static mut FixedStorage<8, 5>, B = FixedScratch<256>> {
    shared: Shared<L, S, B>,
    /// They are here between jobs. It is borrowed throughout each call.
    parts: RefCell<Option<(L, S)>>,
    world: RefCell<Option<Comm<'static>>>,
}

/// A job's communicator, which can be cloned and handed to spawned tasks.
///
/// Once the job has ended, its operations fail. The next job starts only when all clones have been dropped.
pub struct World(Ref<'static, Comm<'static>>);

impl World {
    /// The communicator of all ranks. What is made of it borrows this handle.
    pub fn comm(&self) -> &Comm<'_> {
        &self.0
    }
}

impl Clone for World {
    fn clone(&self) -> Self {
        Self(Ref::clone(&self.0))
    }
}

/// However a job ends, whatever still waits in it fails.
struct Ending<'a, G: Guard>(&'a G);

impl<G: Guard> Drop for Ending<'_, G> {
    fn drop(&mut self) {
        self.0.with_engine(|engine| engine.machine().shut_down());
        self.0.service();
    }
}

#[allow(
    clippy::await_holding_refcell_ref,
    reason = "the borrow is what refuses a second job meanwhile"
)]
impl<L: Caller, S: Storage, B: Scratch> Node<L, S, B> {
    /// `link` is a `Pool` or a `Reliable` one. The rest is as for any [`Engine`].
    pub fn new(link: L, storage: S, scratch: B) -> Self {
        Self {
            shared: Shared::new(scratch),
            parts: RefCell::new(Some((link, storage))),
            world: RefCell::new(None),
        }
    }

    /// Takes the link and the storage back from the last job.
    async fn idle(&self) -> Result<RefMut<'_, Option<(L, S)>>> {
        let mut parts =
            self.parts.try_borrow_mut().or(Err(Error::Usage("a node runs one job at a time")))?;
        for _ in 0..PATIENCE {
            if let Ok(mut world) = self.world.try_borrow_mut() {
                *world = None;
                if let Some(engine) = self.shared.engine.take() {
                    *parts = Some(engine.into_parts());
                }
                return Ok(parts);
            }
            embassy_time::Timer::after_millis(10).await;
        }
        Err(Error::Usage(
            "a task still has the last job's `World`: drop it when an operation fails",
        ))
    }

    /// Applies to the `coordinator`, which may start later, and waits until the job is complete.
    pub async fn apply(
        &self,
        coordinator: impl Locator<L> + Unpin,
        application: &Application,
    ) -> Result<Config> {
        let mut parts = self.idle().await?;
        Applying::new(&mut parts.as_mut().ok_or(SPENT)?.0, coordinator, application).await
    }

    /// For a job of boards alone, in place of [`apply`](Self::apply): where each rank listens.
    pub async fn set_addresses(&self, addresses: &[L::Address]) -> Result<()> {
        let mut parts = self.idle().await?;
        let room = parts.as_mut().ok_or(SPENT)?.0.addresses().get_mut(..addresses.len());
        room.map(|room| room.copy_from_slice(addresses))
            .ok_or(Error::Exhausted(convoke_core::Limit::Ranks))
    }

    /// Runs `program` as the rank that `config` describes, as [`job::run`] does. Each job needs a new seed.
    pub fn run<T, E: From<Error>>(
        &'static self,
        config: Config,
        program: impl AsyncFnOnce(World) -> Result<T, E>,
    ) -> impl Future<Output = Result<T, E>> {
        self.run_after(config, job::start, program)
    }

    /// The same for a job that can be rejoined, as [`job::run_or_rejoin`] does.
    pub fn run_or_rejoin<T, E: From<Error>>(
        &'static self,
        config: Config,
        program: impl AsyncFnOnce(World) -> Result<T, E>,
    ) -> impl Future<Output = Result<T, E>> {
        self.run_after(config, job::start_or_rejoin, program)
    }

    async fn run_after<T, E: From<Error>, F: Future<Output = Result<Comm<'static>>>>(
        &'static self,
        config: Config,
        start: impl FnOnce(&'static Shared<L, S, B>) -> F,
        program: impl AsyncFnOnce(World) -> Result<T, E>,
    ) -> Result<T, E> {
        let (shared, mut parts) = (&self.shared, self.idle().await?);
        self.begin(config, &mut parts)?;
        let _ending = Ending(shared);
        let job = pin!(async {
            let world = start(shared).await?;
            self.world.replace(Some(world));
            let world = Ref::filter_map(self.world.borrow(), Option::as_ref).or(Err(SPENT))?;
            job::end(shared, program(World(world)).await).await
        });
        shared.serve(job).await
    }

    fn begin(&self, config: Config, parts: &mut Option<(L, S)>) -> Result<()> {
        let (link, storage) = parts.as_mut().ok_or(SPENT)?;
        // An engine that refuses them would not give them back.
        Engine::<L, S>::check(&config, storage)?;
        link.take_place(&config);
        let (link, storage) = parts.take().ok_or(SPENT)?;
        self.shared.engine.replace(Some(Engine::new(config, link, storage)?));
        Ok(())
    }
}

/// It does not arise.
const SPENT: Error = Error::Usage("this node has lost its link");
