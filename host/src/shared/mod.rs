//! Memory that other ranks use with no matching call: a [`Window`] at each rank, or one [`Memory`] for
//! all. On Linux, that can also be ordinary memory: see `Transparent`.

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "it maps memory and handles page faults")]
mod paging;
#[cfg(target_os = "linux")]
mod ranges;
#[cfg(target_os = "linux")]
mod transparent;

pub use convoke_core::shared::{
    Accessing, Counters, Fencing, Fetching, Memory, Mode, Opening, Sharing, Storing, Window,
};

#[cfg(target_os = "linux")]
pub use self::{paging::Elements, transparent::Transparent};
