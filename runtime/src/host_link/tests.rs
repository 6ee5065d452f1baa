//! Two links with no engine, driven from one thread.

use std::iter::from_fn;

use super::spinning::SOCKET_SPINS;
use super::*;
use crate::{Listening, fresh_key};

const CHANNEL: ChannelId = ChannelId::new(0);

fn until(mut is_done: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(20), "it never happens");
    }
}

fn read(link: &mut HostLink) -> Result<usize, LinkError> {
    link.read(CHANNEL, [&mut [], &mut [0; 100]])
}

/// Takes in the poller's events, and forgets all news.
fn settle(link: &mut HostLink) {
    link.ask_poller(false);
    while link.ready().is_some() {}
}

/// They are connected, and a byte has gone each way.
fn pair(protocol: Protocol) -> [HostLink; 2] {
    let listening = Listening { protocol, ..Listening::default() };
    let mut rosters = Roster::on_loopback([listening.clone(), listening]).unwrap();
    let key = fresh_key().unwrap();
    let mut links = [0, 1].map(|rank| {
        let (config, poller) = (Config::new(Rank(rank), 2, key.clone(), 0), Poller::new().unwrap());
        HostLink::new(&config, rosters.remove(0), Arc::new(poller), false).unwrap()
    });
    links[0].dial(CHANNEL, Rank(1)).unwrap();
    until(|| {
        settle(&mut links[1]);
        links[1].incoming().is_some()
    });
    links[1].accept(CHANNEL);
    for from in [0, 1] {
        until(|| links[from].write(CHANNEL, [&[1], &[]]) == Ok(1));
        until(|| read(&mut links[1 - from]) == Ok(1));
    }
    links.iter_mut().for_each(settle);
    links
}

/// How often the engine's loop would read, if nothing comes.
fn reads_in_vain(link: &mut HostLink, expected: Option<ChannelId>) -> u32 {
    let turn = || Link::spin(link, expected).map(|_| assert_eq!(read(link), Ok(0)));
    from_fn(turn).take(1000).count() as u32
}

#[test]
fn a_silent_socket_is_spun_on_ever_less_but_always_read_once() {
    for expected in [Some(CHANNEL), None] {
        let [mut link, _peer] = pair(Protocol::Tcp);
        assert!(!link.is_in_place(CHANNEL) && link.reserve(CHANNEL, 1).is_none());
        let reads = [(); 8].map(|()| reads_in_vain(&mut link, expected));
        assert_eq!(reads, [SOCKET_SPINS, SOCKET_SPINS, 1, SOCKET_SPINS, 1, 1, 1, SOCKET_SPINS]);
    }
}

#[test]
fn bytes_end_a_spin_on_a_socket() {
    let [mut link, mut peer] = pair(Protocol::Tcp);
    assert_eq!(Link::spin(&mut link, Some(CHANNEL)), Some(CHANNEL));
    assert_eq!(peer.write(CHANNEL, [&[1], &[]]), Ok(1));
    until(|| read(&mut link) == Ok(1));
    settle(&mut link);
    assert_eq!(reads_in_vain(&mut link, Some(CHANNEL)), SOCKET_SPINS);
}

#[cfg(target_os = "linux")]
mod in_place {
    use super::*;

    fn send(link: &mut HostLink, bytes: &[u8]) {
        link.reserve(CHANNEL, bytes.len()).unwrap().copy_from_slice(bytes);
        link.commit(CHANNEL, bytes.len());
    }

    #[test]
    fn input_is_found_even_during_back_off() {
        for expected in [Some(CHANNEL), None] {
            let [mut link, mut peer] = pair(Protocol::Shm);
            assert!(link.is_in_place(CHANNEL));
            for _ in 0..4 {
                assert_eq!(reads_in_vain(&mut link, expected), 0);
            }
            send(&mut peer, &[7; 2100]);
            for rest in [2100, 1050] {
                assert_eq!(Link::spin(&mut link, expected), Some(CHANNEL));
                assert_eq!(link.peek(CHANNEL), vec![7; rest]);
                link.consume(CHANNEL, 1050);
            }
            assert_eq!(Link::spin(&mut link, expected), None);
        }
    }

    #[test]
    fn the_doorbell_rings_once_for_each_sleep() {
        let [mut link, mut peer] = pair(Protocol::Shm);
        let is_woken =
            |link: &HostLink| !link.poller.queue.lock().unwrap().wait(Duration::ZERO).is_empty();
        for _ in 0..2 {
            link.prepare_to_sleep();
            assert!(!is_woken(&link));
            send(&mut peer, b"one");
            assert!(is_woken(&link));
            send(&mut peer, b"two");
            assert!(!is_woken(&link));
            assert_eq!(read(&mut link), Ok(6));
        }
    }

    #[test]
    fn a_sleeper_looks_once_more_for_a_writer_that_has_missed_its_request() {
        let [mut link, mut peer] = pair(Protocol::Shm);
        send(&mut peer, b"one");
        assert_eq!(read(&mut link), Ok(3));
        // An engine would have looked for the launcher's word.
        link.has_word = false;
        link.prepare_to_sleep();
        let wait = link.poll_at() - link.now();
        assert!(link.poll_at() != Instant::ZERO && wait <= Duration::from_millis(1));
        std::thread::sleep(wait);
        link.prepare_to_sleep();
        assert_eq!(link.poll_at(), Instant::NEVER);
    }

    #[test]
    fn a_spin_on_one_ring_finds_its_input() {
        let [mut link, mut peer] = pair(Protocol::Shm);
        assert_eq!(link.spin_on(CHANNEL), None);
        send(&mut peer, b"one");
        assert_eq!(link.spin_on(CHANNEL), Some(CHANNEL));
    }

    #[test]
    fn the_end_is_named_after_the_last_bytes() {
        let [mut link, mut peer] = pair(Protocol::Shm);
        send(&mut peer, b"last");
        peer.close(CHANNEL);
        peer.transmit();
        settle(&mut link);
        assert!(link.reserve(CHANNEL, 1).is_none());
        assert_eq!(link.peek(CHANNEL), b"last");
        link.consume(CHANNEL, 4);
        assert_eq!(link.ready(), Some(CHANNEL));
        assert!(link.peek(CHANNEL).is_empty());
        assert_eq!(read(&mut link), Err(LinkError::Closed));
    }
}
