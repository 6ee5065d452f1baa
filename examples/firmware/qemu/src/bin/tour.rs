//! Every built-in graph algorithm, in a job with a PC that runs the example `tour`.

#![no_std]
#![no_main]

#[path = "../../../../tour/tour.rs"]
mod tour;

#[cortex_m_rt::entry]
fn main() -> ! {
    qemu_board::jobs::serve_with_pcs(async |world| {
        let rank = world.rank().0;
        tour::tour(world, |name, result| defmt::info!("rank {}: {=str} {}", rank, name, result))
            .await
    })
}
