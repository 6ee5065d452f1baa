//! Whether a verdict may stand, so that of the sides of a partition at most one goes on: dynamic linear voting.
//!
//! The *electors* are the members of the verdict before. A verdict needs more than half of them to have adopted it, or
//! half with the lowest among them. Each adopts one verdict in an era, so no two can have that. A side that falls
//! short stays a minority for good, so there is never an earlier attempt to reckon with.
//!
//! An elector is *excused*, and counts for neither side, if it is certain never to adopt a rival verdict: its
//! program had returned before, or the launcher has seen it end and its ballot shows none.
//!
//! A dead rank may have voted for another side just before it died. So each rank keeps its *ballot*, its last vote, in
//! a file, which the launcher reads after the death and passes on.

use super::agreement::{Voter, has_reached};
use crate::wire::membership::{Ballot, Fate};

/// What is known of an elector that is not on this side.
#[derive(PartialEq, Eq)]
pub(super) enum Absence {
    Excused,
    /// It has died after it adopted a rival verdict, and before it knew that to stand.
    Doubtful,
    /// It has died after a rival verdict stood.
    Opposed,
    Unexplained,
}

/// For the verdict that this rank has adopted, or while it has none, for the one that it would make.
pub(super) fn absence(voter: &mut (impl Voter + ?Sized), rank: u32) -> Absence {
    let (own, record) = (*voter.own(), *voter.record_of(rank));
    let (era, leader) = match own.is_undecided() {
        true if record.has_left => return Absence::Excused,
        true => (own.era().wrapping_add(4), voter.me()),
        false if record.is_excused => return Absence::Excused,
        // The record is the new life's by now.
        false if record.fate == Fate::Back => return Absence::Unexplained,
        false => (own.era(), own.leader),
    };
    match voter.death(rank) {
        None => Absence::Unexplained,
        Some(it)
            if it.is_blank()
                || !has_reached(it.era, era)
                || (it.era, it.leader) == (era, leader) =>
        {
            Absence::Excused
        }
        Some(Ballot { era: theirs, went_on: false, .. }) if theirs == era => Absence::Doubtful,
        Some(_) => Absence::Opposed,
    }
}

/// Whether that verdict stands if every member that this rank has not lost adopts it. The highest rank of a chain
/// knows that they have.
pub(super) fn is_reached(voter: &mut (impl Voter + ?Sized)) -> bool {
    // The lowest elector that counts has half a vote more.
    let (mut lead, mut weight, mut may_have_rival) = (0i32, 3, false);
    for rank in 0..voter.ranks() {
        let (is_undecided, record) = (voter.own().is_undecided(), *voter.record_of(rank));
        if !record.is_elector {
            continue;
        } else if voter.loss(rank).is_none() && (is_undecided || record.fate == Fate::In) {
            lead += weight;
        } else {
            match absence(voter, rank) {
                Absence::Excused => continue,
                Absence::Doubtful => {}
                Absence::Opposed | Absence::Unexplained => may_have_rival = true,
            }
            lead -= weight;
        }
        weight = 2;
    }
    // If all the others are dead, a rival verdict could have stood only by the count of one of them.
    !voter.own().is_minority && (lead > 0 || !may_have_rival)
}
