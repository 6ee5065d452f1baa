//! Getting a stream to a host's agent, as far as its greeting.

mod ssh;

use std::io::{self, ErrorKind};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, duplex};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::agent::Agent;
use crate::protocol::{GREETING, Reader, VERSION, Writer};
use crate::{Host, Settings, secure};

pub(crate) use ssh::{Payload, is_turned_away};

/// For each step, which under ssh includes the login.
const PATIENCE: Duration = Duration::from_secs(30);
/// The most that a login script may print, and how much of a carrier's errors is kept.
const LONGEST_BANNER: u64 = 1 << 20;
const LAST_WORDS: usize = 1024;

pub(crate) struct Connection {
    pub(crate) reader: Reader,
    pub(crate) writer: Writer,
    pub(crate) carrier: Option<Carrier>,
}

/// The process that the stream leads through: ssh, or this machine's agent.
pub(crate) struct Carrier {
    child: Child,
    is_ssh: bool,
    last_words: JoinHandle<Vec<u8>>,
}

/// How a connection has ended.
#[derive(Clone, Default)]
pub(crate) struct Loss {
    pub(crate) reason: String,
    /// If not, it may still be running our tasks.
    pub(crate) agent_has_ended: bool,
}

impl Carrier {
    /// Ends it. The reason is what it has said on its standard error, or else how it ended.
    async fn end(mut self) -> Option<Loss> {
        let status = timeout(Duration::from_millis(500), self.child.wait()).await.ok()?.ok()?;
        // A shared connection's master may hold the pipe.
        let said = timeout(Duration::from_millis(100), self.last_words).await;
        let said = String::from_utf8_lossy(&said.ok().and_then(Result::ok).unwrap_or_default())
            .into_owned();
        let lines: Vec<_> = said.split(char::is_control).filter(|line| !line.is_empty()).collect();
        let reason = if lines.is_empty() {
            format!("its connection ended with {status}")
        } else {
            lines.join("; ")
        };
        // These come from the shell around the agent. Any other may be ssh's own.
        let is_agents = !self.is_ssh || matches!(status.code(), Some(0 | 129..255));
        Some(Loss { reason, agent_has_ended: is_agents })
    }
}

pub(crate) async fn with_timeout<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = || io::Error::new(ErrorKind::TimedOut, "it has not answered for 30 seconds");
    timeout(PATIENCE, step).await.map_err(|_| late())?
}

/// Why a connection has failed: its carrier knows best, unless that is only a consequence.
pub(crate) async fn explain(error: &io::Error, carrier: Option<Carrier>) -> Loss {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let (told, reason) = match error.kind() {
        UnexpectedEof | BrokenPipe | ConnectionReset => {
            (async { carrier?.end().await }.await, "its agent has closed the connection".into())
        }
        _ => (None, error.to_string()),
    };
    told.unwrap_or(Loss { reason, agent_has_ended: false })
}

impl Connection {
    fn through(command: &mut Command, is_ssh: bool) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Ctrl-C must leave it there to pass the word on.
        let mut child = command.process_group(0).kill_on_drop(true).spawn().map_err(|error| {
            io::Error::other(format!("cannot start {:?}: {error}", command.as_std().get_program()))
        })?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(mut stderr)) = pipes else {
            return Err(ErrorKind::BrokenPipe.into());
        };
        let last_words = tokio::spawn(async move {
            let mut said = Vec::new();
            while let Ok(1..) = stderr.read_buf(&mut said).await {
                said.drain(..said.len().saturating_sub(LAST_WORDS));
            }
            said
        });
        let (reader, writer) = (Box::pin(BufReader::new(stdout)), Box::pin(stdin));
        Ok(Self { reader, writer, carrier: Some(Carrier { child, is_ssh, last_words }) })
    }

    /// The next line that starts with one of `openings`. Others are a login script's.
    async fn line(&mut self, openings: &[&str]) -> io::Result<String> {
        let mut lines = (&mut self.reader).take(LONGEST_BANNER).split(b'\n');
        while let Some(line) = with_timeout(lines.next_segment()).await? {
            if openings.iter().any(|opening| line.starts_with(opening.as_bytes())) {
                return Ok(String::from_utf8_lossy(&line).into());
            }
        }
        Err(ErrorKind::UnexpectedEof.into())
    }

    async fn start(host: &Host, settings: &Settings) -> io::Result<Self> {
        let (reader, writer) = match (host.name(), host.port, &settings.command) {
            (Some(_), None, _) => return Self::through(&mut ssh::command(host, settings)?, true),
            (None, _, Some(command)) => {
                return Self::through(Command::new(command).args(["agent", "--stdio"]), false);
            }
            (None, _, None) => {
                let ((reader, events), (writer, requests)) = (duplex(1 << 16), duplex(1 << 16));
                tokio::spawn(async { Agent::default().serve(requests, events).await });
                (Box::pin(BufReader::new(reader)) as Reader, Box::pin(writer) as Writer)
            }
            (Some(name), Some(port), _) => {
                let misread =
                    |why: &str| io::Error::other(format!("{why}; {}", host.port_advice()));
                let key = settings.key.as_ref();
                let key = key.ok_or_else(|| misread("an agent needs its key: give --key-file"))?;
                let mut stream = with_timeout(TcpStream::connect((name, port))).await?;
                let state =
                    match with_timeout(secure::advance_handshake(&mut stream, key, true)).await {
                        Err(error) if error.kind() == ErrorKind::InvalidData => {
                            return Err(misread(&error.to_string()));
                        }
                        shaken => shaken?,
                    };
                secure::open(stream, state)
            }
        };
        Ok(Self { reader, writer, carrier: None })
    }

    /// The error is the reason in words.
    pub(crate) async fn open(
        host: &Host,
        settings: &Settings,
        payload: &Payload,
    ) -> Result<Self, String> {
        let mut this = match Self::start(host, settings).await {
            Ok(this) => this,
            Err(error) => return Err(explain(&error, None).await.reason),
        };
        let greeting = match (host.name(), host.port) {
            (Some(_), None) => ssh::install(&mut this, payload, settings).await,
            _ => this.line(&[GREETING]).await,
        };
        match greeting {
            Ok(line) if line == format!("{GREETING}{VERSION}") => Ok(this),
            Ok(_) => Err("its agent speaks another version: upgrade the older end, and start its agent again".into()),
            Err(error) => Err(explain(&error, this.carrier).await.reason),
        }
    }
}
