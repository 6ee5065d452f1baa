//! Ranks as firmware has them: fixed storage, no executor, and a cable for each edge of the tree.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use convoke_core::transport::{
    Clock, Config, Driver, Engine, FixedScratch, FixedStorage, Local, Polled, Streams,
};
use convoke_core::{Cause, Error, Instant, Key, Limit, Max, Operation, Rank, Result, Tag, job};

struct Cable(TcpStream);

fn cable() -> (Cable, Cable) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let ends =
        [TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0];
    ends.map(|end| {
        end.set_nonblocking(true).and(end.set_nodelay(true)).map(|()| Cable(end)).unwrap()
    })
    .into()
}

impl embedded_io::ErrorType for Cable {
    type Error = std::io::Error;
}

impl embedded_io::Read for Cable {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer)
    }
}

impl embedded_io::Write for Cable {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

impl embedded_io::ReadReady for Cable {
    fn read_ready(&mut self) -> std::io::Result<bool> {
        Ok(!self.0.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock))
    }
}

impl embedded_io::WriteReady for Cable {
    /// These tests send far less than a socket holds.
    fn write_ready(&mut self) -> std::io::Result<bool> {
        Ok(true)
    }
}

struct Ticker(std::time::Instant);

impl Clock for Ticker {
    fn now(&mut self) -> Instant {
        // It stands still before any timeout, so that none can hide a stall.
        Instant::ZERO + self.0.elapsed().min(Duration::from_secs(5))
    }

    fn sleep(&mut self, _: Instant) {
        thread::sleep(Duration::from_micros(100));
    }
}

fn board(rank: u32, size: u32, seed: u64, cables: Vec<(u32, Cable)>) -> Result<impl Driver> {
    let streams = cables.into_iter().map(|(peer, cable)| (Rank(peer), Polled(cable)));
    let link = Streams::<_, _, 2>::at_most(streams, Ticker(std::time::Instant::now()));
    let config = Config::new(Rank(rank), size, Key::new([1; 32]), seed);
    Ok(Local::new(
        Engine::new(config, link, FixedStorage::<4, 4>::new())?,
        FixedScratch::<32>::default(),
    ))
}

#[test]
fn a_main_loop_tests_and_waits() {
    let [(a, b), (c, d), (e, f)] = [(); 3].map(|()| cable());
    let wiring = [
        (0, vec![(1, a), (2, c)]),
        (1, vec![(0, b)]),
        (2, vec![(0, d), (3, e)]),
        (3, vec![(2, f)]),
    ];
    // Like serial lines, these never end, so each rank must hear the others' goodbyes.
    let _held: Vec<_> = wiring
        .iter()
        .flat_map(|(_, cables)| cables)
        .map(|(_, cable)| cable.0.try_clone())
        .collect();
    let main = |rank: u32, cables| -> Result<_> {
        let board = board(rank, 4, rank.into(), cables)?;
        let world = board.block_on(job::start(&board))??;
        let (mut peak, mut all) = ([f64::from(rank); 50], [0u16; 4 * 40]);
        let mut allreduce = world.allreduce(&mut peak, Max);
        while allreduce.test()?.is_none() {
            thread::yield_now();
        }
        world.gather(Rank(3), &[rank as u16; 40], &mut all).wait()?;
        board.block_on(job::finish(&board))??;
        Ok((peak[49], all[40], all[159]))
    };
    let results = wiring
        .map(|(rank, cables)| thread::spawn(move || main(rank, cables)))
        .map(|board| board.join().unwrap());
    assert_eq!(results, [Ok((3.0, 0, 0)), Ok((3.0, 0, 0)), Ok((3.0, 0, 0)), Ok((3.0, 1, 3))]);
}

#[test]
fn a_job_too_large_for_the_storage_names_the_limit() {
    assert_eq!(board(0, 5, 0, vec![]).err(), Some(Error::Exhausted(Limit::Ranks)));
}

#[test]
fn a_restarted_rank_is_told_from_its_former_self() {
    let ((a, old), (b, new)) = (cable(), cable());
    let survivor = thread::spawn(|| {
        let board = board(0, 2, 0, vec![(1, a), (1, b)])?;
        board.block_on(job::start(&board))??.probe(Rank(1), Tag(0)).wait()
    });
    // A board that is reset closes no connection.
    let former = board(1, 2, 1, vec![(0, old)]).unwrap();
    former.block_on(job::start(&former)).unwrap().unwrap();
    let restarted = board(1, 2, 2, vec![(0, new)]).unwrap();
    let refusal = restarted.block_on(job::start(&restarted)).unwrap().unwrap_err();
    assert_eq!(refusal, Error::Lost { rank: Rank(0), cause: Cause::Dismissed });
    assert_eq!(
        survivor.join().unwrap(),
        Err(Error::Lost { rank: Rank(1), cause: Cause::Restarted })
    );
}

#[test]
fn an_unknown_wire_version_is_named() {
    let (mine, mut theirs) = cable();
    theirs.0.write_all(&[b"CNVK", &[3, 4][..], &[9; 16]].concat()).unwrap();
    let board = board(0, 2, 0, vec![(1, mine)]).unwrap();
    let refusal = board.block_on(job::start(&board)).unwrap().unwrap_err();
    assert_eq!(refusal, Error::Lost { rank: Rank(1), cause: Cause::WrongVersion });
}
