//! Where in the program an operation was built.

use core::fmt;
use core::panic::Location;
#[cfg(feature = "std")]
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[cfg(feature = "std")]
static ARE_HIDDEN: AtomicBool = AtomicBool::new(false);

/// A source line, for reports. Firmware keeps none, and pays nothing for it.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin([Option<&'static Location<'static>>; super::HOSTED as usize]);

impl Origin {
    pub const NONE: Self = Self([None; _]);

    /// The program is not Rust, so no line is its own.
    #[cfg(feature = "std")]
    pub fn hide_all() {
        ARE_HIDDEN.store(true, Relaxed);
    }

    #[inline]
    #[track_caller]
    pub fn here() -> Self {
        Self([Some(Location::caller()); _])
    }

    /// Whether it is a line, and not one of this crate's.
    pub(crate) fn is_the_programs(self) -> bool {
        let own = file!()
            .strip_suffix("origin.rs")
            .and_then(|folder| folder.get(..folder.len() - "vocabulary/".len()));
        self.0.iter().flatten().any(|at| own.is_none_or(|own| !at.file().starts_with(own)))
    }

    #[cfg(feature = "std")]
    pub(crate) fn is_in(self, folder: &str) -> bool {
        self.0.iter().flatten().any(|at| at.file().starts_with(folder))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        #[cfg(feature = "std")]
        if ARE_HIDDEN.load(Relaxed) {
            return Ok(());
        }
        self.0.iter().flatten().try_for_each(|at| write!(f, ", at {}:{}", at.file(), at.line()))
    }
}
