//! Whatever started the tests, their children get every signal as usual, and no wait is endless.

#![allow(unsafe_code, reason = "std has nothing for signals")]

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGUSR1, SIGUSR2};

/// After so many seconds SIGALRM ends the program. The harness has named the test that hangs by then. A busy
/// machine can take a quarter of this for tests that pass.
const DEADLINE: u32 = 60 * 60;

extern "C" fn overlook(_: i32) {}

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn guard() {
        let is_slow = std::env::args().any(|word| word.ends_with("-ignored"));
        // SAFETY: the handler does nothing, and the set is valid once it has been emptied.
        unsafe {
            for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGUSR1, SIGUSR2] {
                // A child inherits that a signal is ignored, as under `nohup`, but not a handler.
                if libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN {
                    libc::signal(signal, overlook as *const () as libc::sighandler_t);
                }
            }
            let mut none = std::mem::zeroed();
            libc::sigemptyset(&raw mut none);
            libc::sigprocmask(libc::SIG_SETMASK, &raw const none, std::ptr::null_mut());
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(if is_slow { 3 * DEADLINE } else { DEADLINE });
        }
    }
}
