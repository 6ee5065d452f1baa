//! What a host adds to windows and shared memory: service while it computes, and page faults.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use convoke::shared::{Mode, Sharing};
use convoke::{Error, Job, Rank};

/// Rank 1 does not call the library until rank 0 is done.
#[test]
fn a_target_that_computes_still_serves() {
    let is_done = AtomicBool::new(false);
    let result = Job::new().threads(2).run(async |world| {
        let window = world.window::<u64>(1).await?;
        let memory = world.share::<u64>(2, Sharing::new(Mode::Migrating).page(8)).await?;
        memory.store(world.rank().index(), 5).await?;
        memory.barrier().await?;
        if world.rank() == Rank(1) {
            while !is_done.load(SeqCst) {
                thread::yield_now();
            }
            return Ok([0; 2]);
        }
        window.lock(Rank(1)).await?;
        window.put(Rank(1), 0, &[7]).await?;
        window.unlock(Rank(1)).await?;
        let seen = [window.fetch_and_add(Rank(1), 0, 1).await?, memory.load(1).await?];
        is_done.store(true, SeqCst);
        Ok::<_, Error>(seen)
    });
    assert_eq!(result, Ok([7, 5]));
}

/// What another rank of the host does to a window is complete at its first poll.
#[cfg(target_os = "linux")]
#[test]
fn the_ranks_of_a_host_map_each_others_parts() {
    use convoke::{Operation, Sum};

    let result = Job::new().threads(3).run(async |world| {
        let (window, peer) = (world.window::<u16>(5).await?, world.neighbour(1));
        window.get(peer, 0, &mut [0]).await?;
        assert_eq!(window.fetch_and_add(peer, 4, 7).test()?, Some(0));
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(maps.contains("/memfd:convoke-"), "{maps}");
        // Neighbours within one word are changed at once.
        for _ in 0..10_000 {
            window.put(Rank(0), world.rank().index() + 1, &[world.rank().0 as u16]).await?;
            window.accumulate(Rank(0), 0, &[1], Sum).await?;
        }
        window.fence().await?;
        let mut all = [0; 5];
        window.get(Rank(0), 0, &mut all).await?;
        window.close().await.map(|()| all)
    });
    assert_eq!(result, Ok([30_000, 0, 1, 2, 7]));
}

#[test]
fn windows_that_are_dropped_are_freed() {
    let result = Job::new().threads(2).run(async |world| {
        for _ in 0..3000 {
            world.window::<u64>(1).await?.fetch_and_add(world.neighbour(1), 0, 1).await?;
        }
        Ok::<_, Error>(())
    });
    assert_eq!(result, Ok(()));
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "slices of transparent memory are")]
mod transparent {
    use std::io::Write;

    use convoke::shared::Transparent;
    use convoke::{Comm, Operation, Result};

    use super::*;

    const PAGE: usize = 64 << 10;
    const MODES: [Mode; 3] = [Mode::Migrating, Mode::OneWriter, Mode::ManyWriters];

    async fn open<'c>(world: &'c Comm<'_>, len: usize, mode: Mode) -> Result<Transparent<'c, u64>> {
        Transparent::open(world, len, Sharing::new(mode).page(PAGE)).await
    }

    fn succeeds(ranks: u32, program: impl AsyncFn(&Comm<'_>) -> Result<()> + Sync) {
        assert_eq!(Job::new().threads(ranks).run(program), Ok(()));
    }

    /// Rank 0 does nothing but fault while the message comes, so a waker on its thread would be in the handler.
    #[test]
    fn a_page_fault_leaves_wakers_to_another_thread() {
        use std::sync::{Arc, mpsc};
        use std::task::{Context, Wake, Waker};

        struct Witness(mpsc::Sender<thread::ThreadId>);

        impl Wake for Witness {
            fn wake(self: Arc<Self>) {
                let _ = self.0.send(thread::current().id());
            }
        }

        const PAGES: usize = 64;
        succeeds(2, async |world| {
            let memory = open(world, PAGES * PAGE / 8, Mode::OneWriter).await?;
            let (cells, tag, mut byte) = (memory.elements(), convoke::Tag(0), [0u8]);
            if world.rank() == Rank(0) {
                let (witness, wakes) = mpsc::channel();
                let waker = Waker::from(Arc::new(Witness(witness)));
                let mut receive = std::pin::pin!(world.recv(Rank(1), tag, &mut byte));
                assert!(receive.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
                (0..PAGES).for_each(|page| cells.store(page * PAGE / 8, 1));
                let waking = wakes.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
                assert_ne!(waking, thread::current().id());
                receive.await?;
            } else {
                while memory.load(0).await? == 0 {}
                world.send(Rank(0), tag, &byte).await?;
            }
            memory.close().await
        });
    }

    /// Rank 2 takes part with explicit reads and writes, as a board would.
    #[test]
    fn a_lock_guards_loads_and_stores() {
        succeeds(3, async |world| {
            for mode in MODES {
                if world.rank() == Rank(2) {
                    let memory = world.share::<u64>(1, Sharing::new(mode).page(PAGE)).await?;
                    memory.lock(0).await?;
                    memory.store(0, memory.load(0).await? + 1000).await?;
                    memory.unlock(0).await?;
                    memory.barrier().await?;
                    memory.close().await?;
                    continue;
                }
                let memory = open(world, 1, mode).await?;
                for _ in 0..100 {
                    memory.lock(0).await?;
                    memory.elements().store(0, memory.elements().load(0) + 1);
                    memory.unlock(0).await?;
                }
                memory.barrier().await?;
                assert_eq!(memory.elements().load(0), 1200, "{mode:?}");
                memory.close().await?;
            }
            Ok(())
        });
    }

    #[test]
    fn ranks_take_turns_by_watching_a_flag() {
        succeeds(2, async |world| {
            let memory = open(world, 1, Mode::OneWriter).await?;
            for turn in (0..20).skip(world.rank().index()).step_by(2) {
                while memory.elements().load(0) != turn {}
                memory.elements().store(0, turn + 1);
            }
            memory.close().await
        });
    }

    /// Every page is written by two ranks or more, with three threads each.
    #[test]
    fn any_thread_may_fault() {
        const PART: usize = 1000;
        succeeds(3, async |world| {
            for mode in MODES {
                let memory = open(world, 27 * PART, mode).await?;
                thread::scope(|scope| {
                    for first in 0..3 {
                        let starts =
                            (3 * first + world.rank().index()..27).step_by(9).map(|at| at * PART);
                        let part = |start| {
                            // SAFETY: each part is one thread's until the barrier.
                            let part = unsafe { memory.elements().slice_mut(start..start + PART) };
                            (start as u64, part)
                        };
                        let parts: Vec<_> = starts.map(part).collect();
                        scope.spawn(move || {
                            for (start, part) in parts {
                                part.iter_mut()
                                    .zip(start..)
                                    .for_each(|(cell, value)| *cell = value);
                            }
                        });
                    }
                });
                memory.barrier().await?;
                // SAFETY: nobody writes any more.
                let all = unsafe { memory.elements().slice(0..27 * PART) };
                assert!(all.iter().copied().eq(0..27 * PART as u64), "{mode:?}");
                memory.close().await?;
            }
            Ok(())
        });
    }

    #[test]
    fn a_fault_does_not_wait_for_the_operations_of_its_own_thread() {
        succeeds(2, async |world| {
            let memory = open(world, 6 * PAGE / 8, Mode::OneWriter).await?;
            let [mut first, mut second] = [1, 3].map(|page| memory.load(page * PAGE / 8));
            let early = [first.test()?, second.test()?];
            assert_eq!(memory.elements().load(5 * PAGE / 8), 0);
            for (get, early) in [first, second].into_iter().zip(early) {
                assert_eq!(early.map_or_else(|| get.wait(), Ok)?, 0);
            }
            memory.close().await
        });
    }

    #[test]
    fn a_system_call_gets_only_the_pages_that_are_here() {
        succeeds(1, async |world| {
            let memory =
                Transparent::<u8>::open(world, 4, Sharing::new(Mode::OneWriter).page(PAGE)).await?;
            let (_reader, mut pipe) = std::io::pipe().unwrap();
            // SAFETY: nobody writes it.
            let bytes = unsafe { memory.elements().slice(0..4) };
            assert_eq!(
                pipe.write(bytes).unwrap_err().raw_os_error(),
                Some(rustix::io::Errno::FAULT.raw_os_error())
            );
            assert_eq!(memory.counters().faults, 0);
            memory.elements().load(0);
            assert_eq!((pipe.write(bytes).unwrap(), memory.counters().faults), (4, 1));
            memory.close().await
        });
    }

    #[test]
    fn pages_that_cannot_be_mapped_are_refused() {
        succeeds(2, async |world| {
            let refusal = async |len, page| {
                let sharing = Sharing::new(Mode::OneWriter).page(page);
                Transparent::<u8>::open(world, len, sharing).await.err().unwrap().to_string()
            };
            assert!(refusal(10, 1000).await.contains("must be a multiple of the system's"));
            assert!(refusal(32_769 * PAGE, PAGE).await.contains("at most 32,768 pages"));
            open(world, 0, Mode::OneWriter).await?.close().await
        });
    }
}
