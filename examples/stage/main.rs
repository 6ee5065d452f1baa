//! `stage [BLOCKS]`: rank 0 sends blocks of samples through a stage on the other ranks, which may be boards with the firmware `stage`.

mod stage;

use anyhow::Result;
use convoke::{Rank, flow};

fn main() -> Result<()> {
    let blocks: u32 = std::env::args().nth(1).map_or(Ok(200), |text| text.parse())?;
    convoke::run(async |world| {
        let (graph, mut total) = (stage::Power::new(), 0);
        let (samples, sink) = graph.ends;
        let stages = (
            samples.items((0..blocks).map(|block| [(block % 100) as i16; _])),
            (world.rank() != Rank(0) || world.size() == 1).then(|| graph.stage()),
            sink.with(async |power| total += power),
        );
        let ended = flow::run(world, &graph.flow, stages).await;
        if world.rank() == Rank(0) && ended.is_ok() {
            println!("the total power is {total}");
        }
        Ok(ended?)
    })
}
