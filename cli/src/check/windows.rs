//! Accesses to windows. Two *conflict* if they share a byte, one writes it, and they are not accumulates of the same elements. One
//! of them must then be complete before the other starts, by the vector clocks.

use std::collections::BTreeMap;

use convoke_runtime::check_protocol::{Effect, Footprint, OneSided, OwnAccess, overlap};

use super::arbiter::{Arbitration, END_TURN, EXCLUSIVE, SHARED, TAKE_TURN, UNLOCK};
use super::clock::{Clock, Moment};
use super::proxy::{Proxy, Result};
use super::trace::Finding;

struct Access {
    origin: u32,
    words: String,
    footprint: Footprint,
    effect: Effect,
    /// The window, the target and the number of its call, until it is complete.
    call: Option<(u32, u32, u32)>,
    end: Option<Moment>,
}

/// What has happened before the next who takes part in the same at one rank's part of a window.
#[derive(Default)]
struct Releases {
    exclusive: Clock,
    /// Of locks of both kinds.
    locks: Clock,
    atomics: Clock,
    flushes: Clock,
}

#[derive(Default)]
pub(super) struct Windows {
    accesses: Vec<Access>,
    /// By the window and the rank.
    releases: BTreeMap<(u32, u32), Releases>,
    /// Each rank's clock when it last used a window.
    clocks: BTreeMap<u32, Clock>,
}

impl Access {
    fn conflict(&self, later: &Self, clock: &Clock) -> Option<String> {
        let [first, second] = [self, later].map(|access| &access.footprint);
        let may_conflict = (first.window, first.owner) == (second.window, second.owner)
            && (self.effect.writes || later.effect.writes)
            && !self.effect.is_atomic_with(&later.effect)
            && !self.end.is_some_and(|end| clock.follows(end));
        let bytes = may_conflict.then(|| overlap(&first.ranges, &second.ranges))??;
        Some(format!(
            "two accesses to rank {}'s window conflict at its byte {}, and nothing orders them\n  rank {} {}\n  rank {} {}",
            first.owner, bytes.start, self.origin, self.words, later.origin, later.words
        ))
    }
}

impl Proxy<'_> {
    /// They are those of one call, and do not conflict with each other.
    fn add(&self, new: Vec<Access>) -> Result<()> {
        let accesses = &mut self.run.windows.borrow_mut().accesses;
        let mut pairs = new.iter().flat_map(|later| accesses.iter().map(move |old| (old, later)));
        if let Some(words) = pairs.find_map(|(old, later)| old.conflict(later, &self.clock)) {
            return Err(Finding::Fault(words));
        }
        accesses.extend(new);
        Ok(())
    }

    /// They lie between the process's last call and its `next`.
    pub(super) fn note_own_accesses(&self, own: Vec<OwnAccess>, next: &str) -> Result<()> {
        let access = |OwnAccess { footprint, writes, line }| {
            let verb = if writes { "writes" } else { "reads" };
            let words = match &*line {
                "" => format!("{verb} it itself, after {} and before {next}", self.call),
                _ => format!("{verb} it itself{line}"),
            };
            let (origin, end) = (self.rank, Some(self.clock.moment(self.rank)));
            let effect = Effect { writes, ends_locally: true, atomic: None, phase: None };
            Access { origin, words, footprint, effect, call: None, end }
        };
        self.add(own.into_iter().map(access).collect())
    }

    /// Completes those of this rank's accesses through a `window` that are `chosen` by their target, number and effect.
    fn end_accesses(&self, window: u32, chosen: impl Fn(u32, u32, Effect) -> bool) {
        let Windows { accesses, releases, clocks } = &mut *self.run.windows.borrow_mut();
        for access in accesses.iter_mut().filter(|access| access.origin == self.rank) {
            let is_meant = |&mut (own, target, number): &mut _| {
                own == window && chosen(target, number, access.effect)
            };
            if let Some((_, target, _)) = access.call.take_if(is_meant) {
                access.end = Some(self.clock.moment(self.rank));
                releases.entry((window, target)).or_default().flushes.join(&self.clock);
            }
        }
        // What has ended before all that any rank will do can be forgotten.
        clocks.insert(self.rank, self.clock.clone());
        if clocks.len() == self.ranks as usize {
            accesses.retain(|it| {
                !it.end.is_some_and(|end| clocks.values().all(|clock| clock.follows(end)))
            });
        }
    }

    fn releases(&mut self, part: (u32, u32), action: impl FnOnce(&mut Releases, &mut Clock)) {
        action(self.run.windows.borrow_mut().releases.entry(part).or_default(), &mut self.clock);
    }

    pub(super) async fn one_sided(&mut self, window: u32, action: OneSided) -> Result<()> {
        match action {
            OneSided::Lock { target, is_exclusive } => {
                if is_exclusive || self.arbitration >= Arbitration::Locks {
                    self.require(Arbitration::Locks)?;
                    self.ask_arbiter(target, if is_exclusive { EXCLUSIVE } else { SHARED }, window)
                        .await?;
                }
                self.releases((window, target), |past, clock| {
                    clock.join(if is_exclusive { &past.locks } else { &past.exclusive });
                });
            }
            OneSided::Unlock { target, is_exclusive } => {
                self.releases((window, target), |past, clock| {
                    past.locks.join(clock);
                    is_exclusive.then(|| past.exclusive.join(clock));
                });
                if self.arbitration >= Arbitration::Locks {
                    self.ask_arbiter(target, UNLOCK, window).await?;
                }
            }
            OneSided::TakeTurn { target } => {
                self.require(Arbitration::Atomics)?;
                self.ask_arbiter(target, TAKE_TURN, window).await?;
            }
            OneSided::EndTurn { target } => {
                // Programs build locks and counters of their own from these.
                self.releases((window, target), |past, clock| clock.join(&past.atomics));
                self.ask_arbiter(target, END_TURN, window).await?;
            }
            OneSided::Access { number, target, touches } => {
                if touches.iter().any(|(_, effect)| effect.atomic.is_some()) {
                    self.releases((window, target), |past, clock| past.atomics.join(clock));
                }
                let (origin, call) = (self.rank, Some((window, target, number)));
                let access = |(footprint, effect)| Access {
                    origin,
                    words: format!("calls {}", self.call),
                    footprint,
                    effect,
                    call,
                    end: None,
                };
                self.add(touches.into_iter().map(access).collect())?;
            }
            OneSided::Flush { target: only, is_local } => {
                self.end_accesses(window, |target, _, effect| {
                    only.is_none_or(|only| only == target) && (!is_local || effect.ends_locally)
                })
            }
            OneSided::Finish(only) => {
                self.end_accesses(window, |_, number, effect| {
                    number == only && effect.ends_locally
                });
            }
            OneSided::Sync => self.releases((window, self.rank), |past, clock| {
                [&past.atomics, &past.flushes].into_iter().for_each(|other| clock.join(other));
            }),
        }
        Ok(())
    }
}
