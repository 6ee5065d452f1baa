//! A stage of a flow, in a job with a PC that runs the example `stage`.

#![no_std]
#![no_main]

#[path = "../../../../stage/stage.rs"]
mod stage;

#[cortex_m_rt::entry]
fn main() -> ! {
    let graph = stage::Power::new();
    qemu_board::jobs::serve_with_pcs(async |world| {
        graph.flow.serve::<heapless::Vec<u8, 128>>(world, graph.stage()).await
    })
}
