//! Where in the program an operation was built.

use core::fmt;
use core::panic::Location;

/// A source line, for reports. Firmware keeps none, and pays nothing for it.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Origin([Option<&'static Location<'static>>; cfg!(not(target_os = "none")) as usize]);

impl Origin {
    pub(crate) const NONE: Self = Self([None; _]);

    #[inline]
    #[track_caller]
    pub(crate) fn here() -> Self {
        Self([Some(Location::caller()); _])
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().flatten().try_for_each(|at| write!(f, ", at {}:{}", at.file(), at.line()))
    }
}
