//! The source lines of a thread's latest errors.
//!
//! Programs match and compare errors, down to `Error::Timeout`, so a line cannot be a part of the value. It is
//! noted beside it, and an error's text gives the lines at which that very error has lately arisen.

#[cfg(feature = "std")]
pub use self::noted::Lines;
#[cfg(feature = "std")]
pub(crate) use self::noted::{note, note_built, note_waiting_tag, write};
#[cfg(not(feature = "std"))]
pub(crate) use self::unnoted::{note, note_built, note_waiting_tag, write};

#[cfg(feature = "std")]
mod noted {
    use core::cell::{Cell, RefCell};
    use core::fmt;
    use std::vec::Vec;

    use crate::vocabulary::{Error, Origin, Tag};

    const REMEMBERED: usize = 16;

    #[derive(Clone, Copy)]
    struct Line {
        error: Error,
        origin: Origin,
        /// The collective that it was started before or after, against the order in which they were built.
        rival: Origin,
        /// That of a message which the finished peer has sent, and which the receive did not select.
        waiting: Option<Tag>,
    }

    std::thread_local! {
        static LINES: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) };
        static WAITING: Cell<Option<(Error, Tag)>> = const { Cell::new(None) };
        /// The collective that was built last, and the last two alike that were both yet to start.
        static BUILT: Cell<Origin> = const { Cell::new(Origin::NONE) };
        static RIVALS: Cell<[Origin; 2]> = const { Cell::new([Origin::NONE; 2]) };
    }

    fn push(line: Line) {
        // An error in a thread-local's destructor goes without its line.
        let _ = LINES.try_with(|lines| {
            let lines = &mut *lines.borrow_mut();
            lines.retain(|old| (old.error, old.origin) != (line.error, line.origin));
            lines.drain(..lines.len().saturating_sub(REMEMBERED - 1));
            lines.push(line);
        });
    }

    /// The operation that was built at `origin` has failed.
    #[cold]
    pub(crate) fn note(error: &Error, origin: Origin) {
        let waiting = WAITING.take().filter(|(about, _)| about == error).map(|(_, tag)| tag);
        let is_disordered = matches!(error, Error::Mismatch { call, other_call, .. }
            if other_call.is_some_and(|other| other.order != call.order));
        let rival = RIVALS.get().into_iter().find(|&rival| is_disordered && rival != origin);
        push(Line { error: *error, origin, rival: rival.unwrap_or(Origin::NONE), waiting });
    }

    /// Whether a receive is about to fail with that error while a message of its peer's waits under that tag.
    pub(crate) fn note_waiting_tag(waiting: Option<(Error, Tag)>) {
        WAITING.set(waiting);
    }

    /// A collective has been built, and `has_rival` if one like it has yet to start.
    #[inline]
    pub(crate) fn note_built(origin: Origin, has_rival: bool) {
        let previous = BUILT.replace(origin);
        if has_rival {
            RIVALS.set([previous, origin]);
        }
    }

    pub(crate) fn write(error: &Error, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Lines(lines) = Lines::of_this_thread();
        let mut lines = lines.iter().rev().filter(|line| line.error == *error);
        let Some(Line { origin, rival, waiting, .. }) = lines.next() else { return Ok(()) };
        waiting.iter().try_for_each(|tag| write!(f, " (its message with tag {tag} is waiting)"))?;
        write!(f, "{origin}")?;
        if *rival != Origin::NONE {
            write!(f, ", and the other{rival}")?;
        }
        // The error that is being printed may be that earlier one.
        let mut others = lines.filter(|earlier| earlier.origin != *origin).take(2);
        others.try_for_each(|earlier| write!(f, ", and earlier{}", earlier.origin))
    }

    /// What a thread has noted, for the thread to which it hands an error.
    #[doc(hidden)]
    pub struct Lines(Vec<Line>);

    impl Lines {
        pub fn of_this_thread() -> Self {
            Self(LINES.try_with(|lines| lines.borrow().clone()).unwrap_or_default())
        }

        pub fn adopt(self) {
            self.0.into_iter().for_each(push);
        }

        /// Where `error` has arisen in a source within `folder`, it now has done so at `origin`.
        pub fn relocate(error: &Error, folder: &str, origin: Origin) {
            for line in Self::take().0 {
                let is_moved = line.error == *error && line.origin.is_in(folder);
                push(if is_moved { Line { origin, ..line } } else { line });
            }
        }

        /// For a thread that turns to another job or rank.
        pub fn take() -> Self {
            Self(LINES.try_with(RefCell::take).unwrap_or_default())
        }
    }
}

#[cfg(not(feature = "std"))]
mod unnoted {
    use core::fmt;

    use crate::vocabulary::{Error, Origin, Tag};

    pub(crate) fn note(_: &Error, _: Origin) {}

    pub(crate) fn note_waiting_tag(_: Option<(Error, Tag)>) {}

    pub(crate) fn note_built(_: Origin, _: bool) {}

    pub(crate) fn write(_: &Error, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}
