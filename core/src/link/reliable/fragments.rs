//! The memory of a reliable link. All of it is the caller's.

use super::ConnectionEntry;
use super::connection::Connection;
use crate::wire::datagram::{MAC_LEN, MAX_HEADER};

/// Room for what is known of one fragment.
#[derive(Clone, Copy, Debug)]
pub struct FragmentEntry {
    pub(super) status: FragmentState,
    pub(super) len: u16,
    /// The packet in which it was last sent, and when.
    pub(super) packet: u32,
    pub(super) sent: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FragmentState {
    Vacant,
    /// It is to be sent, perhaps again.
    Due,
    InFlight,
    Arrived,
}

impl FragmentEntry {
    /// An entry that is not in use.
    pub const EMPTY: Self = Self { status: FragmentState::Vacant, len: 0, packet: 0, sent: 0 };

    /// The bytes that a datagram has beside its fragment.
    pub const OVERHEAD: usize = MAX_HEADER + MAC_LEN;
    /// The most fragments that can be on their way in each direction.
    pub const MAX_WINDOW: usize = 64;
}

/// A reliable link's memory, lent for one call.
pub struct FragmentTables<'a, A> {
    /// One for each peer that is connected at once, and at least one more for a caller.
    pub connections: &'a mut [ConnectionEntry<A>],
    /// For each connection, a window for each direction.
    pub fragments: &'a mut [FragmentEntry],
    /// As many for each fragment.
    pub bytes: &'a mut [u8],
    /// Room for one more and a header, in which a datagram is sealed or opened.
    pub spare: &'a mut [u8],
}

/// Owns a reliable link's memory: [`FixedFragments`], or the `HeapFragments` of `convoke-heap`. Only Convoke implements it.
pub trait Fragments<A> {
    /// Lends the tables: the same ones each time, with what the link left in them.
    #[doc(hidden)]
    fn tables(&mut self) -> FragmentTables<'_, A>;
}

/// [`Fragments`] whose sizes are fixed when the program is compiled: for each connection and direction,
/// `WINDOW` fragments of `FRAGMENT` bytes. With 33 bytes more, one must fit in a
/// datagram, unless the socket has an [`mtu`](super::Datagrams::mtu).
pub struct FixedFragments<
    A,
    const CONNECTIONS: usize,
    const WINDOW: usize = 4,
    const FRAGMENT: usize = 256,
> {
    connections: [ConnectionEntry<A>; CONNECTIONS],
    fragments: [[[FragmentEntry; WINDOW]; 2]; CONNECTIONS],
    bytes: [[[[u8; FRAGMENT]; WINDOW]; 2]; CONNECTIONS],
    spare: Spare<FRAGMENT>,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, packed)]
struct Spare<const N: usize>([u8; MAX_HEADER], [u8; N]);

impl<A, const C: usize, const W: usize, const F: usize> FixedFragments<A, C, W, F> {
    /// Empty windows.
    #[allow(clippy::new_without_default, reason = "it is large, and meant for a static")]
    pub const fn new() -> Self {
        Self {
            connections: [const { ConnectionEntry::EMPTY }; C],
            fragments: [[[FragmentEntry::EMPTY; W]; 2]; C],
            bytes: [[[[0; F]; W]; 2]; C],
            spare: Spare([0; _], [0; F]),
        }
    }
}

impl<A, const C: usize, const W: usize, const F: usize> Fragments<A>
    for FixedFragments<A, C, W, F>
{
    fn tables(&mut self) -> FragmentTables<'_, A> {
        FragmentTables {
            connections: &mut self.connections,
            fragments: self.fragments.as_flattened_mut().as_flattened_mut(),
            bytes: self.bytes.as_flattened_mut().as_flattened_mut().as_flattened_mut(),
            spare: bytemuck::bytes_of_mut(&mut self.spare),
        }
    }
}

impl<A, W: Fragments<A>> Fragments<A> for &mut W {
    fn tables(&mut self) -> FragmentTables<'_, A> {
        (**self).tables()
    }
}

/// One direction of one connection. Its fragments are counted from the first, and lie round and round.
pub(super) struct Window<'a> {
    /// The number of the first, modulo 256 times their count. So it tells both its place and the bits that travel.
    first: &'a mut u16,
    pub(super) entries: &'a mut [FragmentEntry],
    bytes: &'a mut [u8],
}

impl<'a, A> FragmentTables<'a, A> {
    /// The fragments of a window, and the bytes of each.
    pub(super) fn sizes(&self) -> (usize, usize) {
        let window = self.fragments.len().checked_div(2 * self.connections.len()).unwrap_or(0);
        (window, self.bytes.len().checked_div(self.fragments.len()).unwrap_or(0))
    }

    /// A connection with its windows, and the spare room.
    #[cfg_attr(target_os = "none", inline(always))]
    pub(super) fn open(self, index: usize) -> Connection<'a, A> {
        let (window, fragment) = self.sizes();
        let (outgoing, incoming) =
            self.fragments[2 * index * window..][..2 * window].split_at_mut(window);
        let bytes = &mut self.bytes[2 * index * window * fragment..][..2 * window * fragment];
        let (first, second) = bytes.split_at_mut(window * fragment);
        let ConnectionEntry { state, firsts: [sent, received] } = &mut self.connections[index];
        Connection {
            state,
            outgoing: Window { first: sent, entries: outgoing, bytes: first },
            incoming: Window { first: received, entries: incoming, bytes: second },
            spare: self.spare,
        }
    }
}

impl Window<'_> {
    pub(super) fn len(&self) -> u8 {
        self.entries.len() as u8
    }

    /// The low bits of that fragment's number.
    pub(super) fn number(&self, at: u8) -> u8 {
        (*self.first as u8).wrapping_add(at)
    }

    pub(super) fn advance(&mut self, count: u8) {
        *self.first =
            ((usize::from(*self.first) + usize::from(count)) % (self.entries.len() << 8)) as u16;
    }

    #[cfg_attr(target_os = "none", inline(never))]
    pub(super) fn entry(&mut self, at: u8) -> &mut FragmentEntry {
        &mut self.entries[(usize::from(*self.first) + usize::from(at)) % self.entries.len()]
    }

    #[cfg_attr(target_os = "none", inline(never))]
    pub(super) fn fragment(&mut self, at: u8) -> (&mut FragmentEntry, &mut [u8]) {
        let (len, number) = (self.entries.len(), usize::from(*self.first) + usize::from(at));
        let (place, size) = (number % len, self.bytes.len() / len);
        (&mut self.entries[place], &mut self.bytes[place * size..][..size])
    }

    /// The first before `end` that has this `status`.
    pub(super) fn find(&mut self, status: FragmentState, end: u8) -> Option<u8> {
        (0..end).find(|&at| self.entry(at).status == status)
    }
}
