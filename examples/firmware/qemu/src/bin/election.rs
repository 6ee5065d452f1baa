//! One of four boards that elect a leader with no PC, and a new one whenever that is switched off.

#![no_std]
#![no_main]

use convoke_core::algorithm::Heal;
use convoke_core::graph::{Graph, Id, Slot};
use convoke_core::{Comm, Result};

#[path = "../../../../election/protocol.rs"]
mod protocol;

async fn program(world: &Comm<'_>) -> Result<()> {
    let mut neighbours = protocol::ring(world);
    let ring = Graph::new(world, &mut neighbours).await?;
    let (mut leader, sum) = protocol::elect_and_add(world, &ring).await?;
    defmt::info!("the leader is {=u64}", leader.0);
    if leader == Id::from(world.rank()) {
        defmt::info!("the readings add up to {=u32}", sum);
    }
    let mut slots = [Slot::new(), Slot::new()];
    let mut healing = ring.run(Heal::new(protocol::PERIOD, world.size()), &mut slots);
    loop {
        leader = protocol::successor(&mut healing, leader).await?;
        defmt::info!("the new leader is {=u64}", leader.0);
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    qemu_board::jobs::serve_alone::<4>(program)
}
