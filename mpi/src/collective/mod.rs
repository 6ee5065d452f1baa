//! Collectives. A function checks its arguments and describes one of the core's, which then runs here or as a request.
//!
//! | file | job |
//! |---|---|
//! | `moving`, `reducing`, `neighbours` | the functions |
//! | `fast_path` | the commonest cases of some, with less to do |
//! | `side` | their buffers, and packing those that are strided |
//! | `typing` | what peers are told of their datatypes |
//! | `inter_reduction` | reductions between two groups |
//! | `outline` | what the checker is told of one |

pub(crate) mod fast_path;
mod inter_reduction;
pub(crate) mod moving;
pub(crate) mod neighbours;
mod outline;
pub(crate) mod reducing;
mod side;
mod typing;

use std::sync::Arc;

use convoke::Rank;
use convoke_core::internals::untyped::{Combiner, Pattern, Untyped};

use self::inter_reduction::InterReduction;
use self::side::{Side, Staged};
use crate::abi::Handle;
use crate::argument::Out;
use crate::comm::{Comm, Core, Cores};
use crate::constructor::duplicate;
use crate::error::Result;
use crate::handle::Held;
use crate::op::Reducer;
use crate::request::{self, Plan, Task, Work, complete, on_programs_thread};

#[derive(Clone)]
enum Kind {
    Barrier,
    Broadcast(Rank),
    Scatter(Rank),
    Gather(Rank),
    Allgather,
    Alltoall,
    Scatterv(Rank),
    Gatherv(Rank),
    Allgatherv,
    Alltoallv,
    /// With the core's terms and steps.
    Sparse(u32, Vec<Option<Rank>>),
    Reduce(Rank),
    Allreduce,
    ReduceScatter,
    /// With each rank's elements.
    ReduceScatterv(Vec<usize>),
    Scan,
    Exscan,
    InterReduction(Box<InterReduction>),
}

/// What becomes of an output.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Written,
    Updated,
    /// The core takes it as its output, and changes nothing.
    Read,
}

#[derive(Clone)]
pub(crate) struct Collective {
    comm: Held<Comm>,
    /// A persistent one has its own.
    cores: Option<Arc<Cores>>,
    kind: Kind,
    /// None if it is in place.
    input: Option<Side>,
    output: Side,
    access: Access,
    /// The bytes of each block, if they are equal.
    block: Option<usize>,
    reducer: Option<Reducer>,
}

impl Collective {
    #[inline(always)]
    fn new(comm: Held<Comm>, kind: Kind, input: Option<Side>, output: Side) -> Self {
        let access = if input.is_some() { Access::Written } else { Access::Updated };
        Self { comm, cores: None, kind, input, output, access, block: None, reducer: None }
    }

    #[inline(always)]
    fn cores(&self) -> Result<&Cores> {
        self.cores.as_deref().map_or_else(|| self.comm.cores(), Ok)
    }

    /// Ranks may start persistent collectives in any order, so each runs on a duplicate.
    pub(crate) fn persistent(self) -> Result<Self> {
        let cores = complete(duplicate(&self.comm.cores()?.all, &self.comm))?;
        Ok(Self { cores: Some(cores.into()), ..self })
    }

    #[inline(always)]
    fn stage(&self, width: usize) -> (Option<Staged>, Staged) {
        let mut output = Staged::new(&self.output, width, self.access != Access::Written);
        let input = self.input.as_ref().map(|side| match Staged::new(side, width, true) {
            input if !input.overlaps(&output) => input,
            input if input.lent_len() <= output.lent_len() => Staged::copied(side, width, true),
            input => {
                output = Staged::copied(&self.output, width, false);
                input
            }
        });
        (input, output)
    }

    /// `all` is the communicator of that name among its `cores`, or a request's handle of it.
    async fn perform(&self, all: &Core, cores: &Cores) -> convoke::Result<()> {
        let typing = self.typing(all.rank());
        let width = self.reducer.as_ref().map_or(typing.0.size(), |reducer| reducer.width);
        let (mut input, mut staged) = self.stage(width);
        let ((input, sent), (output, received)) =
            (input.as_mut().map(Staged::open).unzip(), staged.open());
        let (input, sent) = (input.map(|bytes| &*bytes), sent.unwrap_or_default());
        let combine = &|from: &[u8], into: &mut [u8], is_left| {
            self.reducer.iter().for_each(|it| it.combine(from, into, is_left))
        };
        let (code, is_exact) =
            self.reducer.as_ref().map_or((0, true), |reducer| (reducer.code, reducer.is_exact));
        let combiner = Combiner { code, is_exact, width, combine };
        let pattern = match self.kind {
            Kind::Barrier => return all.barrier().await,
            Kind::InterReduction(ref inter_reduction) => Err(inter_reduction),
            Kind::Broadcast(root) => Ok(Pattern::Broadcast(root)),
            Kind::Scatter(root) => Ok(Pattern::Scatter(root)),
            Kind::Gather(root) => Ok(Pattern::Gather(root)),
            Kind::Allgather => Ok(Pattern::Allgather),
            Kind::Alltoall => Ok(Pattern::Alltoall),
            Kind::Scatterv(root) => Ok(Pattern::Scatterv(root, sent)),
            Kind::Gatherv(root) => Ok(Pattern::Gatherv(root, received)),
            Kind::Allgatherv => Ok(Pattern::Allgatherv(received)),
            Kind::Alltoallv => Ok(Pattern::Alltoallv(sent, received)),
            Kind::Sparse(terms, ref steps) => {
                Ok(Pattern::Sparse { terms, steps, input: sent, output: received })
            }
            Kind::Reduce(root) => Ok(Pattern::Reduce(root, combiner)),
            Kind::Allreduce => Ok(Pattern::Allreduce(combiner)),
            Kind::ReduceScatter => Ok(Pattern::ReduceScatter(combiner)),
            Kind::ReduceScatterv(ref counts) => Ok(Pattern::ReduceScatterv(counts, combiner)),
            Kind::Scan => Ok(Pattern::Scan(combiner)),
            Kind::Exscan => Ok(Pattern::Exscan(combiner)),
        };
        match pattern {
            Ok(pattern) => Untyped::new(all, pattern, typing, input, output).await?,
            Err(inter_reduction) => {
                Box::pin(inter_reduction.perform(
                    (all, cores),
                    (typing.0, combiner),
                    input.unwrap_or_default(),
                    output,
                ))
                .await?
            }
        }
        if self.access != Access::Read {
            staged.unpack(&self.output, width);
        }
        Ok(())
    }
}

impl Plan for Collective {
    fn comm(&self) -> &Held<Comm> {
        &self.comm
    }

    #[inline(never)]
    fn run(self) -> Result<()> {
        let cores = self.cores()?;
        complete(self.perform(&cores.all, cores))
    }

    fn work(self) -> Result<Work> {
        let (comm, own, (task, ending)) = (self.comm.clone(), self.cores.clone(), Task::new());
        let running =
            own.as_deref().map_or_else(|| comm.cores(), Ok)?.all.start((), async move |all, ()| {
                let has_callbacks = self.reducer.as_ref().is_some_and(Reducer::is_own);
                let work = async { Ok(self.perform(all, self.cores()?).await?) };
                ending.end(on_programs_thread(has_callbacks, work).await)
            });
        Ok(Work::Task(task.with(running)))
    }

    fn keep(self, request: Out<Handle>) -> Result<()> {
        let own = self.persistent()?;
        request::keep(own.comm.clone(), move || own.clone().work(), request)
    }
}
