//! Where in the program an operation was built.

use core::fmt;
use core::panic::Location;

/// A source line, for reports. Firmware keeps none, and pays nothing for it.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin([Option<&'static Location<'static>>; super::HOSTED as usize]);

impl Origin {
    pub(crate) const NONE: Self = Self([None; _]);

    #[inline]
    #[track_caller]
    pub(crate) fn here() -> Self {
        Self([Some(Location::caller()); _])
    }

    /// Whether it is a line, and not one of this crate's.
    pub(crate) fn is_the_programs(self) -> bool {
        let own = file!()
            .strip_suffix("origin.rs")
            .and_then(|folder| folder.get(..folder.len() - "vocabulary/".len()));
        self.0.iter().flatten().any(|at| own.is_none_or(|own| !at.file().starts_with(own)))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().flatten().try_for_each(|at| write!(f, ", at {}:{}", at.file(), at.line()))
    }
}
