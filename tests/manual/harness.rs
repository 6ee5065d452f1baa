use convoke_conformance::{Harness, Setup, conformance};

struct Pipes;

impl Harness for Pipes {
    type Node = Local<PipeLink<'static>, HeapStorage, HeapScratch>;
    const SEEDS: u64 = 1;

    /// Runs `body` on every rank, and returns the results in rank order.
    fn launch<R: Send>(setup: Setup, body: impl AsyncFn(&Self::Node) -> R + Sync) -> Vec<R> {
        let ports = &*Vec::leak((0..setup.ranks).map(|_| Port::default()).collect());
        let run = &|me| {
            let mut config = Config::new(Rank(me), setup.ranks, Key::new([7; 32]), me.into());
            (setup.configure)(&mut config);
            let storage = HeapStorage::new(&setup.limits, ports.len());
            let engine = Engine::new(config, PipeLink::new(Rank(me), ports), storage).unwrap();
            let driver = Local::new(engine, HeapScratch::new(&setup.limits));
            driver.block_on(body(&driver)).unwrap()
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..setup.ranks).map(|me| scope.spawn(move || run(me))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    /// Stops the rank as a debugger would: its connections stay open, and it answers nobody.
    async fn freeze(_: &Self::Node, duration: std::time::Duration) {
        std::thread::sleep(duration);
    }
}

conformance!(Pipes);
