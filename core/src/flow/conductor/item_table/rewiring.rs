//! Changing the channels under items that are on their way.

use super::{Channel, ItemEntry, ItemTable, NOWHERE, Ring, twin};
use crate::flow::wiring::{FORK, HELD, Wiring};
use crate::flow::{Buffer, MOST, Problem, each};

impl<'a, B: Buffer> ItemTable<'a, B> {
    /// Takes the new `wiring`, unless it must wait for items to go the old way. Each stage has been `promised` room for so
    /// many new ones.
    pub(in super::super) fn rewire(
        &mut self,
        wiring: Wiring<'a>,
        promised: &[u32; MOST],
    ) -> Result<bool, Problem> {
        if self.would_reorder(&wiring) || self.would_leave_gaps(&wiring) {
            return Ok(false);
        }
        if let Some(added) = each(wiring.live & !self.wiring.live).next() {
            if self.has_stragglers(&wiring, added) {
                return Ok(false);
            }
            let Some(ring) = self.spare_ring(promised)? else { return Ok(false) };
            self.rings[ring].origin = Some(twin(added) as u8);
            self.ring_of[twin(added)] = ring as u8;
        }
        each(self.wiring.live & !wiring.live).for_each(|removed| self.empty_channel(removed));
        let closed = self.wiring.gates & !wiring.gates;
        self.wiring = wiring;
        each(closed).for_each(|fork| self.empty_fork(fork));
        Ok(true)
    }

    /// Whether every item on a `way` has passed its last gate, and the `emptied` stages have none at all.
    pub(in super::super) fn is_clear(&self, way: u32, emptied: u32) -> bool {
        let places = self.wiring.places_of(way);
        let is_on_way =
            |place: u8| places.checked_shr(place.into()).is_some_and(|set| set & 1 == 1);
        !self.has_any(self.wiring.places_of(emptied))
            && self.all().all(|(.., it)| !is_on_way(it.place) || it.gates_ahead(&self.wiring) == 0)
    }

    /// Whether an item could come to a gate that no longer waits for it.
    fn would_reorder(&self, wiring: &Wiring<'_>) -> bool {
        self.all().any(|(ring, number, entry)| {
            each(entry.gates_ahead(wiring)).any(|gate| number < ring.awaited[gate])
        })
    }

    /// Whether a new fork could get an item and miss a later one, which has overtaken it or is on a trip past the fork.
    fn would_leave_gaps(&self, wiring: &Wiring<'_>) -> bool {
        each(wiring.gates & !self.wiring.gates).any(|fork| {
            let leads = |place: u8| {
                wiring.reach.get(usize::from(place)).is_some_and(|set| set >> fork & 1 == 1)
            };
            let mut has_begun = false;
            self.all().any(|(ring, number, entry)| {
                has_begun &= number != ring.oldest;
                has_begun |= leads(entry.place) || entry.start.is_some_and(leads);
                has_begun && !leads(entry.place)
            })
        })
    }

    /// Whether the items of an `added` channel could overtake those of one that has been removed.
    fn has_stragglers(&self, wiring: &Wiring<'_>, added: usize) -> bool {
        self.all().any(|(ring, number, entry)| {
            number < ring.fence && entry.gates_ahead(wiring) & wiring.reach[HELD + added] != 0
        })
    }

    /// One that a removed channel has left, or else half of one of the longest. No item moves, so that has to wait until
    /// all of the ring's lie in one half.
    fn spare_ring(&mut self, promised: &[u32; MOST]) -> Result<Option<usize>, Problem> {
        let is_spare = |ring: &Ring| ring.origin.is_none() && ring.oldest == ring.next;
        if let Some(spare) = self.rings.iter().position(is_spare) {
            return Ok(Some(spare));
        }
        let longest = self.rings.iter().map(|ring| ring.len).max().unwrap_or(0);
        if self.rings.is_full() || longest < 2 {
            return match self.rings.iter().any(|ring| ring.origin.is_none()) {
                true => Ok(None),
                false if self.rings.is_full() => Err(Problem::TooLarge),
                false => Err(Problem::FewEntries),
            };
        }
        let can_halve = |ring: &&mut Ring| {
            let (used, half) = (ring.next - ring.oldest, ring.len as u64 / 2);
            let promised = ring.origin.and_then(|origin| promised.get(usize::from(origin)));
            ring.len >= (longest / 2).max(2)
                && used + u64::from(*promised.unwrap_or(&0)) <= half
                && (used == 0 || (ring.oldest ^ (ring.next - 1)) & half == 0)
        };
        let Some(ring) = self.rings.iter_mut().filter(can_halve).max_by_key(|ring| ring.len) else {
            return Ok(None);
        };
        ring.len /= 2;
        let kept = ring.oldest as usize & ring.len;
        let spare = Ring::new(ring.start + (kept ^ ring.len), ring.len);
        ring.start += kept;
        self.rings.push(spare).or(Err(Problem::TooLarge))?;
        Ok(Some(self.rings.len() - 1))
    }

    fn change_all(&mut self, mut change: impl FnMut(&mut ItemEntry<B>) -> bool) {
        for ring in 0..self.rings.len() {
            for number in self.rings[ring].oldest..self.rings[ring].next {
                let item = self.index(ring, number);
                if change(&mut self.items[item]) {
                    self.enqueue(item, self.items[item].place.into());
                }
            }
        }
    }

    /// What a channel holds goes on to where it has led.
    fn empty_channel(&mut self, channel: usize) {
        while let Some(item) = self.dequeue(HELD + channel) {
            self.cross(item, channel);
        }
        self.channels[channel] = Channel::default();
        for ring in &mut self.rings {
            ring.origin.take_if(|origin| usize::from(*origin) == twin(channel));
            ring.fence = ring.next;
        }
        self.change_all(|entry| {
            entry.via = if usize::from(entry.via) == channel { NOWHERE } else { entry.via };
            false
        });
    }

    /// An output has lost its last twin, so its items need no longer wait for each other.
    fn empty_fork(&mut self, fork: usize) {
        self.change_all(|entry| {
            entry.passed &= !(1 << fork);
            usize::from(entry.place) == fork && core::mem::take(&mut entry.is_at_gate)
        });
        self.at_gate[fork] = 0;
        self.rings.iter_mut().for_each(|ring| ring.awaited[fork] = 0);
        while let Some(main) = self.wiring.outlets[fork - FORK].main
            && let Some(item) = self.dequeue(fork)
        {
            self.enter(item, main.into());
        }
    }
}
