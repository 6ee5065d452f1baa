//! A dispatcher, workers and a collector.

use convoke_core::flow::Flow;
use convoke_core::internals::{decode_value, with_shape};
use convoke_core::{Comm, Error, Rank, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::caller::for_caller;

/// Applies a function to many items, each on whichever worker has room, and collects the results in order.
///
/// Every rank but the dispatcher and the collector is a worker, or if there is no other the dispatcher. A dead worker's
/// items are done again by the rest.
///
/// ```
/// use convoke::flow::Map;
///
/// convoke::run(async |world| {
///     let input = || (String::from("hello"), 1..=3);
///     let repeat = async |word: &String, times: usize| word.repeat(times);
///     Map::new().run(world, input, repeat, async |text| println!("{text}")).await
/// })?;
/// # Ok::<_, convoke::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use = "a map does nothing until it is run"]
pub struct Map {
    dispatcher: Rank,
    collector: Option<Rank>,
}

impl Map {
    /// With rank 0 as dispatcher and collector.
    pub fn new() -> Self {
        Self::default()
    }

    /// The rank that has the items.
    pub fn dispatcher(self, dispatcher: Rank) -> Self {
        Self { dispatcher, ..self }
    }

    /// The rank that gets the results: the dispatcher, unless set.
    pub fn collector(self, collector: Rank) -> Self {
        Self { collector: Some(collector), ..self }
    }

    /// A collective. Only the dispatcher calls `input`, for the data that all items share and for the items. The shared
    /// data is broadcast once, for which every rank must be alive.
    #[track_caller]
    pub fn run<S, I, O, Items: IntoIterator<Item = I>>(
        self,
        comm: &Comm<'_>,
        input: impl FnOnce() -> (S, Items),
        work: impl AsyncFn(&S, I) -> O,
        collect: impl AsyncFnMut(O),
    ) -> impl Future<Output = Result<()>>
    where
        S: Serialize + DeserializeOwned,
        I: Serialize + DeserializeOwned,
        O: Serialize + DeserializeOwned,
    {
        for_caller(async move {
            let (me, dispatcher, collector) =
                (comm.rank(), self.dispatcher, self.collector.unwrap_or(self.dispatcher));
            let mut flow = Flow::new();
            let (source, stage, sink) =
                (flow.source("dispatch"), flow.stage("work"), flow.sink("collect"));
            flow.connect(source, stage);
            flow.connect(stage, sink);
            flow.conduct_from(dispatcher);
            flow.place(sink, collector);
            flow.spread(stage);
            flow.balance(false);

            let (shared, items) = (me == dispatcher).then(input).unzip();
            let shared = share(comm, dispatcher, shared).await?;
            let is_worker = |rank| rank != dispatcher && rank != collector;
            let works = if comm.ranks().any(is_worker) { is_worker(me) } else { me == dispatcher };
            let stages = (
                items.map(|items| source.items(items)),
                works.then(|| stage.with(async |item| work(&shared, item).await)),
                (me == collector).then(|| sink.with(collect)),
            );
            super::run(comm, &flow, stages).await
        })
    }
}

/// Only the `root` has the `value`.
async fn share<S: Serialize + DeserializeOwned>(
    comm: &Comm<'_>,
    root: Rank,
    value: Option<S>,
) -> Result<S> {
    let encode = |value| postcard::to_stdvec(&with_shape(value)?);
    let mut bytes = value.as_ref().map_or(Ok(Vec::new()), encode).or(Err(Error::Encode))?;
    let mut len = [bytes.len() as u64];
    comm.broadcast(root, &mut len).await?;
    bytes.resize(len[0] as usize, 0);
    comm.broadcast(root, &mut bytes).await?;
    value
        .or_else(|| decode_value(&bytes))
        .ok_or(Error::Usage("the ranks of a map disagree on the type of its shared data"))
}
