//! What a datagram means, and which connection it is for.

use super::connection::Phase;
use super::{Datagrams, Fragments, Table};
use crate::link::LinkError;
use crate::wire::codec::Wire;
use crate::wire::datagram::{Header, Implied, MAX_HEADER, Packets, Signet, Terms, digest, echo};
use crate::{Cause, Instant};

/// What is sent back at once. None is longer than what it answers, but to a holder of the key.
pub(super) type Reply = (Header, Option<Implied>);

impl<D: Datagrams, W: Fragments<D::Address>> Table<D, W> {
    /// Anything that is malformed, forged or replayed is dropped.
    pub(super) fn take(
        &mut self,
        (signet, ours, casts): (&Signet, Terms, &Packets),
        from: D::Address,
        datagram: &[u8],
        now: Instant,
    ) -> Option<Reply> {
        let (header, len) = Header::decode(datagram).ok()?;
        let is_signed = |implied| signet.holds(implied, datagram);
        let (Header::Open { id, .. }
        | Header::Accept { id, .. }
        | Header::Refuse { id, .. }
        | Header::Segment { id, .. }
        | Header::Probe { id, .. }
        | Header::Reset { id }
        | Header::Cast { id, .. }) = header;
        // Boards that have one seed and no rank yet draw the same nonces, and differ only in address.
        let known =
            self.find(|entry| entry.id == id && entry.address == Some(from)).or_else(|| {
                self.find(|entry| entry.id == id).filter(|_| !matches!(header, Header::Open { .. }))
            });
        let refuse = |cause| {
            let refusal = Header::Refuse { id, cause, digest: digest([datagram, &[]]) };
            (datagram.len() > MAX_HEADER).then_some((refusal, None))
        };
        let is_our_call = |target, theirs: u64| {
            let mut bytes = [0; MAX_HEADER];
            let len = Header::Open { id, target, terms: ours }.encode(&mut bytes);
            digest([&bytes[..len], &signet.sign([0; 2], &bytes[..len])]) == theirs
        };
        match (header, known) {
            (Header::Open { target, .. }, _) if u64::from(target) != self.origin[0] => None,
            (Header::Open { terms, .. }, _)
                if terms.newest.min(ours.newest) < terms.oldest.max(ours.oldest) =>
            {
                refuse(Cause::WrongVersion)
            }
            (Header::Open { .. }, _) if !is_signed([0; 2]) => refuse(Cause::WrongKey),
            (Header::Open { terms, .. }, _) => {
                let index = known.or_else(|| {
                    let (index, nonce) = (self.vacancy()?, self.draw(signet));
                    self.get(index).begin(Phase::Called, Some(from), id, now);
                    self.get(index).agree(nonce, (signet, ours), terms);
                    Some(index)
                })?;
                let entry = self.get(index).entry;
                let accept = Header::Accept { id, nonce: entry.nonce, terms: ours };
                (entry.phase == Phase::Called).then_some((accept, Some([0; 2])))
            }
            // Anybody can have this made, so it holds only from this rank, and for that one packet.
            (Header::Segment { .. } | Header::Probe { .. }, None) => {
                Some((Header::Reset { id }, Some([ours.name, echo(datagram[len..].last_chunk()?)])))
            }
            (_, None) => None,
            (_, Some(index)) => {
                let (mut connection, spare) = self.windows.tables().open(index);
                let is_dialling = connection.entry.phase == Phase::Dialling;
                match header {
                    Header::Accept { nonce, terms, .. } if is_dialling && is_signed([0; 2]) => {
                        connection.on_accept(nonce, (signet, ours), terms, now);
                    }
                    // Anybody may have made it, so it can give no cause that would be acted on.
                    Header::Refuse {
                        cause: cause @ (Cause::WrongKey | Cause::WrongVersion),
                        digest,
                        ..
                    } if is_dialling && is_our_call(connection.entry.target, digest) => {
                        let is_old = datagram.len() == len;
                        connection.on_refusal(if is_old { Cause::OldVersion } else { cause }, now);
                    }
                    Header::Reset { .. }
                        if !is_dialling
                            && [connection.entry.last_echo, connection.entry.nonce]
                                .into_iter()
                                .any(|it| {
                                    it != 0 && is_signed([connection.entry.peer_name, it])
                                }) =>
                    {
                        connection.end(LinkError::Closed);
                    }
                    Header::Segment { packet, receipt, .. }
                    | Header::Probe { packet, receipt, .. } => {
                        let fragment = connection.on_segment(
                            (packet, receipt),
                            |packets, number| packets.open([number, 0], datagram, len, spare),
                            now,
                        )?;
                        let (receiver, window) =
                            (&mut connection.entry.receiver, &mut connection.incoming);
                        match header {
                            Header::Segment { sequence, .. } => {
                                receiver.on_fragment(window, sequence?, fragment, now)
                            }
                            _ => receiver.alarm = now,
                        }
                    }
                    Header::Cast { index, .. } => {
                        connection.on_cast(index, || casts.open([index, id], datagram, len, spare))
                    }
                    _ => {}
                }
                None
            }
        }
    }
}
