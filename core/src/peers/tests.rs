//! The table of peers alone. Each test plays the other ranks.

use core::time::Duration;

use super::{Change, ChannelEntry, PeerEntry, PeerState, Peers, State};
use crate::connection::tests::{KEY, bare, frame};
use crate::connection::{JobStage, Step};
use crate::link::scripted::Scripted;
use crate::link::{ChannelId, Incoming, LinkError};
use crate::vocabulary::{Cause, Config, Instant, Key, Profile, Rank};
use crate::wire::frame::{Code, Frame, SLACK};
use crate::wire::handshake::{ANYONE, GREETING_LEN, Greeting, Identity, PROOF_LEN};

pub(crate) const BUFFER: usize = 128;
const RUN: u32 = 77;

/// A rank, up to this layer. Its liveness time is 1 s, and so a tick 125 ms.
pub(crate) struct Rig {
    pub(crate) link: Scripted,
    pub(crate) state: State,
    table: Vec<PeerEntry>,
    channels: Vec<ChannelEntry>,
    bytes: Vec<u8>,
}

impl Rig {
    /// Its bootstrap is over. It has room for so many `connections`, and grants each `credit`.
    pub(crate) fn new(rank: u32, size: u32, connections: u32, credit: u32) -> Self {
        let mut config = Config::new(Rank(rank), size, KEY, 1);
        (config.liveness, config.join_timeout) =
            (Some(Duration::from_secs(1)), Duration::from_secs(5));
        let channels = connections as usize + 2;
        let mut rig = Self {
            link: Scripted::default(),
            state: State::new(&config, credit, &mut Scripted::default()),
            table: vec![PeerEntry::EMPTY; size as usize],
            channels: vec![ChannelEntry::EMPTY; channels],
            bytes: vec![0; channels * 2 * (BUFFER + SLACK)],
        };
        rig.peers().clear();
        let profile = Profile { knows_hosts: true, ..Profile::new(16, connections) };
        rig.peers().all_joined(profile, RUN);
        rig
    }

    pub(crate) fn peers(&mut self) -> Peers<'_> {
        let Self { link, state, table, channels, bytes } = self;
        Peers { link, state, table, channels, bytes, buffers: [(BUFFER + SLACK) as u32; 2] }
    }

    /// Opens the next channel, with no handshake.
    pub(crate) fn connect(&mut self, peer: u32) {
        let (ChannelId(id), is_in_place) =
            (self.peers().connect_directly(Rank(peer)), self.link.is_in_place);
        self.peers().channel(id).stream.is_in_place = is_in_place;
        self.link.pipe(id).is_open = true;
    }

    pub(crate) fn take_news(&mut self) {
        let mut peers = self.peers();
        while let Some(ChannelId(id)) = peers.link.ready() {
            if peers.take_news(id) {
                peers.mark_readable(id);
            }
        }
    }

    fn poll(&mut self) {
        self.take_news();
        let mut peers = self.peers();
        peers.accept_incoming();
        while let Some(id) = peers.next_readable() {
            read(&mut peers, id).unwrap_or_else(|cause| peers.drop_channel(id, cause));
        }
        while let Some(id) = peers.next_dirty() {
            match peers.channel(id).step {
                Step::Free | Step::Dead => {}
                Step::Open => {
                    peers.connection(id).write_due((JobStage::Running, 0), true);
                    peers.connection(id).flush();
                }
                _ => peers.write_handshake(id),
            }
        }
    }

    fn pass(&mut self, millis: u32) {
        for _ in 0..millis {
            let now = self.link.now.plus_millis(1);
            self.link.now = now;
            if now >= self.state.redial_at {
                self.peers().redial();
            }
            if now >= self.state.ticker.next() {
                self.peers().tick(now, false);
            }
            self.poll();
        }
    }

    fn send(&mut self, id: u32, bytes: &[u8]) {
        self.link.send(id, bytes);
        self.poll();
    }

    fn dial(&mut self, peer: u32) {
        assert!(self.peers().want(peer));
        self.poll();
    }

    fn ring(&mut self) {
        self.link.callers.push_back(Incoming::Stranger);
        self.poll();
    }

    /// What `rank` says of itself, when it has dialled this one.
    fn caller(&self, rank: u32) -> Identity {
        Identity { rank, target: self.state.me.identity.rank, ..self.state.me.identity }
    }

    /// The same, when this one has dialled it.
    fn called(&self, rank: u32) -> Identity {
        Identity { target: ANYONE, ..self.caller(rank) }
    }

    /// Plays the other end of a handshake, and returns what is written after this rank's proof.
    fn prove_with(&mut self, id: u32, other: Identity, key: &Key) -> Vec<u8> {
        let ours = Greeting(self.link.take(id).try_into().expect("a greeting"));
        let theirs = Greeting::new(key, other.rank, other.incarnation, id);
        let other = Identity { sealing: other.sealing.on_path(true), ..other };
        self.send(id, &[&theirs.0[..], &other.prove(&[], key, &theirs, &ours)].concat());
        self.link.take(id).get(PROOF_LEN..).unwrap_or_default().to_vec()
    }

    fn prove(&mut self, id: u32, other: Identity) -> Vec<u8> {
        self.prove_with(id, other, &KEY)
    }

    fn changes(&mut self) -> Vec<(u32, Change)> {
        core::iter::from_fn(|| self.peers().next_change()).collect()
    }

    fn open_pipes(&self) -> Vec<u32> {
        (0..).zip(&self.link.pipes).filter(|(_, pipe)| pipe.is_open).map(|(id, _)| id).collect()
    }
}

fn read(peers: &mut Peers<'_>, id: u32) -> Result<(), Cause> {
    while let Some(other) = peers.advance_handshake(id)? {
        if !peers.on_probe(id, &other) {
            peers.admit(id, &other);
        }
    }
    while peers.channel(id).is_open() {
        if let Ok(frame) = Frame::decode(peers.connection(id).input()) {
            peers.connection(id).consume(frame.header_len());
            peers.on_frame(id, &frame)?;
        } else if !peers.connection(id).fill()? {
            break;
        }
    }
    Ok(())
}

/// Rank 1 of 4.
fn rig() -> Rig {
    Rig::new(1, 4, 3, 400)
}

/// The same, with rank 2 on channel 1.
fn connected() -> Rig {
    let mut rig = rig();
    rig.dial(2);
    assert_eq!(rig.prove(1, rig.called(2)), bare(Code::Start));
    assert_eq!(rig.changes(), [(2, Change::OPENED)]);
    rig
}

fn refusal(cause: Cause) -> Vec<u8> {
    frame(Code::Refuse, cause as usize, ())
}

#[test]
fn a_peer_is_dialled_once_and_only_when_it_is_wanted() {
    let mut rig = connected();
    rig.dial(2);
    rig.dial(1);
    assert_eq!((&rig.link.dials[..], rig.table[2].open_channel()), (&[(1, 2)][..], Some(1)));
}

#[test]
fn what_has_gathered_is_due_at_once() {
    let mut rig = connected();
    assert_ne!(rig.state.poll_at(), Instant::ZERO);
    rig.peers().mark_dirty(1);
    assert_eq!(rig.state.poll_at(), Instant::ZERO);
}

#[test]
fn the_higher_rank_waits_for_start() {
    let mut rig = rig();
    rig.dial(0);
    assert_eq!(rig.prove(1, Identity { credit: 99, ..rig.called(0) }), []);
    assert_eq!(rig.changes(), []);
    rig.send(1, &bare(Code::Start));
    assert_eq!(rig.changes(), [(0, Change::OPENED)]);
    assert_eq!(rig.peers().channel(1).credit.left, 99);
}

#[test]
fn of_crossing_dials_the_lower_rank_takes_the_first_that_passes() {
    let mut rig = rig();
    rig.dial(2);
    rig.ring();
    assert_eq!(rig.prove(2, rig.caller(2)), bare(Code::Start));
    assert_eq!((rig.open_pipes(), rig.table[2].open_channel()), (vec![2], Some(2)));

    let mut rig = connected();
    rig.ring();
    assert_eq!(rig.prove(2, rig.caller(2)), []);
    assert_eq!((rig.open_pipes(), rig.changes(), rig.state.connections), (vec![1], vec![], 1));
}

#[test]
fn of_crossing_dials_the_higher_rank_takes_the_one_with_start() {
    for (chosen, other) in [(1, 2), (2, 1)] {
        let mut rig = rig();
        rig.dial(0);
        rig.ring();
        rig.prove(1, rig.called(0));
        rig.prove(2, rig.caller(0));
        rig.link.hang_up(other);
        rig.send(chosen, &bare(Code::Start));
        rig.pass(100);
        assert_eq!((rig.open_pipes(), rig.changes()), (vec![chosen], vec![(0, Change::OPENED)]));
        assert_eq!((rig.link.dials.len(), rig.state.connections), (1, 1));
    }
}

#[test]
fn a_dial_that_is_closed_is_repeated_after_a_pause() {
    let mut rig = rig();
    rig.dial(2);
    rig.link.hang_up(1);
    rig.pass(5);
    assert_eq!(rig.link.dials.len(), 1);
    rig.pass(10);
    assert_eq!(rig.prove(1, rig.called(2)), bare(Code::Start));
}

#[test]
fn a_dial_that_gets_nowhere_is_made_anew() {
    let mut rig = rig();
    (rig.state.me.identity.liveness, rig.link.is_down) = (10_000, true);
    rig.dial(2);
    rig.pass(1500);
    assert_eq!(rig.link.dials.len(), 1);
    rig.link.is_down = false;
    rig.pass(300);
    assert_eq!(rig.prove(1, rig.called(2)), bare(Code::Start));
}

#[test]
fn a_peer_that_never_answers_is_absent_in_the_bootstrap_and_silent_after_it() {
    for (run, patience, cause) in [(0, 5000, Cause::Absent), (RUN, 1000, Cause::Silent)] {
        let mut rig = rig();
        (rig.state.me.identity.run, rig.link.dial_error) = (run, Some(LinkError::Closed));
        rig.dial(2);
        rig.pass(patience);
        assert_eq!(rig.changes(), []);
        rig.pass(125);
        assert_eq!((rig.table[2].loss(), rig.state.connections), (Some(cause), 0));
        assert!((10..100).contains(&rig.link.dials.len()));
    }
}

#[test]
fn after_the_bootstrap_a_wrong_key_only_explains_why_no_dial_gets_through() {
    let mut rig = rig();
    rig.dial(2);
    rig.prove_with(1, rig.called(2), &Key::new([8; 32]));
    rig.pass(500);
    assert!(rig.table[2].loss().is_none() && rig.link.dials.len() > 1);
    rig.pass(750);
    assert_eq!(rig.table[2].loss(), Some(Cause::WrongKey));
}

#[test]
fn a_dial_that_cannot_succeed_loses_the_peer_at_once() {
    let mut rig = rig();
    rig.dial(0);
    rig.prove(1, rig.called(0));
    rig.send(1, &refusal(Cause::Full));
    rig.link.dial_error = Some(LinkError::Unreachable);
    rig.dial(3);
    let causes = [Cause::Full, Cause::Unreachable];
    assert_eq!([0, 3].map(|peer| rig.table[peer].loss()), causes.map(Some));
    assert_eq!(rig.changes(), [0, 3].map(|peer| (peer, Change::LOST)));
    assert_eq!((rig.open_pipes(), rig.state.connections), (vec![], 0));
}

#[test]
fn a_stranger_has_no_bearing_on_the_rank_that_it_claims_to_be() {
    let mut rig = connected();
    rig.ring();
    rig.prove_with(2, Identity { incarnation: 5, ..rig.caller(2) }, &Key::new([8; 32]));
    rig.ring();
    rig.send(2, &[0xff; GREETING_LEN]);
    assert_eq!((rig.open_pipes(), rig.changes()), (vec![1], vec![]));
}

#[test]
fn a_silent_stranger_makes_way_for_a_peer() {
    let mut rig = Rig::new(1, 4, 1, 0);
    (0..2).for_each(|_| rig.ring());
    rig.dial(2);
    assert_eq!(rig.link.dials, []);
    rig.pass(400);
    assert_eq!(rig.prove(1, rig.called(2)), bare(Code::Start));
    for _ in 0..2 {
        rig.send(1, &frame(Code::Beat, 0, 0u32));
        rig.pass(375);
    }
    assert_eq!(rig.open_pipes(), [1]);
}

#[test]
fn the_limit_of_connections_holds_for_dials_and_callers() {
    let mut rig = Rig::new(1, 4, 1, 0);
    rig.connect(0);
    assert!(!rig.peers().want(2));
    rig.ring();
    assert_eq!(rig.prove(2, rig.caller(3)), refusal(Cause::Full));
    assert_eq!((rig.open_pipes(), rig.table[3].standing), (vec![1], PeerState::Idle));
}

#[test]
fn a_lost_peer_keeps_its_channel_until_that_is_freed_and_is_not_let_back_in() {
    let mut rig = connected();
    rig.link.hang_up(1);
    rig.ring();
    assert_eq!(
        (rig.changes(), rig.table[2].loss()),
        (vec![(2, Change::LOST)], Some(Cause::Closed))
    );
    assert_eq!(rig.prove(2, rig.caller(2)), refusal(Cause::Dismissed));
    assert_eq!((rig.peers().channel(1).step, rig.state.connections), (Step::Dead, 1));

    rig.peers().free_channel(1);
    rig.peers().revive(2);
    rig.ring();
    assert_eq!(rig.prove(1, rig.caller(2)), bare(Code::Start));
    assert_eq!((rig.changes(), rig.state.connections), (vec![(2, Change::OPENED)], 1));
}

#[test]
fn a_peer_that_calls_in_a_new_life_has_restarted() {
    let mut rig = connected();
    rig.ring();
    let answer = rig.prove(2, Identity { incarnation: 5, ..rig.caller(2) });
    assert_eq!((answer, rig.table[2].loss()), (refusal(Cause::Dismissed), Some(Cause::Restarted)));
    assert_eq!(rig.open_pipes(), []);
}

#[test]
fn heartbeats_keep_a_peer_until_they_stop() {
    let (mut rig, beat) = (connected(), frame(Code::Beat, 0, 0u32));
    for _ in 0..8 {
        rig.send(1, &beat);
        rig.pass(125);
        rig.link.expect(1, core::slice::from_ref(&beat));
    }
    rig.link.dial_error = Some(LinkError::Closed);
    rig.pass(1125);
    assert_eq!(rig.changes(), []);
    rig.pass(125);
    assert_eq!((rig.table[2].loss(), rig.open_pipes()), (Some(Cause::Silent), vec![]));
    assert!(rig.link.take(1).ends_with(&refusal(Cause::Unheard)));
}

#[test]
fn an_overdue_peer_that_answers_a_call_has_twice_the_time() {
    for (incarnation, patience, cause) in [(1, 2250, Cause::Blocked), (5, 1125, Cause::Silent)] {
        let mut rig = connected();
        rig.pass(750);
        assert_eq!(rig.link.dials, [(1, 2), (2, 2)]);
        assert_eq!(rig.prove(2, Identity { incarnation, ..rig.called(2) }), []);
        assert_eq!(rig.open_pipes(), [1]);
        rig.pass(patience + 125 - 750);
        assert_eq!(rig.changes(), []);
        rig.pass(125);
        assert_eq!(rig.table[2].loss(), Some(cause));
    }
}

#[test]
fn so_has_one_that_calls_because_it_hears_nothing() {
    let mut rig = connected();
    rig.pass(250);
    rig.ring();
    assert_eq!(rig.prove(2, Identity { flags: 1, ..rig.caller(2) }), []);
    rig.pass(2000);
    assert_eq!((rig.changes(), rig.open_pipes(), rig.link.dials.len()), (vec![], vec![1], 1));
}

#[test]
fn the_ranks_of_a_host_are_lost_together_only_if_nothing_answers_there() {
    let losses = |is_down, dial_error| {
        let mut rig = connected();
        (rig.link.shared_host, rig.link.is_down, rig.link.dial_error) =
            (Some(2), is_down, dial_error);
        rig.pass(1375);
        let called_both = [2, 3].map(|rank| rig.link.dials[1..].iter().any(|it| it.1 == rank));
        ([0, 2, 3].map(|peer| rig.table[peer].loss()), called_both)
    };
    let silent = Some(Cause::Silent);
    assert_eq!(losses(true, None), ([None, silent, silent], [true; 2]));
    assert_eq!(losses(false, None), ([None, silent, None], [true, false]));
    assert_eq!(losses(false, Some(LinkError::Unreachable)), ([None, silent, None], [true, false]));
}

#[test]
fn a_peer_that_has_finished_is_away_but_not_lost() {
    let mut rig = connected();
    rig.send(1, &bare(Code::Finished));
    rig.link.expect(1, &[bare(Code::Drained)]);
    assert_eq!(rig.changes(), [(2, Change::FINISHED)]);
    assert!(rig.table[2].is_away() && rig.table[2].loss().is_none());
}

#[test]
fn a_rank_that_is_closing_takes_no_callers() {
    let mut rig = rig();
    rig.state.stage = JobStage::Closing;
    rig.ring();
    assert_eq!((rig.open_pipes(), rig.link.callers.len()), (vec![], 0));
}
