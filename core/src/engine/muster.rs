//! Between the engine and the agreement on who is left.
//!
//! The rest of the engine reaches this, `calling` and `hanging_up` only through function pointers that the
//! first shrink sets, so a program that never shrinks does not link them.

use super::calling::Calling;
use super::channel::{Standing, Step};
use super::inbox::Record;
use super::list::NIL;
use super::slot::{Fault, Phase};
use super::{Machine, PeerEntry, Stage, State};
use crate::recovery::agreement::{Own, Voter};
use crate::transport::Profile;
use crate::wire::codec::Wire;
use crate::wire::frame::{Context, Frame, Spoilage};
use crate::wire::handshake::Identity;
use crate::wire::word::{Fate, Terms, WORD_LEN, Word};
use crate::{Cause, Error, Instant, Rank, Result};

pub(super) struct Hooks {
    review: fn(&mut Machine<'_>, Instant),
    pub(super) write: fn(&mut Machine<'_>, u32),
    pub(super) on_word: fn(&mut Machine<'_>, u32, &[u8; WORD_LEN]) -> Result<(), Cause>,
    /// A peer has proved itself. Returns whether the handshake goes on.
    pub(super) vet: fn(&mut Machine<'_>, u32, &Identity) -> Result<bool, Cause>,
    pub(super) sweep: fn(&mut Machine<'_>),
    take_leave: fn(&mut Machine<'_>),
    pub(super) is_neighbour: fn(&mut Machine<'_>, u32) -> bool,
    /// Gives up a channel on which this rank has asked to hang up.
    pub(super) retire: fn(&mut Machine<'_>, u32),
}

static HOOKS: Hooks = Hooks {
    review,
    write,
    on_word,
    vet: |machine, channel, other| machine.vet(channel, other),
    sweep: |machine| machine.sweep(None),
    take_leave: |machine| {
        if !machine.own().is_busy() {
            machine.enter(false);
            machine.state.muster.stir();
        }
    },
    is_neighbour: |machine, rank| machine.is_neighbour(rank),
    retire: |machine, channel| machine.finish_hanging_up(channel),
};

pub(super) struct Muster {
    pub(super) hooks: Option<&'static Hooks>,
    pub(super) own: Own,
    /// When it next needs a review: at once, after news.
    pub(super) due_at: Instant,
    /// The program has not been given the latest verdict.
    is_uncollected: bool,
    pub(super) has_rejoined: bool,
    /// Who has said that this rank is voted out.
    pub(super) expelled_by: Option<Rank>,
    pub(super) calling: Calling,
    /// The channel that was last asked to hang up.
    pub(super) victim: u32,
}

impl Muster {
    pub(super) const NEW: Self = Self {
        hooks: None,
        own: Own::NEW,
        due_at: Instant::NEVER,
        is_uncollected: false,
        has_rejoined: false,
        expelled_by: None,
        calling: Calling::NEW,
        victim: 0,
    };

    pub(super) fn stir(&mut self) {
        if self.hooks.is_some() {
            self.due_at = Instant::ZERO;
        }
    }

    /// Whether a communicator of the living is being made.
    pub(super) fn is_making(&self) -> bool {
        self.own.is_busy() || self.is_uncollected
    }

    /// Whether the program's wait for a verdict is over.
    pub(super) fn has_outcome(&self) -> bool {
        !self.own.is_busy() || self.expelled_by.is_some() || self.calling.has_given_up
    }
}

/// What the rest of the engine calls.
impl Machine<'_> {
    pub(super) fn review_muster(&mut self, now: Instant) {
        self.state.muster.due_at = Instant::NEVER;
        if let Some(hooks) = self.state.muster.hooks.filter(|_| self.state.stage != Stage::Closing)
        {
            (hooks.review)(self, now);
        }
    }

    /// Whatever waits for a peer that has entered would do so for ever, since that one waits for this rank.
    pub(super) fn on_stand(&mut self, channel: u32, step: u32) {
        let (peer, own) = (self.channel(channel).peer, self.state.muster.own);
        own.hear(&mut self.peer(peer).seat, step);
        if self.is_shrinking(peer) {
            self.fail_all(Fault::Shrinking, &|slot| slot.peer == peer && slot.is_unmatched());
        }
        self.mark_dirty(channel);
        self.state.muster.stir();
    }

    /// Whether `peer` waits for this rank to shrink the job too.
    #[doc(hidden)]
    pub fn is_shrinking(&self, peer: u32) -> bool {
        let own = &self.state.muster.own;
        let PeerEntry { seat, finished, .. } = &self.peers[peer as usize];
        peer != self.state.rank && !finished && own.is_awaited_by(seat)
    }

    pub(super) fn has_lost_any(&self) -> bool {
        self.spoilage(Context::JOB.collective()).is_some()
    }

    /// Once the job has shrunk, an agreement takes the place of its last barrier. Returns whether it does.
    pub(crate) fn take_leave(&mut self) -> bool {
        let hooks = self.state.muster.hooks.filter(|_| self.has_shrunk());
        hooks.map(|hooks| (hooks.take_leave)(self)).is_some()
    }

    pub(crate) fn has_shrunk(&self) -> bool {
        self.state.muster.own.has_verdict()
    }
}

/// What the operations call.
impl Machine<'_> {
    pub(crate) fn has_rejoined(&self) -> bool {
        self.state.muster.has_rejoined
    }

    /// Enters an agreement, unless the outcome of an earlier one is still to be collected.
    pub(crate) fn enter_muster(&mut self, profile: Profile, admits: bool) -> Result<()> {
        if admits && self.state.notes.regions > 0 {
            return Err(Error::Usage(
                "a rank that comes back knows no window or shared memory: drop them before `regroup`",
            ));
        }
        self.expect_knocks();
        if !self.state.muster.is_making() {
            let Profile { scratch, connections, knows_hosts, is_crowded, .. } = profile;
            let run = self.state.run;
            self.state.muster.own.terms =
                Terms { run, scratch, connections, knows_hosts, is_crowded };
            self.state.muster.calling.forget_inquiries();
            self.enter(admits);
        }
        Ok(())
    }

    pub(crate) fn expect_knocks(&mut self) {
        self.state.muster.hooks = Some(&HOOKS);
        self.state.muster.stir();
    }

    /// The job's ranks that the verdict has kept, in order.
    #[doc(hidden)]
    pub fn survivors(&self) -> impl Iterator<Item = u32> {
        (0..self.state.size).filter(|&rank| self.peers[rank as usize].seat.fate != Fate::Out)
    }

    /// The context of those, and the job's profile.
    pub(crate) fn verdict(&self) -> Result<(Context, Profile)> {
        let Muster { own, expelled_by, .. } = &self.state.muster;
        let Terms { scratch, connections, knows_hosts, is_crowded, .. } = own.terms;
        match *expelled_by {
            Some(rank) => Err(Error::Lost { rank, cause: Cause::Expelled }),
            None if own.is_busy() => Err(Error::Timeout),
            None => Ok((
                self.context_of_survivors(),
                Profile { knows_hosts, is_crowded, ..Profile::new(scratch, connections) },
            )),
        }
    }

    /// Each leader makes at most one verdict in an era.
    fn context_of_survivors(&self) -> Context {
        let own = &self.state.muster.own;
        Context::of_survivors(
            (own.era() / 4).wrapping_mul(self.state.size).wrapping_add(own.leader),
        )
    }

    pub(crate) fn collect_verdict(&mut self) {
        self.state.muster.is_uncollected = false;
    }

    /// Forgets every peer and all that has been said, before a rank has begun its program.
    pub(crate) fn start_over(&mut self) {
        for id in self.channel_ids().skip(1) {
            if self.channel(id).is_connected() {
                self.link.close(crate::transport::ChannelId(id));
            }
        }
        let calling = self.state.muster.calling.renewed();
        *self.state =
            State { handshakes: self.state.handshakes, ..self.state.renewed(self.link.now()) };
        self.state.muster.calling = calling;
        self.clear_tables();
        self.expect_knocks();
    }

    /// Why the roll call has taken too long, as far as this rank can tell.
    pub(crate) fn absentee(&self) -> Error {
        let wanted = self.peers.iter().position(|peer| peer.standing == Standing::Wanted);
        wanted.map_or(Error::Timeout, |rank| Error::Lost {
            rank: Rank(rank as u32),
            cause: Cause::Absent,
        })
    }

    /// Whether that rank's program has returned, and this one's has not.
    fn has_left(&self, rank: u32) -> bool {
        self.has_finished(rank) && self.state.stage == Stage::Running
    }

    pub(super) fn is_neighbour(&mut self, rank: u32) -> bool {
        self.own().is_busy() && self.neighbours().contains(&Some(rank))
    }

    /// Drops the messages that a failure has left behind.
    fn sweep(&mut self, keeps: Option<Context>) {
        for id in self.channel_ids() {
            let mut from = 0;
            while let Some((at, record)) = self.inbox(id).find_from(from, Record::is_unclaimed) {
                let (context, tag) = (record.envelope.context, record.envelope.tag);
                let is_void = context.is_collective()
                    && (self.is_spoiled(context, tag) || self.is_gone(context))
                    || context.is_of_survivors() && self.sequence(context).is_none();
                from = at + record.cost() as u32;
                // A sender takes its own offer back, and a message that is still arriving goes next time.
                let is_whole = record.offer.is_none() || self.channel(id).step == Step::Dead;
                let is_kept = keeps.is_some_and(|kept| kept.number() == context.number());
                if is_void && is_whole && !is_kept && !self.channel(id).is_receiving(at) {
                    self.remove_record(id, at, record.payload());
                }
            }
        }
    }
}

fn review(machine: &mut Machine<'_>, now: Instant) {
    let (me, own) = (machine.state.rank, machine.state.muster.own);
    for rank in (0..machine.state.size).filter(|&rank| rank != me) {
        let peer = machine.peers[rank as usize];
        match peer.standing {
            // It has not been let in yet, so that rank took it for its former self.
            Standing::Lost(_) if own.is_returning => machine.revive(rank),
            _ if machine.has_left(rank) && own.is_undecided() => {
                machine.lose(rank, Cause::VotedOut);
            }
            _ => {}
        }
    }
    machine.state.muster.due_at = Instant::NEVER;
    if machine.state.muster.expelled_by.is_none() {
        machine.call_round(now);
        machine.review();
    }
    machine.make_room(now);
}

fn write(machine: &mut Machine<'_>, channel: u32) {
    let peer = machine.channel(channel).peer;
    if peer != machine.state.rank {
        machine.refuse_to_hang_up(channel);
        machine.speak(peer);
    }
}

fn on_word(machine: &mut Machine<'_>, channel: u32, bytes: &[u8; WORD_LEN]) -> Result<(), Cause> {
    let (peer, (word, _)) =
        (machine.channel(channel).peer, Word::decode(bytes).or(Err(Cause::Garbled))?);
    match word {
        Word::HangUp { .. } | Word::HungUp | Word::Stay => machine.on_hang_up(channel, word)?,
        _ if machine.has_left(peer) && machine.own().is_undecided() => {
            machine.lose(peer, Cause::VotedOut)
        }
        Word::Gone { .. } if machine.has_left(peer) => {}
        _ => machine.on_word(peer, word),
    }
    // Whom the next word is taken from depends on this one.
    machine.review();
    machine.state.muster.stir();
    Ok(())
}

impl Voter for Machine<'_> {
    fn me(&self) -> u32 {
        self.state.rank
    }

    fn ranks(&self) -> u32 {
        self.state.size
    }

    fn own(&mut self) -> &mut Own {
        &mut self.state.muster.own
    }

    fn seat(&mut self, rank: u32) -> &mut crate::recovery::agreement::Seat {
        &mut self.peer(rank).seat
    }

    fn loss(&self, rank: u32) -> Option<Cause> {
        match self.peers[rank as usize].standing {
            // What a peer thinks of this rank says nothing to a third.
            Standing::Lost(Cause::Expelled | Cause::Dismissed) => Some(Cause::VotedOut),
            Standing::Lost(cause) => Some(cause),
            _ => None,
        }
    }

    fn is_connected(&self, rank: u32) -> bool {
        self.peers[rank as usize].standing == Standing::Open
    }

    fn has_finished(&self, rank: u32) -> bool {
        self.peers[rank as usize].finished
    }

    fn shut_out(&mut self, rank: u32, cause: Cause) {
        if rank != self.state.rank {
            self.lose(rank, cause);
        }
    }

    fn revive(&mut self, rank: u32) {
        for id in self.slot_ids() {
            if self.slot(id).peer == rank && matches!(self.slot(id).phase, Phase::Stored { .. }) {
                self.conclude(id, Phase::Failed(Fault::Lost(Cause::Restarted)));
            }
        }
        let PeerEntry { channel, unreported, seat, .. } = *self.peer(rank);
        if channel != NIL {
            self.channel(channel).reset();
            self.state.connections -= 1;
        }
        self.state.unreported_losses -= u32::from(unreported);
        *self.peer(rank) = PeerEntry { seat, ..PeerEntry::EMPTY };
    }

    fn reach(&mut self, rank: u32) {
        // A rank that shrinks makes room for a connection.
        let _ = self.want(rank);
    }

    fn say(&mut self, to: u32, frame: Frame) -> bool {
        self.peer(to).open_channel().is_some_and(|channel| self.pipe(channel).put(frame))
    }

    fn prompt(&mut self, rank: u32) {
        self.peer(rank).open_channel().into_iter().for_each(|channel| self.mark_dirty(channel));
    }

    fn may_decide(&mut self) -> bool {
        self.state.stage != Stage::Running || self.has_inquired()
    }

    fn begin_era(&mut self) {
        let (me, own) = (self.state.rank, self.state.muster.own);
        for peer in self.peers.iter_mut().filter(|peer| peer.seat.fate == Fate::Out) {
            self.state.unreported_losses -= u32::from(core::mem::take(&mut peer.unreported));
        }
        if self.peer(me).seat.fate == Fate::Back {
            self.all_joined(Profile::new(own.terms.scratch, own.terms.connections), own.terms.run);
            self.state.communicators.skip_numbers(own.era());
            self.state.muster.has_rejoined = true;
        }
        if let Some(rank) = self.peers.iter().position(|peer| peer.seat.fate == Fate::Back) {
            self.spoil_all(Spoilage::Lost { rank: Rank(rank as u32), cause: Cause::Restarted });
        }
        self.state.muster.is_uncollected = true;
        (self.state.first_fault, self.state.is_witness) = (None, None);
        self.sweep(Some(self.context_of_survivors()));
    }
}
