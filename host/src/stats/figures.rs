//! What a rank reports to the launcher, and how that is written.

use std::time::Duration;

/// One rank's traffic and time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the manual describes the figures")]
pub struct Figures {
    pub messages_sent: u64,
    pub bytes_sent: u64,
    pub messages_received: u64,
    pub bytes_received: u64,
    pub computing: Duration,
    pub waiting: Duration,
}

impl Figures {
    pub(super) fn line(&self) -> String {
        let Self { messages_sent, bytes_sent, messages_received, bytes_received, .. } = self;
        let [computing, waiting] = [self.computing, self.waiting].map(|time| time.as_micros());
        format!(
            "{messages_sent} {bytes_sent} {messages_received} {bytes_received} {computing} {waiting}\n"
        )
    }

    /// `None` unless the line is whole: a rank may be killed while it writes.
    pub fn parse(line: &str) -> Option<Self> {
        let mut words = line.strip_suffix('\n')?.split(' ');
        let mut number = || words.next()?.parse().ok();
        Some(Self {
            messages_sent: number()?,
            bytes_sent: number()?,
            messages_received: number()?,
            bytes_received: number()?,
            computing: Duration::from_micros(number()?),
            waiting: Duration::from_micros(number()?),
        })
    }
}
