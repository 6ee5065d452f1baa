//! Flows whose rates are measured on real links. Rank 0 prints one figure.

use std::cell::Cell;
use std::time::Duration;

use convoke::flow::{self, Change, Control, Flow};
use convoke::{Comm, Error, Rank, Result};

const SETTLING: Duration = Duration::from_millis(500);
const MEASURING: Duration = Duration::from_secs(4);

/// The items a second through three stages that sleep for so many milliseconds, before and after the `change`.
async fn rates(world: &Comm<'_>, millis: [u64; 3], change: Change<'_>) -> Result<[f64; 2]> {
    let mut graph = Flow::new();
    let (source, sink) = (graph.source::<u64>("source"), graph.sink::<u64>("sink"));
    let [a, b, c] = ["a", "b", "c"].map(|name| graph.stage::<u64, u64>(name));
    graph.connect(source, a);
    graph.connect(a, b);
    graph.connect(b, c);
    graph.connect(c, sink);
    graph.balance(false);
    let (done, rates) = (Cell::new(0), Cell::new(None));
    let work = |millis| {
        async move |number: u64| {
            std::thread::sleep(Duration::from_millis(millis));
            number
        }
    };
    let stages = (
        source.items((0..).take_while(|_| rates.get().is_none())),
        [(a, millis[0]), (b, millis[1]), (c, millis[2])]
            .map(|(stage, millis)| stage.with(work(millis))),
        sink.with(async |number| assert_eq!(done.replace(number + 1), number)),
    );
    let rate = async || {
        world.sleep(SETTLING).await?;
        let (before, start) = (done.get(), world.now());
        world.sleep(MEASURING).await?;
        Ok::<_, Error>((done.get() - before) as f64 / (world.now() - start).as_secs_f64())
    };
    let supervise = async |control: &mut Control<'_>| {
        if world.rank() == Rank(0) {
            let before = rate().await?;
            control.change(change).await?;
            rates.set(Some([before, rate().await?]));
        }
        Ok(())
    };
    flow::run_with(world, &graph, stages, supervise).await?;
    Ok(rates.get().unwrap_or_default())
}

fn main() -> Result<()> {
    convoke::run(async |world| {
        let figure = match std::env::args().nth(1).as_deref() {
            Some("trivial") => rates(world, [0; 3], Change::Balance(true))
                .await?
                .into_iter()
                .fold(f64::MAX, f64::min),
            Some("copy") => {
                let [before, after] =
                    rates(world, [10, 20, 10], Change::Replicate { stage: "b", rank: None })
                        .await?;
                after / before
            }
            Some("limit") => {
                rates(world, [1; 3], Change::Limit { from: "a", to: "b", rate: Some(300.0) })
                    .await?[1]
                    / 300.0
            }
            _ => return Err(Error::Usage("no such case")),
        };
        if world.rank() == Rank(0) {
            println!("{figure}");
        }
        Ok(())
    })
}
