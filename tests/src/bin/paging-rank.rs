//! A rank with transparent memory that misbehaves on request, for the tests that need whole processes.

#![allow(unsafe_code, reason = "it has to crash, and to break the contract of slices")]

#[cfg(target_os = "linux")]
fn main() -> convoke::Result<()> {
    use std::hint::black_box;

    use convoke::shared::{Mode, Sharing, Transparent};
    use convoke::{Rank, Tag};

    #[allow(unconditional_recursion, reason = "it is to overflow the stack")]
    fn descend(depth: &u64) -> u64 {
        black_box(descend(black_box(&(depth + 1))))
    }

    let what = std::env::args().nth(1).expect("what to do");
    convoke::run(async |world| {
        let sharing = Sharing::new(Mode::OneWriter).page(64 << 10);
        let memory = Transparent::<u8>::open(world, 8, sharing).await?;
        let cells = memory.elements();
        if world.rank() == Rank(1) {
            cells.store(0, 1);
        }
        memory.barrier().await?;
        match (world.rank(), what.as_str()) {
            (Rank(1), "orphan") => std::process::abort(),
            (Rank(1), _) => {}
            (_, "orphan") => {
                world.recv(Rank(1), Tag(0), &mut [0u8]).await.expect_err("it is dead");
                cells.load(0);
            }
            // SAFETY: none. Nothing is mapped there.
            (_, "stray") => unsafe { black_box(16 as *mut u8).write_volatile(1) },
            // SAFETY: none. The text cannot be written.
            (_, "constant") => unsafe { black_box("text").as_ptr().cast_mut().write_volatile(1) },
            (_, "overflow") => _ = descend(&0),
            // SAFETY: nobody writes it.
            _ => world.send(Rank(1), Tag(0), unsafe { cells.slice(0..8) }).await?,
        }
        memory.close().await
    })
}

#[cfg(not(target_os = "linux"))]
fn main() {
    unimplemented!("transparent memory needs Linux")
}
