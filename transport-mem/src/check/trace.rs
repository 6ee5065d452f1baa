//! What happened in a run, in words and as a picture.

use std::fmt::Write;

use convoke_core::endpoint::{Envelope, Intent};
use convoke_core::internals::{Transfer, UNPOLLED};

use super::history::Claim;
use super::state::{Activity, Kind, Operation, OperationStage, State};
use super::step::{Action, Id};

/// Something that a person would want to know of.
#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    /// A send, or a collective's first transfer.
    Started(Id),
    Buffered(Id),
    /// A receive or probe has given its message, or any operation its error.
    Ended(Id),
    Dropped(Id),
    /// A timeout or a miss.
    Missed(Action, Id),
    /// So many more in a row.
    Idled(usize, u32),
    Performed(Id),
    Left(usize, Activity),
}

/// One line of a trace.
#[derive(Clone, Debug)]
pub(super) struct Line {
    rank: usize,
    /// What follows the rank's name.
    text: String,
    /// For a message that is received: its sender, and what it is.
    arrow: Option<(usize, String)>,
}

fn message(envelope: &Envelope) -> String {
    format!("tag {}, {} bytes", envelope.tag, envelope.len)
}

fn purpose(state: &State, id: Id) -> String {
    match state.get(id).kind {
        Kind::Transfer(transfer) => transfer.within(state.get(id).call).to_string(),
        Kind::Timer(_) => "sleep".into(),
        Kind::Agreement => "shrink the job".into(),
        Kind::Access(access) => access.to_string(),
        Kind::Yield => "go on".into(),
        Kind::Request => "see the end of a request".into(),
    }
}

fn line(state: &State, event: Event) -> Line {
    let (mut arrow, purpose) = (None, |id| purpose(state, id));
    let (rank, text) = match event {
        Event::Started(id) => match state.get(id).transfer().zip(state.get(id).call) {
            Some((transfer, call)) => (id.rank, format!("calls {call}{}", transfer.origin())),
            None => (id.rank, format!("starts to {}", purpose(id))),
        },
        Event::Buffered(id) => {
            (id.rank, format!("goes on, with a buffer, from waiting to {}", purpose(id)))
        }
        Event::Ended(id) => match (state.get(id).outcome, state.get(id).transfer()) {
            (Some(Ok(Some(arrival))), Some(Transfer::Receive(wanted, intent))) => {
                let (source, tag) = (arrival.source, arrival.envelope.tag);
                let verb = match intent {
                    Intent::Receive if arrival.taken => "receives",
                    Intent::Receive => "cannot take",
                    _ => "sees",
                };
                arrow = arrival.taken.then(|| (source.index(), message(&arrival.envelope)));
                (id.rank, format!("{verb} rank {source}'s message with tag {tag}{}", wanted.origin))
            }
            (Some(Err(error)), _) => (id.rank, format!("fails to {}: {error}", purpose(id))),
            _ => (id.rank, format!("has done waiting to {}", purpose(id))),
        },
        Event::Dropped(id) => (id.rank, format!("gives up waiting to {}", purpose(id))),
        Event::Missed(Action::Fire, id) => {
            (id.rank, format!("reaches a deadline while it waits to {}", purpose(id)))
        }
        Event::Missed(Action::Miss, id) => {
            (id.rank, format!("finds nothing on trying to {}", purpose(id)))
        }
        Event::Missed(Action::Repeat, id) => {
            (id.rank, format!("finds nothing new on going to {}", purpose(id)))
        }
        Event::Idled(rank, count) => (rank, format!("looks in vain {count} more times")),
        Event::Performed(id) => (id.rank, format!("goes to {}", purpose(id))),
        Event::Missed(_, id) => {
            (id.rank, format!("tests in vain, and still has to {}", purpose(id)))
        }
        Event::Left(rank, Activity::Returned) => (rank, "returns".into()),
        Event::Left(rank, Activity::Crashed) => (rank, "crashes".into()),
        Event::Left(rank, _) => (rank, "fails".into()),
    };
    Line { rank, text, arrow }
}

pub(super) fn lines(state: &State) -> Vec<Line> {
    state.events.iter().map(|&event| line(state, event)).collect()
}

/// What the ranks that have not ended wait for.
pub(super) fn waits(state: &State) -> Vec<Line> {
    let mut lines = Vec::new();
    for (rank, member) in state.members.iter().enumerate().filter(|(_, m)| !m.activity.has_ended())
    {
        let mut add = |text| lines.push(Line { rank, text, arrow: None });
        if member.attended().next().is_none() {
            add("waits for a future that nothing wakes".into());
        }
        // A request is told of by what it waits for.
        let is_told = |serial| member.live().any(|(_, other)| other.owner == Some(serial));
        let is_worth = |&(serial, operation): &(_, &Operation)| {
            !matches!(operation.kind, Kind::Request)
                || operation.is_attended && operation.outcome.is_none() && !is_told(serial)
        };
        for (serial, operation) in member.live().filter(is_worth) {
            let purpose = purpose(state, Id { rank, serial });
            add(match operation.is_attended {
                true if operation.stage == OperationStage::Bound => {
                    format!("waits to {purpose}, for a sender that does not poll")
                }
                true => format!("waits to {purpose}"),
                false => format!("has started to {purpose}, {UNPOLLED}"),
            });
        }
    }
    lines
}

/// What is wrong with a hint, of which this `claim` has turned out false.
pub(super) fn refutation(state: &State, claim: &Claim) -> String {
    let rank = claim.rank;
    let behaviour = claim.serial.map_or("ends".into(), |serial| {
        format!("starts to {}", purpose(state, Id { rank, serial }))
    });
    let cause = match (claim.hint, state.setup.classes.0.is_empty()) {
        (Some(origin), true) => {
            format!("the state that rank {rank} notes{origin}, leaves something out")
        }
        (Some(origin), false) => {
            format!(
                "ranks are not alike, or the state that rank {rank} notes{origin}, leaves something out"
            )
        }
        (None, _) => "ranks are not alike".into(),
    };
    format!(
        "a hint is wrong: {cause}\n  rank {rank} {behaviour}\n  and something else has been done in the same state"
    )
}

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "rank {} {}", self.rank, self.text)
    }
}

/// Paths and errors are the user's text, and must not be read as Mermaid or HTML.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c.is_alphanumeric() || " ,./'_×".contains(c) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    text.chars().map(escape).collect()
}

pub(super) fn mermaid<'a>(ranks: usize, lines: impl Iterator<Item = &'a Line>) -> String {
    let mut text = String::from("sequenceDiagram\n");
    (0..ranks).for_each(|rank| _ = writeln!(text, "    participant r{rank} as rank {rank}"));
    for Line { rank, text: words, arrow } in lines {
        let _ = match arrow {
            Some((source, label)) => writeln!(text, "    r{source}->>r{rank}: {label}"),
            None => writeln!(text, "    Note over r{rank}: {}", escaped(words)),
        };
    }
    text
}
