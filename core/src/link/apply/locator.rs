//! Where the coordinator is: at a known address, or wherever it answers to the job's name.

use core::net::SocketAddrV4;
use core::task::Waker;

use super::Caller;
use crate::link::{
    Address, Application, Clock, Datagrams, Fragments, Link, Name, Reliable, Seeker,
};
use crate::{Instant, Rank, Result};

/// One poll takes no more datagrams than this.
const BATCH: usize = 64;

/// How a board with the link `L` comes by the coordinator's address: an [`Address`] of the link's kind, or [`ByName`].
pub trait Locator<L: Caller> {
    /// The address for the call that follows so many `attempts`, once it is known.
    #[doc(hidden)]
    fn find(
        &mut self,
        link: &mut L,
        application: &Application,
        attempts: u32,
    ) -> Result<Option<L::Address>>;

    /// During a search, when that next needs polling.
    #[doc(hidden)]
    fn poll_at(&self) -> Option<Instant> {
        None
    }

    /// Arranges, if the link does not, for `waker` to be woken by an answer.
    #[doc(hidden)]
    fn watch(&mut self, _waker: &Waker) {}
}

impl<A: Address, L: Caller<Address = A>> Locator<L> for A {
    fn find(&mut self, _: &mut L, _: &Application, _: u32) -> Result<Option<A>> {
        Ok(Some(*self))
    }
}

/// An address of a network that has IPv4.
pub trait Ip: Address + From<SocketAddrV4> {}

impl<A: Address + From<SocketAddrV4>> Ip for A {}

/// The coordinator that answers to a job's name on the board's IPv4 subnet. It is sought anew before each
/// call, so it may come back at another address.
pub struct ByName<'a, D = ()> {
    search: Search<'a>,
    socket: D,
}

impl<'a> ByName<'a> {
    /// For a [`Reliable`] link, which asks through its own socket.
    pub const fn new(name: &'a str) -> Self {
        Self { search: Search { name, under_way: None }, socket: () }
    }

    /// For any link. It asks through `socket`, which must know the address of
    /// [`everyone`](Datagrams::everyone).
    pub fn through<D: Datagrams<Address: Ip>>(self, socket: D) -> ByName<'a, D> {
        ByName { search: self.search, socket }
    }
}

struct Search<'a> {
    name: &'a str,
    /// With the time at which it next needs polling.
    under_way: Option<(Seeker, Instant)>,
}

impl Search<'_> {
    fn poll<A: Ip>(
        &mut self,
        socket: &mut impl Datagrams<Address: Ip>,
        Application { key, seed, .. }: &Application,
        attempts: u32,
        now: Instant,
    ) -> Result<Option<A>> {
        let begin = || (Seeker::new(Name::new(key, self.name), *seed, attempts), now);
        let (seeker, due) = self.under_way.get_or_insert_with(begin);
        socket.poll(now);
        let has_more =
            (0..BATCH).all(|_| socket.receive(&mut |_, bytes| _ = seeker.received(bytes, now)));
        if let Some(address) = seeker.only_one(now)? {
            self.under_way = None;
            return Ok(Some(address.into()));
        }
        // A board that has no address yet may have one by the next question.
        if let (Some(question), Some(everyone)) = (seeker.question(now), socket.everyone()) {
            socket.send(
                Address::of(Rank::NOBODY, &everyone.octets(), Name::PORT),
                [&question, &[], &[]],
            );
            socket.transmit(now);
        }
        *due = if has_more { now } else { seeker.poll_at(now).min(socket.poll_at(now)) };
        Ok(None)
    }

    fn poll_at(&self) -> Option<Instant> {
        self.under_way.as_ref().map(|(_, due)| *due)
    }
}

impl<L: Caller<Address: Ip>, D: Datagrams<Address: Ip>> Locator<L> for ByName<'_, D> {
    fn find(
        &mut self,
        link: &mut L,
        application: &Application,
        attempts: u32,
    ) -> Result<Option<L::Address>> {
        self.search.poll(&mut self.socket, application, attempts, link.now())
    }

    fn poll_at(&self) -> Option<Instant> {
        self.search.poll_at()
    }

    fn watch(&mut self, waker: &Waker) {
        // Outside a search nothing is read, and a late answer would wake the task for ever.
        if self.search.under_way.is_some() {
            self.socket.watch(waker);
        }
    }
}

impl<D, A, W, C> Locator<Reliable<D, A, W, C>> for ByName<'_>
where
    D: Datagrams<Address: Ip>,
    A: AsRef<[D::Address]> + AsMut<[D::Address]>,
    W: Fragments<D::Address>,
    C: Clock,
{
    fn find(
        &mut self,
        link: &mut Reliable<D, A, W, C>,
        application: &Application,
        attempts: u32,
    ) -> Result<Option<D::Address>> {
        let now = link.now();
        self.search.poll(link.socket(), application, attempts, now)
    }

    fn poll_at(&self) -> Option<Instant> {
        self.search.poll_at()
    }
}
