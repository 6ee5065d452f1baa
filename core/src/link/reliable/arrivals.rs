//! What a datagram means, and which connection it is for.

use bytemuck::bytes_of;

use super::congestion::after;
use super::connection::Phase;
use super::{Datagrams, Fragments, Table};
use crate::vocabulary::Mac;
use crate::vocabulary::linking::LONG_BROADCASTS;
use crate::wire::datagram::{
    ACCEPT, Accept, CAST, Cast, LEAST_MTU, NOTHING, OPEN, Open, Packets, REFUSAL, RESET, Refusal,
    Reset, SEGMENT, Segment, Signer, Terms, VERSION, digest, echo, header,
};
use crate::{Cause, Instant};

/// What is sent back at once. None is longer than what it answers, but to a holder of the key.
pub(super) type Reply = heapless::Vec<u8, LEAST_MTU>;

/// A datagram that has arrived, and what is needed to make sense of it.
pub(super) struct Arrival<'a, A> {
    pub(super) from: A,
    pub(super) datagram: &'a [u8],
    pub(super) now: Instant,
    pub(super) signer: &'a Signer,
    pub(super) terms: &'a Terms,
    pub(super) casts: &'a Packets,
    pub(super) reply: &'a mut Reply,
}

impl<A> Arrival<'_, A> {
    #[inline(never)]
    fn answer(&mut self, header: &[u8], trailer: &[u8]) {
        for part in [header, trailer] {
            let _ = self.reply.extend_from_slice(part);
        }
    }
}

/// Anything that is malformed, forged or replayed is dropped.
impl<D: Datagrams, W: Fragments<D::Address>> Table<D, W> {
    pub(super) fn take(&mut self, arrival: &mut Arrival<'_, D::Address>) -> Option<()> {
        let (body, mac) = arrival.datagram.split_last_chunk()?;
        match *body.first()? {
            OPEN => self.on_open(arrival, body, mac),
            SEGMENT.. => self.on_segment(arrival, body, mac),
            CAST if LONG_BROADCASTS.is_linked() => {
                let &Cast { id, index, .. } = header(body)?;
                let listening =
                    self.find(|state| state.id == id && state.phase == Phase::Listening)?;
                self.get(listening).on_cast(index, arrival.casts, (body, size_of::<Cast>(), mac))
            }
            _ => (0..self.unused).try_for_each(|index| self.on_answer(index, arrival, body, mac)),
        }
    }

    fn on_open(
        &mut self,
        arrival: &mut Arrival<'_, D::Address>,
        body: &[u8],
        mac: &Mac,
    ) -> Option<()> {
        // That of version 1 is shorter.
        let &Open { id, target, ref terms, .. } = header(arrival.datagram)?;
        let Arrival { from, now, signer, terms: ours, .. } = *arrival;
        let cause = if u64::from(target) != self.origin[0] {
            return None;
        } else if !(terms.oldest..=terms.newest).contains(&VERSION) {
            Cause::WrongVersion
        } else if !signer.holds(NOTHING, body, mac) {
            Cause::WrongKey
        } else {
            // Boards that have one seed and no rank yet draw the same nonces, and differ only in address.
            let index =
                self.find(|state| state.id == id && state.address == Some(from)).or_else(|| {
                    let (index, nonce) = (self.vacancy()?, self.draw(signer));
                    self.get(index).begin(Phase::Called, Some(from), id, now);
                    self.state(index).agree(nonce, (signer, ours), terms);
                    Some(index)
                })?;
            let state = Some(self.state(index)).filter(|state| state.phase == Phase::Called)?;
            let accept = Accept { code: ACCEPT, id, nonce: state.nonce, terms: *ours };
            arrival.answer(bytes_of(&accept), &signer.sign(NOTHING, bytes_of(&accept)));
            return None;
        };
        let refusal =
            Refusal { code: REFUSAL, id, cause: cause as u8, digest: digest(0, arrival.datagram) };
        arrival.answer(bytes_of(&refusal), &[VERSION]);
        None
    }

    fn on_segment(
        &mut self,
        arrival: &mut Arrival<'_, D::Address>,
        body: &[u8],
        mac: &Mac,
    ) -> Option<()> {
        let ((segment, len), now, mut is_known) = (Segment::decode(body)?, arrival.now, false);
        // Several may have the tag, but only one has the key.
        for index in 0..self.unused {
            let state = self.state(index);
            if state.phase != Phase::Free && state.id as u16 == segment.tag {
                if self.get(index).on_segment(&segment, (body, len, mac), now).is_some() {
                    return None;
                }
                // Its caller may have been accepted before, by an entry that has since made way. It is reset next.
                let state = self.state(index);
                if state.phase == Phase::Called && now >= after(state.heard, state.linger()) {
                    state.phase = Phase::Free;
                }
                is_known = true;
            }
        }
        if !is_known {
            // Anybody can have this made, so it holds only from this rank, and for that one packet.
            let (reset, implied) =
                (Reset { code: RESET, tag: segment.tag }, [arrival.terms.name, echo(mac)]);
            arrival.answer(bytes_of(&reset), &arrival.signer.sign(&implied, bytes_of(&reset)));
        }
        None
    }

    /// What may answer that connection's datagrams. It gives nothing if no other need look at it.
    fn on_answer(
        &mut self,
        index: usize,
        arrival: &Arrival<'_, D::Address>,
        body: &[u8],
        mac: &Mac,
    ) -> Option<()> {
        let (state, &Arrival { datagram, now, signer, terms, .. }) = (self.state(index), arrival);
        let is_dialling = state.phase == Phase::Dialling;
        match body[0] {
            ACCEPT if is_dialling => {
                let accept: &Accept = header(body)?;
                if { accept.id } == state.id && signer.holds(NOTHING, body, mac) {
                    state.on_accept(accept.nonce, (signer, terms), &accept.terms, now);
                }
            }
            REFUSAL if is_dialling => {
                let refusal: &Refusal = header(datagram)?;
                let open = Open { code: OPEN, id: state.id, target: state.target, terms: *terms };
                let ours =
                    || digest(digest(0, bytes_of(&open)), &signer.sign(NOTHING, bytes_of(&open)));
                // Anybody may have made it, so it can give no cause that would be acted on.
                let cause = match refusal.cause {
                    cause if cause == Cause::WrongKey as u8 => Cause::WrongKey,
                    cause if cause == Cause::WrongVersion as u8 => Cause::WrongVersion,
                    _ => return None,
                };
                if { refusal.id } == state.id && { refusal.digest } == ours() {
                    let is_old = datagram.len() == size_of::<Refusal>();
                    state.on_refusal(if is_old { Cause::OldVersion } else { cause }, now);
                }
            }
            RESET if state.phase.is_live() && { header::<Reset>(body)?.tag } == state.id as u16 => {
                let is_signed =
                    |about| about != 0 && signer.holds(&[state.peer_name, about], body, mac);
                if is_signed(state.last_echo) || is_signed(state.nonce) {
                    state.end();
                }
            }
            _ => {}
        }
        Some(())
    }
}
