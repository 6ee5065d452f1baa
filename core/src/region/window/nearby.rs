//! A window's parts on this host. An access to one is a copy or an atomic instruction, and needs no lock of the engine's.
//!
//! A part is mapped at the first access to it, which waits for a connection, so that its owner's loss is noticed. If that fails, it is reached by messages for good. Its owner serves those
//! with the same instructions.
//!
//! An update is a compare-and-swap, so there is no lock that a dying rank could hold. An element wider than a word goes
//! to its owner's engine.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, fence};
use std::boxed::Box;
use std::format;
use std::string::String;
use std::sync::OnceLock;

use super::words;
use crate::link::{Mapper, Words};
use crate::region::Plan;
use crate::region::task::{Goal, STEP_BYTES};
use crate::wire::one_sided::Update;

#[derive(Default)]
struct Part {
    /// As its owner has reported it, or 0; and its elements.
    place: AtomicU64,
    len: AtomicU64,
    words: OnceLock<Option<Words>>,
    /// Where those lie, from when they are mapped until their owner is lost; or else 0.
    address: AtomicUsize,
    /// Some puts have gone to it as messages all the same, so a flush is more than a fence.
    has_messages: AtomicBool,
}

impl Part {
    fn set(&self, words: Option<Words>) {
        let words = self.words.get_or_init(|| words).as_ref();
        self.address.store(words.map_or(0, |words| words.as_ptr().expose_provenance()), Release);
    }
}

/// The parts of a window that this process can map.
pub struct Nearby {
    parts: Box<[Part]>,
    plan: Plan,
    mapper: &'static dyn Mapper,
    name: String,
    /// Counts the accesses. It may miss some.
    streak: AtomicU8,
}

impl Nearby {
    /// Makes the part of member `me` of `size`.
    pub(crate) fn new(
        mapper: &'static dyn Mapper,
        name: String,
        plan: Plan,
        (me, size): (usize, usize),
    ) -> Option<Self> {
        let parts = (0..size).map(|_| Part::default()).collect();
        let own = Self { parts, plan, mapper, name, streak: 0.into() };
        let (words, place) = match plan.len.checked_mul(plan.width)? {
            0 => (Box::new(&[][..]) as Words, 0),
            bytes => mapper.create(&own.name_of(me), bytes)?,
        };
        own.parts[me].set(Some(words));
        own.learn(me, place, plan.len as u64);
        Some(own)
    }

    fn name_of(&self, member: usize) -> String {
        format!("{}-{member}", self.name)
    }

    pub(crate) fn place(&self, member: usize) -> u64 {
        self.parts[member].place.load(Relaxed)
    }

    pub(crate) fn learn(&self, member: usize, place: u64, len: u64) {
        self.parts[member].place.store(place, Relaxed);
        self.parts[member].len.store(len, Relaxed);
    }

    pub(crate) fn note_loss(&self, member: usize) {
        self.parts[member].words.get_or_init(|| None);
        self.parts[member].address.store(0, Relaxed);
    }

    pub(super) fn note_message(&self, member: usize) {
        self.parts[member].has_messages.store(true, Relaxed);
    }

    /// Where that member's part lies, if it has been mapped and is not known to be lost.
    #[inline(always)]
    pub fn address(&self, member: usize) -> Option<usize> {
        Some(self.parts.get(member)?.address.load(Acquire)).filter(|address| *address != 0)
    }

    #[inline(always)]
    fn mapped(&self, member: usize) -> Option<&Part> {
        self.parts.get(member).filter(|part| part.address.load(Acquire) != 0)
    }

    /// Whether that member's part is yet to be mapped.
    pub(super) fn is_new(&self, member: usize) -> bool {
        self.parts[member].words.get().is_none() && self.place(member) != 0
    }

    #[cold]
    pub(super) fn map(&self, member: usize) {
        let len = self.parts[member].len.load(Relaxed);
        let is_whole =
            |words: &Words| size_of_val::<[_]>(words) as u64 / self.plan.width as u64 >= len;
        self.parts[member]
            .set(self.mapper.open(&self.name_of(member), self.place(member)).filter(is_whole));
    }

    /// Its words, if `bytes` at `offset` lie within them.
    #[inline(always)]
    fn covering(&self, member: usize, offset: u64, bytes: usize) -> Option<&[AtomicU64]> {
        let part = self.mapped(member)?;
        let (words, len) =
            (part.words.get()?.as_ref()?, part.len.load(Relaxed) * self.plan.width as u64);
        (offset <= len && bytes as u64 <= len - offset).then_some(words)
    }

    #[inline(always)]
    pub(super) fn read(&self, member: usize, offset: u64, into: &mut [u8]) -> Option<()> {
        let words = self.covering(member, offset, into.len())?;
        // This rank's earlier puts come first.
        fence(SeqCst);
        words::read(words, offset as usize, into);
        Some(())
    }

    /// Applies `update`, and fills `before` unless that is empty. It does nothing if the part is out of reach, or if an
    /// element is not within one word.
    #[inline(always)]
    pub fn update(
        &self,
        (member, offset): (usize, u64),
        update: Update,
        operands: &[u8],
        before: &mut [u8],
    ) -> Option<()> {
        let words = self.covering(member, offset, update.len(operands))?;
        if update == Update::PUT && before.is_empty() {
            words::write(words, offset as usize, operands);
            return Some(());
        }
        self.combine(words, offset, update, operands, before)
    }

    fn combine(
        &self,
        words: &[AtomicU64],
        offset: u64,
        update: Update,
        operands: &[u8],
        before: &mut [u8],
    ) -> Option<()> {
        let (len, width) = (update.len(operands), self.plan.width_of(update));
        let mut is_known =
            width.is_power_of_two() && width <= 8 && offset as usize & (width - 1) == 0;
        if is_known {
            words::update(words, offset as usize, len, before, &mut |into, part| {
                let operands =
                    if update.operator == Update::COMPARE { operands } else { &operands[part] };
                is_known &= self.plan.apply(update, into, operands);
            });
        }
        is_known.then_some(())
    }

    /// The same on this rank's own part, for any element. The engine's lock makes that whole.
    pub(super) fn serve(
        &self,
        (me, offset): (usize, u64),
        update: Update,
        operands: &[u8],
        before: &mut [u8],
    ) -> Option<()> {
        self.update((me, offset), update, operands, before).or_else(|| {
            let mut bytes = std::vec![0; update.len(operands)];
            self.read(me, offset, &mut bytes)?;
            before.copy_from_slice(&bytes[..before.len()]);
            self.plan.apply(update, &mut bytes, operands).then_some(())?;
            self.update((me, offset), Update::PUT, &bytes, &mut [])
        })
    }

    /// Completes the puts to that member, unless there is more to that.
    #[inline(always)]
    pub fn flush(&self, member: usize) -> Option<()> {
        (!self.mapped(member)?.has_messages.load(Relaxed)).then(|| fence(SeqCst))
    }

    /// Whether it is time to let others run: a loop may be waiting for them to change a value.
    #[inline(always)]
    pub fn is_out_of_turn(&self) -> bool {
        let streak = self.streak.load(Relaxed).wrapping_add(1);
        self.streak.store(streak, Relaxed);
        streak == 0
    }

    /// All that a task has to do, if that is brief and cannot fail.
    #[inline(always)]
    pub(crate) fn attempt(&self, goal: Goal, input: &[u8], output: &mut [u8]) -> Option<()> {
        let offset = |at: usize| {
            (at as u64)
                .checked_mul(self.plan.width as u64)
                .filter(|_| input.len().max(output.len()) <= STEP_BYTES)
        };
        match goal {
            Goal::Put { target, at, update } => {
                self.update((target.index(), offset(at)?), update, input, &mut [])
            }
            Goal::Fetch { target, at, update } => {
                self.update((target.index(), offset(at)?), update, input, output)
            }
            Goal::Get { target, at } => self.read(target.index(), offset(at)?, output),
            Goal::Flush { target } => self.flush(target.index()),
            _ => None,
        }
    }
}
