//! Finding whoever answers to a name, by broadcast.
//!
//! A question and its answer have one layout, so no answer is longer than what asked
//! for it. Both carry the seeker's nonce, and a MAC by a key that is made of the job's key and the name.
//! The name itself does not travel. The answer's address is under the MAC, so it cannot be redirected.

use core::net::{Ipv4Addr, SocketAddrV4};

use super::codec::{Wire, converted, fields};
use crate::{Error, Instant, Key, Result};

const MAC_LEN: usize = 16;
const QUESTION: [u8; 5] = *b"CNVK?";
const ANSWER: [u8; 5] = *b"CNVK!";

/// Milliseconds between two questions: at first, and after doubling.
const SHORTEST_PAUSE: u32 = 50;
const LONGEST_PAUSE: u32 = 500;
/// Milliseconds for which a rival has the chance to answer too. Two more questions fit in.
const SETTLE: u32 = 200;

/// One who answers to a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    /// A random number, which is the same on all of its interfaces.
    pub id: u64,
    /// Where it listens. An unspecified IP address stands for every one of the seeker's own host.
    pub address: SocketAddrV4,
}

converted!(SocketAddrV4 as [u8; 6]: |address| {
    let ([a, b, c, d], [low, high]) = (address.ip().octets(), address.port().to_le_bytes());
    [a, b, c, d, low, high]
}, |[ip @ .., low, high]| Some(SocketAddrV4::new(ip.into(), u16::from_le_bytes([low, high]))));

fields!(Found: id, address);

struct Message {
    kind: [u8; 5],
    nonce: [u8; 16],
    /// Zeros in a question.
    found: Found,
}

fields!(Message: kind, nonce, found);

/// A name, under a key. Only those who have both can ask for it or answer.
#[derive(Clone, Debug)]
pub struct Name(Key);

impl Name {
    /// The UDP port to which questions go.
    pub const PORT: u16 = 7399;
    /// The bytes of a question, and of an answer.
    pub const DATAGRAM_LEN: usize = 35 + MAC_LEN;

    /// Names differ unless all their bytes are the same.
    pub fn new(key: &Key, name: &str) -> Self {
        Self(Key::new(key.derive(&[b"discovery", name.as_bytes()])))
    }

    /// What to send back for `datagram`. `found` is called only for a true question, and may decline.
    pub fn answer(
        &self,
        datagram: &[u8],
        found: impl FnOnce() -> Option<Found>,
    ) -> Option<[u8; Self::DATAGRAM_LEN]> {
        let Message { nonce, .. } = self.open(QUESTION, datagram)?;
        Some(self.seal(&Message { kind: ANSWER, nonce, found: found()? }))
    }

    fn seal(&self, message: &Message) -> [u8; Self::DATAGRAM_LEN] {
        let mut datagram = [0; Self::DATAGRAM_LEN];
        let (signed, tag) = datagram.split_at_mut(Self::DATAGRAM_LEN - MAC_LEN);
        message.encode(signed);
        tag.copy_from_slice(&self.0.mac(&[signed]));
        datagram
    }

    fn open(&self, kind: [u8; 5], datagram: &[u8]) -> Option<Message> {
        let (signed, tag) = datagram.split_last_chunk::<MAC_LEN>()?;
        let (message, len) = Message::decode(signed).ok()?;
        let holds = || self.0.verify(&[signed], tag);
        (message.kind == kind && len == signed.len() && holds()).then_some(message)
    }
}

/// One search for a [`Name`].
///
/// Broadcast each [`question`](Self::question) to [`Name::PORT`], pass on what is
/// [`received`](Self::received), and come back at [`poll_at`](Self::poll_at). It never gives up.
#[derive(Debug)]
pub struct Seeker {
    name: Name,
    nonce: [u8; 16],
    next: Instant,
    pause: u32,
    /// Who answered last, and when that stands.
    latest: Option<Found>,
    settled: Instant,
    /// Whether one has followed another. That may be its successor, but two that take turns are rivals.
    has_changed: bool,
    rival: Option<SocketAddrV4>,
}

impl Seeker {
    /// The `serial`th search with this [`seed`](crate::transport::Config::seed).
    pub fn new(name: Name, seed: u64, serial: u32) -> Self {
        crate::vocabulary::linking::SEARCHES.link();
        let nonce = name.0.mac(&[b"nonce", &seed.to_le_bytes(), &serial.to_le_bytes()]);
        Self {
            name,
            nonce,
            next: Instant::ZERO,
            pause: SHORTEST_PAUSE,
            latest: None,
            settled: Instant::NEVER,
            has_changed: false,
            rival: None,
        }
    }

    /// The question, if it is time to ask.
    pub fn question(&mut self, now: Instant) -> Option<[u8; Name::DATAGRAM_LEN]> {
        if now < self.next {
            return None;
        }
        (self.next, self.pause) = (now.plus_millis(self.pause), LONGEST_PAUSE.min(2 * self.pause));
        let found = Found { id: 0, address: SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0) };
        Some(self.name.seal(&Message { kind: QUESTION, nonce: self.nonce, found }))
    }

    /// Who has answered, if `datagram` is an answer to this search. Each answers many times.
    pub fn received(&mut self, datagram: &[u8], now: Instant) -> Option<Found> {
        let Message { found, .. } =
            self.name.open(ANSWER, datagram).filter(|answer| answer.nonce == self.nonce)?;
        if self.rival.is_none() && self.latest.is_none_or(|latest| latest.id != found.id) {
            let former = self.latest.replace(found).map(|former| former.address);
            self.rival = former.filter(|_| self.has_changed);
            self.has_changed = former.is_some();
            (self.next, self.pause) = (now.plus_millis(SHORTEST_PAUSE), 2 * SHORTEST_PAUSE);
            self.settled = now.plus_millis(SETTLE);
        }
        Some(found)
    }

    /// For a name that only one may have: its address, once no other has answered for a while.
    pub fn only_one(&self, now: Instant) -> Result<Option<SocketAddrV4>> {
        let address = self.latest.map(|latest| latest.address);
        match address.zip(self.rival) {
            Some((one, other)) => Err(Error::AmbiguousName(one.min(other), one.max(other))),
            None => Ok(address.filter(|_| now >= self.settled)),
        }
    }

    /// When, after `now`, it has something to say if nothing arrives.
    pub fn poll_at(&self, now: Instant) -> Instant {
        if now < self.settled { self.next.min(self.settled) } else { self.next }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = Key::new([7; 32]);

    fn at(millis: u32) -> Instant {
        Instant::ZERO.plus_millis(millis)
    }

    fn host(id: u8) -> Found {
        Found { id: id.into(), address: SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, id), 7400) }
    }

    fn name() -> Name {
        Name::new(&KEY, "survey")
    }

    fn answer(seeker: &mut Seeker, id: u8) -> [u8; Name::DATAGRAM_LEN] {
        seeker.next = Instant::ZERO;
        name().answer(&seeker.question(at(0)).unwrap(), || Some(host(id))).unwrap()
    }

    /// Every way to change one bit or the length.
    fn spoilt(datagram: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        let flipped = (0..8 * datagram.len()).map(|bit| {
            let mut changed = datagram.to_vec();
            changed[bit / 8] ^= 1 << (bit % 8);
            changed
        });
        let cut = (0..datagram.len()).map(|len| datagram[..len].to_vec());
        flipped.chain(cut).chain([[datagram, &[0]].concat()])
    }

    #[test]
    fn only_a_whole_question_with_the_key_and_the_name_is_answered() {
        let ask = |name| Seeker::new(name, 1, 0).question(at(0)).unwrap().to_vec();
        let others = [Name::new(&KEY, "Survey"), Name::new(&Key::new([8; 32]), "survey")].map(ask);
        let answer = answer(&mut Seeker::new(name(), 1, 0), 1).to_vec();
        for datagram in spoilt(&ask(name())).chain(others).chain([answer]) {
            assert_eq!(name().answer(&datagram, || unreachable!()), None);
        }
    }

    #[test]
    fn only_a_whole_answer_to_this_search_is_taken() {
        let mut seeker = Seeker::new(name(), 1, 0);
        let (echo, answer_to_it) = (seeker.question(at(0)).unwrap(), answer(&mut seeker, 1));
        let earlier = [(2, 0), (1, 1)]
            .map(|(seed, serial)| answer(&mut Seeker::new(name(), seed, serial), 1).to_vec());
        for datagram in spoilt(&answer_to_it).chain(earlier).chain([echo.to_vec()]) {
            assert_eq!(seeker.received(&datagram, at(0)), None);
        }
        assert_eq!(seeker.only_one(at(9999)), Ok(None));
        assert_eq!(seeker.received(&answer_to_it, at(0)), Some(host(1)));
    }

    /// The times of the questions, and the outcome, if `hosts` says who is there at each.
    fn search(hosts: impl Fn(u64) -> &'static [u8]) -> (Vec<u64>, Result<SocketAddrV4>) {
        let (mut seeker, mut now, mut asked) = (Seeker::new(name(), 1, 0), at(0), Vec::new());
        loop {
            let millis = now.as_nanos() / 1_000_000;
            if let Some(question) = seeker.question(now) {
                asked.push(millis);
                for &id in hosts(millis) {
                    seeker.received(&name().answer(&question, || Some(host(id))).unwrap(), now);
                }
            }
            match seeker.only_one(now).transpose() {
                Some(outcome) => return (asked, outcome),
                None => now = seeker.poll_at(now),
            }
        }
    }

    #[test]
    fn it_asks_ever_more_rarely_and_twice_more_after_an_answer() {
        let (asked, outcome) = search(|millis| if millis < 1500 { &[] } else { &[1, 1] });
        assert_eq!(asked, [0, 50, 150, 350, 750, 1250, 1750, 1800, 1900]);
        assert_eq!(outcome, Ok(host(1).address));
    }

    #[test]
    fn rivals_are_named_and_a_successor_is_none() {
        let rivals = Err(Error::AmbiguousName(host(1).address, host(2).address));
        assert_eq!(search(|_| &[1, 2]).1, rivals);
        assert_eq!(search(|millis| if millis < 150 { &[2] } else { &[2, 1] }).1, rivals);
        assert!(matches!(search(|_| &[1, 2, 3]).1, Err(Error::AmbiguousName(..))));
        assert_eq!(search(|millis| if millis < 50 { &[1] } else { &[2] }).1, Ok(host(2).address));
    }
}
