//! The tokio runtime on which commands talk to agents and ranks.

use std::io;

pub(crate) fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
