//! What a client and an agent say to each other.
//!
//! The agent opens with a line of text. Then each message is its length as 4 bytes, and in postcard a
//! number and a [`Request`] or an [`Event`]. The client picks the number, and the agent's answers have it.
#![allow(missing_docs, reason = "only the command sees it")]

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::pin::{Pin, pin};
use std::time::Duration;

use rustix::process::Signal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::files::{Piece, Stamp};
use crate::task::{Form, Status};

/// The version follows, and a newline.
pub(crate) const GREETING: &str = "convoke-agent ";
pub(crate) const VERSION: u32 = 2;
/// Twice what Linux allows a command and its environment.
const LONGEST_MESSAGE: usize = 4 << 20;

pub(crate) type Reader = Pin<Box<dyn AsyncBufRead + Send>>;
pub(crate) type Writer = Pin<Box<dyn AsyncWrite + Send>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Request {
    #[default]
    Beat,
    /// The first. It is answered by `Settled` or `Refused`.
    Settle(Terms),
    /// It is answered by any `Output` and `Fed`, by `File`, `Unwritten` or `Refused` for each fetch, and last by
    /// `Ended`. If it is detached, only by `Detached`.
    Start(Launch),
    /// For the task's standard input, each after the last one's `Fed`. An empty one closes it.
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    /// SIGTERM, and after this long SIGKILL.
    Stop(Duration),
    /// One file at a time. Its end is answered by `Done` or `Refused`.
    File(OsString, Piece),
    Describe,
    /// It is answered by `Done`.
    Ping(#[serde(with = "serde_bytes")] Vec<u8>),
    List,
    /// Stops any client's task, by the agent's number for it.
    Kill(u64),
    /// It is answered by a `Folder` that is removed with the session.
    Scratch,
    /// The client is about to copy files, for the project that has this hash. It is answered by `Claimed` or `Refused`.
    Claim(u64),
    /// It is answered by `Stamps`.
    Stat(Vec<OsString>),
    /// Stops the client's tasks, or lets them go on. Meanwhile the client may be silent. It is answered by `Done`.
    Suspend(bool),
    /// For the first process of each of the client's tasks.
    Signal(Notice),
    /// It is answered by `Digest`.
    Digest(OsString),
}

/// A signal that means something only to the program. Their numbers differ between systems.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    User1,
    User2,
    Urgent,
}

impl Notice {
    pub const ALL: [Self; 3] = [Self::User1, Self::User2, Self::Urgent];

    pub fn signal(self) -> Signal {
        [Signal::USR1, Signal::USR2, Signal::URG][self as usize]
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// The client's host name.
    pub(crate) client: String,
    pub(crate) liveness: Option<Duration>,
    pub(crate) directory: OsString,
    pub(crate) makes_directory: bool,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) shell: OsString,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    pub words: Vec<OsString>,
    pub form: Form,
    pub env: Vec<(OsString, OsString)>,
    pub timeout: Option<Duration>,
    pub has_input: bool,
    pub fetches: Vec<OsString>,
    /// It outlives its client.
    pub is_detached: bool,
    /// It is over when its first process is, whatever that leaves behind.
    pub is_rank: bool,
    /// It waits until one of the slots with these numbers is free. A client's first such task sets them.
    pub slots: Option<Range<u32>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Event {
    #[default]
    Beat,
    Done,
    Refused(String),
    Settled {
        cores: u32,
        /// How many tasks at once its limits allow.
        capacity: u32,
    },
    Output(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    /// The task has read so many bytes of the last `Input`: all, unless it has ended.
    Fed(u32),
    /// Of the task's fetches, the one at this place.
    File(u32, Piece),
    Ended {
        status: Status,
        time: Duration,
    },
    Detached(u64),
    Machine(Machine),
    Tasks(Vec<Listing>),
    Folder(OsString),
    /// The fetch at this place is as it was. If the task may have written it all the same, the file follows.
    Unwritten(u32),
    Claimed {
        /// The same on all hosts that share the directory.
        identity: u64,
        /// Where tasks start from now on, if another project has the directory.
        instead: Option<OsString>,
    },
    Stamps(Vec<Option<Stamp>>),
    Digest(Option<[u8; 32]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    pub processor: String,
    pub cores: u32,
    pub memory_bytes: u64,
    /// Over the last minute.
    pub load: f64,
    /// One core's, at multiplying small matrices.
    pub megaflops: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub number: u64,
    pub client: String,
    pub command: String,
    /// `None` while it runs.
    pub status: Option<Status>,
    pub time: Duration,
    /// For how long it has written nothing and used no processor time.
    pub idle: Duration,
    pub last_output: String,
}

/// The next message. It fails if none comes within `liveness`, in which our own pauses count for little.
pub(crate) async fn receive<T: DeserializeOwned>(
    reader: &mut Reader,
    liveness: Option<Duration>,
) -> io::Result<(u64, T)> {
    let mut read = pin!(async {
        let garbled = || io::Error::other("it sent bytes that are not an agent's protocol");
        let len = Some(reader.read_u32_le().await? as usize).filter(|&len| len <= LONGEST_MESSAGE);
        let mut bytes = vec![0; len.ok_or_else(garbled)?];
        reader.read_exact(&mut bytes).await?;
        postcard::from_bytes(&bytes).map_err(|_| garbled())
    });
    let Some(liveness) = liveness else { return read.await };
    for _ in 0..8 {
        if let Ok(message) = timeout(liveness / 8, &mut read).await {
            return message;
        }
    }
    let silent = "it has been silent for longer than the liveness time: it is stopped or cut off";
    Err(io::Error::new(ErrorKind::TimedOut, silent))
}

/// Whether the other end would take it.
pub(crate) fn fits(launch: &Launch) -> bool {
    let values = launch.env.iter().flat_map(|(name, value)| [name, value]);
    let words = launch.words.iter().chain(&launch.fetches).chain(values);
    words.map(|word| word.len() + 8).sum::<usize>() < LONGEST_MESSAGE / 2
}

/// Writes the queue's messages until it is closed, and in pauses the default one as a heartbeat.
pub(crate) async fn send_all<T: Serialize + Default>(
    mut writer: Writer,
    mut queue: mpsc::Receiver<(u64, T)>,
    liveness: Option<Duration>,
) -> io::Result<()> {
    let (mut messages, mut bytes) = (Vec::new(), Vec::new());
    loop {
        let more = queue.recv_many(&mut messages, 16);
        match timeout(liveness.unwrap_or(Duration::MAX) / 4, more).await {
            Ok(0) => return writer.shutdown().await,
            Ok(_) => {}
            Err(_) => messages.push((0, T::default())),
        }
        for message in messages.drain(..) {
            let body = postcard::to_stdvec(&message).map_err(io::Error::other)?;
            bytes.extend((body.len() as u32).to_le_bytes());
            bytes.extend(body);
        }
        writer.write_all(&bytes).await?;
        bytes.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Agents stay resident while their clients are upgraded.
    #[test]
    fn the_bytes_are_pinned() {
        fn hex(message: impl Serialize) -> String {
            const_hex::encode(postcard::to_stdvec(&(7u64, message)).unwrap())
        }
        let (time, words) = (Duration::new(1, 2), vec!["ab".into()]);
        let terms = Terms { client: "c".into(), liveness: Some(time), ..Terms::default() };
        let launch = Launch { words, has_input: true, ..Launch::default() };
        let requests = [
            (Request::Beat, "0700"),
            (Request::Settle(terms), "07010163010102000000000000"),
            (Request::Start(launch), "070201000261620000000100000000"),
            (Request::Input(vec![9]), "07030109"),
            (Request::Stop(time), "07040102"),
            (Request::File("a".into(), Piece::Bytes(vec![9])), "0705000161010109"),
            (Request::Describe, "0706"),
            (Request::Ping(Vec::new()), "070700"),
            (Request::List, "0708"),
            (Request::Kill(3), "070903"),
            (Request::Scratch, "070a"),
            (Request::Claim(3), "070b03"),
            (Request::Stat(vec!["a".into()]), "070c01000161"),
            (Request::Suspend(true), "070d01"),
            (Request::Signal(Notice::User2), "070e01"),
            (Request::Digest("a".into()), "070f000161"),
        ];
        requests.into_iter().for_each(|(request, bytes)| assert_eq!(hex(request), bytes));
        let events = [
            (Event::Done, "0701"),
            (Event::Refused("a".into()), "07020161"),
            (Event::Settled { cores: 2, capacity: 3 }, "07030203"),
            (Event::Output(Stream::Error, vec![9]), "0704010109"),
            (Event::Fed(3), "070503"),
            (Event::File(1, Piece::End { mode: 3, modified: time }), "07060102030102"),
            (Event::Ended { status: Status::Killed(9), time }, "070701120102"),
            (Event::Detached(3), "070803"),
            (Event::Tasks(Vec::new()), "070a00"),
            (Event::Folder("a".into()), "070b000161"),
            (Event::Unwritten(1), "070c01"),
            (Event::Claimed { identity: 3, instead: None }, "070d0300"),
            (Event::Stamps(vec![None]), "070e0100"),
            (Event::Digest(None), "070f00"),
        ];
        events.into_iter().for_each(|(event, bytes)| assert_eq!(hex(event), bytes));
    }
}
