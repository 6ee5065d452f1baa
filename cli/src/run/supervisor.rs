//! The process that starts the ranks, watches them, and ends them.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, getpgid, getppid};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::output::Output;
use super::ranks::{Ending, Ranks};
use super::relay::Relay;
use super::{Arguments, descendants, runtime, signal_code};

/// How long ranks have between SIGTERM and SIGKILL: after one has failed, and after an interrupt.
const FAILURE_GRACE: Duration = Duration::from_millis(300);
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);
/// How long ranks have to notice a failure and report their figures, before SIGTERM.
const REPORT_GRACE: Duration = Duration::from_millis(500);
/// How long processes that the ranks left behind may go on writing, after a job that ran to its end.
const STRAGGLER_GRACE: Duration = Duration::from_secs(1);
/// How often to see whether the launcher is still there.
pub(super) const LOOK: Duration = Duration::from_millis(100);

/// Runs the job for the `launcher` with that process id, and returns the status to exit with.
pub(crate) fn supervise(launcher: i32, arguments: &Arguments) -> Result<u8> {
    descendants::adopt_orphans()?;
    // `killall convoke` should leave somebody to clean up.
    #[cfg(target_os = "linux")]
    rustix::thread::set_name(c"rank-supervisor")?;
    let launcher = Pid::from_raw(launcher).context("no such launcher")?;
    runtime()?.block_on(run(arguments, launcher))
}

async fn run(arguments: &Arguments, launcher: Pid) -> Result<u8> {
    let mut interrupt = Interrupt { launcher, sigterm: signal(SignalKind::terminate())? };
    let mut relay = Relay::new()?;
    let mut output = Output::start(arguments.tag_output)?;
    let mut ranks = tokio::select! {
        biased;
        ranks = Ranks::new(arguments, getpgid(Some(launcher))?) => ranks?,
        () = interrupt.wait() => return Ok(signal_code(Signal::TERM.as_raw())),
    };

    let mut ending = tokio::select! {
        biased;
        () = interrupt.wait() => Ending::Interrupted,
        ending = ranks.run(&mut output, &mut relay) => ending,
    };
    // Ctrl-C reaches the ranks before word of it comes from the launcher.
    if matches!(ending, Ending::Failure { code, .. } if code == signal_code(Signal::INT.as_raw()))
        && timeout(LOOK, interrupt.wait()).await.is_ok()
    {
        ending = Ending::Interrupted;
    }
    match ending {
        Ending::Success => _ = timeout(STRAGGLER_GRACE, output.closed()).await,
        Ending::Failure { .. } if arguments.keep_going && ranks.have_ended() => {
            _ = timeout(STRAGGLER_GRACE, output.closed()).await;
        }
        Ending::Interrupted => ranks.terminate(INTERRUPT_GRACE).await,
        _ => {
            _ = timeout(REPORT_GRACE, ranks.reported()).await;
            ranks.terminate(FAILURE_GRACE).await;
        }
    }
    ranks.kill().await;
    descendants::kill_all_but(&[]);

    let interrupted = matches!(ending, Ending::Interrupted);
    let (code, reason) = match ending {
        Ending::Failure { code, reason } => (code, Some(reason)),
        Ending::Interrupted => (signal_code(Signal::TERM.as_raw()), None),
        Ending::Success | Ending::OutputBroken => (0, None),
    };
    let last_words = ranks.unreported().chain(reason).collect();
    // A slow reader may take as long as it likes, unless the user wants out.
    let impatience = async {
        if !interrupted {
            interrupt.wait().await;
        }
        sleep(STRAGGLER_GRACE).await;
    };
    tokio::select! {
        written = output.finish(last_words, ranks.summary()) => match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(signal_code(Signal::PIPE.as_raw())),
            Err(error) if code != 0 => {
                convoke_runtime::warn(format_args!("cannot write the ranks' output: {error}"));
                Ok(code)
            }
            other => other.map(|()| code).context("cannot write the ranks' output"),
        },
        () = impatience => Ok(signal_code(Signal::TERM.as_raw())),
    }
}

struct Interrupt {
    launcher: Pid,
    sigterm: unix::Signal,
}

impl Interrupt {
    /// Completes when the launcher asks for the end, or is gone.
    async fn wait(&mut self) {
        while getppid() == Some(self.launcher) && timeout(LOOK, self.sigterm.recv()).await.is_err()
        {
        }
    }
}
