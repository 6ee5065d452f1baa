//! What a rank has seen, as one number: its *identity*. A program does the same whenever it has seen the same, so two
//! ranks with one identity are in one state, by whichever runs they have come there.
//!
//! Results whose order the program cannot tell are added up, and the others are chained. A hint replaces it all.

use convoke_core::internals::Origin;

use super::setup::digest;
use super::state::{Activity, Hashes, Kind, Outcome, State};
use super::step::Id;

#[derive(Default)]
pub(super) struct History {
    pub(super) identity: u64,
    /// What has ended within a `test` that is not over.
    pub(super) unseen: u64,
    /// Some of that is a plain operation, which `is_finished` shows even if the test fails.
    pub(super) is_visible: bool,
    /// The collectives that it has begun, which no hint makes the engine forget.
    pub(super) collectives: u64,
    /// Ranks that are like others stand in the identity by their places here.
    pub(super) named: Vec<usize>,
    /// Counts the operations that it starts with this identity, unless that depends on the order of steps.
    starts: Option<u64>,
    /// The line of its latest hint.
    hint: Option<Origin>,
}

/// If the hints are right, all ranks in one `situation` do the same `behaviour`, in every run.
pub(super) struct Claim {
    pub(super) situation: u64,
    pub(super) behaviour: u64,
    pub(super) rank: usize,
    /// The operation that it starts, unless it ends.
    pub(super) serial: Option<usize>,
    pub(super) hint: Option<Origin>,
}

impl History {
    pub(super) fn new(identity: u64) -> Self {
        Self { identity, starts: Some(0), ..Self::default() }
    }

    /// A loop's first turn may start more than its later ones.
    pub(super) fn idle(&mut self, identity: u64) {
        (self.identity, self.starts) = (identity, None);
    }
}

impl State {
    /// How `peer` stands in the identity of `rank`.
    fn alias(&mut self, rank: usize, peer: usize) -> u64 {
        let named = &mut self.members[rank].history.named;
        match self.setup.classes.of(peer) {
            _ if peer == rank => u64::MAX,
            None => peer as u64,
            Some(class) => {
                let place = named.iter().position(|&other| other == peer).unwrap_or(named.len());
                named.extend((place == named.len()).then_some(peer));
                digest((class, place))
            }
        }
    }

    fn has_racing_request(&self, rank: usize) -> bool {
        self.members[rank].futures > 0 && self.setup.refinements.steps_race
    }

    fn claim(&mut self, rank: usize, serial: Option<usize>, behaviour: u64) {
        let History { identity, starts, hint, .. } = &mut self.members[rank].history;
        let is_hinted = hint.is_some() || !self.setup.classes.0.is_empty();
        if let Some(count) = starts.as_mut().filter(|_| is_hinted) {
            let situation = digest((*identity, *count));
            self.claims.push(Claim { situation, behaviour, rank, serial, hint: *hint });
            *count = count.wrapping_add(1);
        }
    }

    /// Names the operation that has just started. It `begins` a collective, or is a later part of one, or of none.
    pub(super) fn note_start(&mut self, id: Id, begins: bool) {
        let operation = self.get(id);
        let (owner, collective, arguments) =
            (operation.owner, operation.collective(), operation.hashes.arguments);
        let acts = operation.outgoing().is_some()
            || matches!(operation.kind, Kind::Agreement | Kind::Request);
        let peer = operation.transfer().and_then(|transfer| transfer.peer()).map(|it| it.index());
        let role = peer.map(|peer| (peer != id.rank).then(|| self.setup.classes.role(peer)));
        let alias = peer.filter(|_| collective.is_none()).map(|peer| self.alias(id.rank, peer));

        let member = &mut self.members[id.rank];
        let mut base = if owner.is_some() { 0 } else { member.history.identity };
        if let Some(open) = member.open_collective(collective) {
            if begins {
                open.hashes.name = digest((base, collective));
            }
            base = digest((open.hashes.name, peer));
        }
        let mut name = digest((base, arguments, alias));
        let is_taken = |name| {
            member.live().any(|(_, other)| (other.hashes.name, other.owner) == (name, owner))
        };
        while is_taken(name) {
            name = digest(name);
        }
        member.operations[id.serial].hashes.name = name;
        if begins {
            let collectives = &mut member.history.collectives;
            *collectives = collectives.wrapping_add(digest(collective));
        }
        if collective.is_none() || begins {
            // A collective's first transfer depends on the rank's place in it.
            let behaviour = if begins { 0 } else { digest((arguments, role)) };
            self.claim(id.rank, Some(id.serial), behaviour);
        }
        if owner.is_none() && if collective.is_some() { begins } else { acts } {
            let identity = &mut self.members[id.rank].history.identity;
            *identity = identity.wrapping_add(name);
            self.act(id.rank);
        }
    }

    /// The operation has given its `outcome`, which is neither a miss nor the end of a timer.
    pub(super) fn note_result(&mut self, id: Id, outcome: &Outcome) {
        let message = self.get(id).message.filter(|_| outcome.is_ok());
        let is_in_collective = self.get(id).collective().is_some();
        let got = message.map(|message| {
            let Hashes { arguments, content, .. } = self.get(message).hashes;
            let source = if is_in_collective { 0 } else { self.alias(id.rank, message.rank) };
            (source, arguments, content)
        });
        let (operation, error) = (self.get(id), outcome.err().map(|error| format!("{error:?}")));
        let result = digest((operation.hashes.name, operation.hashes.content, got, error));
        let (owner, collective) = (operation.owner, operation.collective());
        let (is_ordered, is_racing) = (operation.is_ordered, operation.is_racing);
        let is_plain = collective.is_none() && !matches!(operation.kind, Kind::Request);
        let add = |sum: &mut u64| *sum = sum.wrapping_add(result);

        // A request's body sees each of its results, although the program only tests.
        let has_body = self.has_racing_request(id.rank);

        self.results += 1;
        let member = &mut self.members[id.rank];
        member
            .open_collective(collective)
            .into_iter()
            .for_each(|open| add(&mut open.hashes.content));
        if let Some(request) = owner {
            member.history.starts = None;
            return add(&mut member.operations[request].hashes.content);
        }
        let (mut is_alone, is_told) = (true, is_racing || has_body || member.awaits_several());
        for &serial in &member.live {
            let other = &mut member.operations[serial];
            if other.is_attended && other.owner.is_none() && !matches!(other.kind, Kind::Timer(_)) {
                is_alone = false;
                if !is_told {
                    add(&mut other.hashes.siblings);
                }
            }
        }
        let is_unseen = member.activity == Activity::Testing && !is_told;
        let history = &mut member.history;
        history.starts = (!is_unseen && (is_ordered || is_alone)).then_some(0);
        match (is_unseen, is_ordered) {
            (true, _) => {
                history.is_visible |= is_plain;
                return add(&mut history.unseen);
            }
            (_, true) => history.identity = digest((history.identity, result)),
            (_, false) => add(&mut history.identity),
        }
        member.streak.end();
    }

    /// A `test` has succeeded, or the rank has given up on what it has tested.
    pub(super) fn note_sight(&mut self, rank: usize) {
        let member = &mut self.members[rank];
        let history = &mut member.history;
        history.is_visible = false;
        if history.unseen != 0 {
            history.identity = digest((history.identity, std::mem::take(&mut history.unseen)));
            history.starts = Some(0);
            member.streak.end();
        }
    }

    pub(super) fn note_ending(&mut self, rank: usize, activity: Activity) {
        if activity != Activity::Crashed {
            self.claim(rank, None, digest(activity));
            self.act(rank);
        }
    }

    /// The program says that its state at that line has this `hash`.
    pub(super) fn note_hint(&mut self, rank: usize, hash: u64, origin: Origin) {
        // A join that is held must lead to the same state in each of its orders.
        self.record(hash);
        let has_body = self.has_racing_request(rank);
        let member = &mut self.members[rank];
        // Other tasks of the rank would have states of their own.
        let has_tasks = has_body
            || member.running.is_some()
            || member.has_branches && member.awaited().next().is_some();
        if has_tasks {
            return;
        }
        // No program can see how far its operations have got.
        let siblings = member.live().map(|(_, operation)| operation.hashes.siblings);
        let open_collectives = member.open_collectives.iter().map(|open| digest(open.hashes));
        let progress = siblings.chain(open_collectives).fold(0, u64::wrapping_add);
        let identity = digest((hash, origin, self.setup.classes.role(rank), progress));
        let (mut names_any, mut live) = (progress != 0, 0);
        for (place, &serial) in member.live.iter().enumerate() {
            let operation = &mut member.operations[serial];
            names_any |= operation.hashes.content != 0;
            if operation.owner.is_none() {
                operation.hashes.name = digest((identity, place));
                live = digest((live, operation.hashes.arguments));
            }
        }
        let history = &mut member.history;
        (history.identity, history.unseen, history.is_visible) = (identity, 0, false);
        (history.starts, history.hint) = (Some(live), Some(origin));
        if !names_any {
            history.named.clear();
        }
        self.hints += 1;
        self.note_hint_in_streak(rank);
    }
}
