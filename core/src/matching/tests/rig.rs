//! A rank up to this layer, and the frames with which a test plays its peers.

use crate::connection::tests::{frame, with_payload};
use crate::connection::{JobStage, LOOPBACK, Step};
use crate::link::scripted::Scripted;
use crate::matching::{
    BacklogEntry, Fault, Input, LaneEntry, Matching, OperationEntry, Phase, State, Table,
    TableState,
};
use crate::peers;
use crate::vocabulary::{
    Cause, Context, Element, Envelope, Intent, Origin, Outgoing, Rank, Wanted,
};
use crate::wire::frame::{
    Announcement, Chunk, Clearance, Code, Commitment, Label, Pair, Payment, Question, Transfer,
};

/// What a peer calls its side of a transfer.
pub(crate) const THEIRS: Transfer = Transfer { entry: 70, serial: 71 };

/// Of a message of bytes, on the world.
pub(crate) fn envelope(tag: u32, len: usize) -> Envelope {
    Envelope { context: Context::WORLD, tag, signature: u8::TYPE.0, len: len as u64 }
}

pub(crate) fn eager(tag: u32, payload: &[u8]) -> Vec<u8> {
    with_payload(Code::Eager, Label::of(&envelope(tag, 0)), payload)
}

pub(crate) fn request(payment: Payment, tag: u32, len: usize, send: Transfer) -> Vec<u8> {
    let body = Announcement { label: Label::of(&envelope(tag, 0)), len: len as u64, send };
    frame(Code::RequestToSend, payment as usize, body)
}

pub(crate) fn clear(send: Transfer, receive: Transfer, from: u64, upto: u64) -> Vec<u8> {
    frame(Code::ClearToSend, 0, Clearance { send, receive, from, upto })
}

/// The same, for a sender that must go back to `from`.
pub(crate) fn rewind(send: Transfer, receive: Transfer, from: u64, upto: u64) -> Vec<u8> {
    frame(Code::ClearToSend, 1, Clearance { send, receive, from, upto })
}

pub(crate) fn data(receive: Transfer, offset: u32, payload: &[u8]) -> Vec<u8> {
    with_payload(Code::Data, Chunk { receive, offset }, payload)
}

pub(crate) fn ask(tag: u32) -> Vec<u8> {
    frame(Code::Ask, 0, Question { context: Context::WORLD, tag })
}

pub(crate) fn finish(send: Transfer, receive: Transfer) -> Vec<u8> {
    frame(Code::Finish, 0, Pair { send, receive })
}

pub(crate) fn commit(receive: Transfer, tag: u32) -> Vec<u8> {
    frame(Code::Commit, 0, Commitment { receive, label: Label::of(&envelope(tag, 0)) })
}

pub(crate) fn about(code: Code, send: Transfer) -> Vec<u8> {
    frame(code, 0, send)
}

pub(crate) struct Rig {
    pub(crate) below: peers::tests::Rig,
    table: TableState,
    entries: Vec<OperationEntry>,
    state: State,
    lanes: Vec<LaneEntry>,
    backlogs: Vec<BacklogEntry>,
    /// Every unexpected queue.
    pub(crate) bytes: Vec<u8>,
}

impl Rig {
    /// `rank` of `size`, with channels from 1 on to `peers`. Each end of those grants `credit`.
    pub(crate) fn of(rank: u32, size: u32, peers: &[u32], credit: u32, is_in_place: bool) -> Self {
        let (mut below, channels) =
            (peers::tests::Rig::new(rank, size, size - 1, credit), size as usize + 1);
        below.link.is_in_place = is_in_place;
        peers.iter().for_each(|&peer| below.connect(peer));
        Self {
            below,
            table: TableState::new(),
            entries: vec![OperationEntry::EMPTY; 8],
            state: State::NEW,
            lanes: vec![LaneEntry::EMPTY; channels],
            backlogs: vec![BacklogEntry::EMPTY; size as usize],
            bytes: vec![0; channels * credit as usize],
        }
    }

    /// Rank 0 of 3, whose channels have their peers' numbers.
    pub(crate) fn new(credit: u32) -> Self {
        Self::of(0, 3, &[1, 2], credit, false)
    }

    pub(crate) fn link(&mut self) -> &mut Scripted {
        &mut self.below.link
    }

    pub(crate) fn matching(&mut self) -> Matching<'_> {
        let Self { below, table, entries, state, lanes, backlogs, bytes } = self;
        let table = Table { state: table, entries };
        Matching { peers: below.peers(), table, state, lanes, backlogs, bytes, index: None }
    }

    /// Visits each readable channel once. What is for the layers above goes `up`.
    pub(crate) fn read(
        &mut self,
        up: &mut dyn FnMut(&mut Matching<'_>, u32, Input) -> Result<(), Cause>,
    ) {
        self.below.take_news();
        let mut matching = self.matching();
        for _ in 0..matching.peers.readable_count() {
            let channel = matching.peers.next_readable().unwrap();
            let mut reading = matching.begin_reading(channel);
            while matching.peers.channel(channel).is_open() {
                let outcome = match matching.read(&mut reading).transpose() {
                    Some(input) => input.and_then(|input| up(&mut matching, channel, input)),
                    None => break,
                };
                outcome.unwrap_or_else(|cause| matching.peers.drop_channel(channel, cause));
            }
        }
    }

    pub(crate) fn flush(&mut self) {
        let mut matching = self.matching();
        while let Some(channel) = matching.peers.next_dirty() {
            if matching.peers.channel(channel).step == Step::Open {
                matching.write(channel);
                matching.peers.connection(channel).write_due((JobStage::Running, 0), true);
                matching.peers.connection(channel).flush();
                matching.wake_writer(channel);
                if channel == LOOPBACK && matching.peers.channel(channel).stream.is_readable {
                    matching.peers.mark_readable(channel);
                }
            } else if matching.peers.channel(channel).step == Step::Refusing {
                matching.peers.write_handshake(channel);
            }
        }
    }

    pub(crate) fn round(&mut self) {
        self.flush();
        self.read(&mut |_, _, _| Ok(()));
        while self.matching().next_change().is_some() {}
        self.flush();
    }

    /// These frames arrive.
    pub(crate) fn send(&mut self, channel: u32, frames: &[Vec<u8>]) {
        self.link().send(channel, &frames.concat());
        self.round();
    }

    /// Exactly these are written.
    #[track_caller]
    pub(crate) fn expect(&mut self, channel: u32, frames: &[Vec<u8>]) {
        self.flush();
        self.link().expect(channel, frames);
    }

    pub(crate) fn hang_up(&mut self, channel: u32) {
        self.link().hang_up(channel);
        (0..2).for_each(|_| self.round());
    }

    pub(crate) fn start(&mut self, from: Option<u32>, envelope: Envelope, intent: Intent) -> u32 {
        let (from, any_tag) = (from.map(Rank), envelope.tag == u32::MAX);
        let wanted = Wanted { from, envelope, any_tag, origin: Origin::NONE };
        self.matching().post(&wanted, intent).unwrap()
    }

    /// Starts a receive of up to 200 bytes. `None` selects any.
    pub(crate) fn post(&mut self, from: Option<u32>, tag: Option<u32>) -> u32 {
        self.start(from, envelope(tag.unwrap_or(u32::MAX), 200), Intent::Receive)
    }

    /// Polls a receive, and then does a round.
    pub(crate) fn poll(&mut self, id: u32, buffer: &mut [u8]) -> Phase {
        let mut matching = self.matching();
        matching.table.attend(id);
        if let Some(channel) = matching.advance_receive(id, buffer) {
            matching.resume_reading(channel, id);
        }
        self.round();
        self.phase(id)
    }

    /// The payload of a receive that can complete with what has arrived, and with the `Commit` that it asks for.
    #[track_caller]
    pub(crate) fn complete(&mut self, id: u32) -> Vec<u8> {
        let mut buffer = [0; 200];
        let is_complete = (0..9).any(|_| {
            let OperationEntry { has_all, peer, envelope, .. } = self.entries[id as usize];
            if has_all {
                self.send(peer, &[commit(self.name(id), envelope.tag)]);
            }
            self.poll(id, &mut buffer) == Phase::Complete
        });
        assert!(is_complete, "it is stuck");
        let len = self.entries[id as usize].envelope.len;
        self.matching().release(id);
        buffer[..len as usize].to_vec()
    }

    #[track_caller]
    pub(crate) fn receive(&mut self, from: Option<u32>, tag: Option<u32>) -> Vec<u8> {
        let id = self.post(from, tag);
        self.complete(id)
    }

    /// Starts a send, and polls it once.
    pub(crate) fn start_send(&mut self, to: u32, tag: u32, payload: &[u8]) -> u32 {
        let (to, envelope, origin) = (Rank(to), envelope(tag, payload.len()), Origin::NONE);
        let outgoing = Outgoing { to, envelope, synchronous: false, offset: 0, origin };
        let id = self.matching().start_send(&outgoing).unwrap();
        self.poll_send(id, payload);
        id
    }

    pub(crate) fn poll_send(&mut self, id: u32, payload: &[u8]) -> Phase {
        self.matching().table.attend(id);
        self.matching().advance_send(id, 0, payload);
        self.flush();
        self.phase(id)
    }

    /// So many milliseconds pass, in which nothing is polled.
    pub(crate) fn neglect(&mut self, millis: u32) {
        let now = self.link().now.plus_millis(millis);
        self.link().now = now;
        self.matching().pass_unpolled(now, Some(millis));
        self.round();
    }

    pub(crate) fn name(&self, id: u32) -> Transfer {
        self.entries[id as usize].name(id)
    }

    pub(crate) fn phase(&self, id: u32) -> Phase {
        self.entries[id as usize].phase
    }

    pub(crate) fn fault(&self, id: u32) -> Option<Fault> {
        (self.phase(id) == Phase::Failed).then_some(self.entries[id as usize].fault)
    }

    pub(crate) fn loss(&mut self, peer: u32) -> Option<Cause> {
        self.below.peers().peer(peer).loss()
    }
}
