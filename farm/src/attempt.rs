//! One try of a task on one host.

use std::time::Duration;

use crate::files::Incoming;
use crate::protocol::{self, Event, Launch, Request, Stream};
use crate::session::Session;
use crate::{Outcome, Output, Result, Status, Task, TaskId};

impl Outcome {
    pub(crate) fn blank(id: TaskId, status: Status) -> Self {
        let (stdout, stderr) = (Output::new(), Output::new());
        Self { id, status, stdout, stderr, host: String::new(), time: Duration::ZERO, tries: 0 }
    }
}

/// It fails only if the host is lost.
pub(crate) async fn run(
    session: &Session,
    id: TaskId,
    task: &Task,
    slots: Option<u32>,
) -> Result<Outcome> {
    let mut outcome =
        Outcome { host: session.host.to_string(), ..Outcome::blank(id, Status::Aborted) };
    let fetches = task.fetches.iter().map(Into::into).collect();
    let launch = Launch {
        words: task.words.clone(),
        timeout: task.timeout,
        fetches,
        slots,
        ..Launch::default()
    };
    let mut trouble =
        (!protocol::fits(&launch)).then(|| "the command is longer than 2 MiB".to_owned());
    for file in &task.sends {
        if trouble.is_none() {
            trouble = session.put(file, file).await?.err();
        }
    }
    if let Some(reason) = trouble {
        return Ok(Outcome { status: Status::Failed(reason), ..outcome });
    }

    let (mut exchange, mut file, mut unfetched) = (session.exchange(), Incoming::default(), None);
    exchange.send(Request::Start(launch)).await;
    loop {
        let fault = match exchange.next().await? {
            Event::Output(stream, bytes) => {
                let output =
                    if stream == Stream::Out { &mut outcome.stdout } else { &mut outcome.stderr };
                output.append(&bytes).err().map(|error| format!("cannot keep its output: {error}"))
            }
            // The agent does not get to name the file.
            Event::File(place, piece) if let Some(path) = task.fetches.get(place as usize) => {
                let stored = file.take(path, piece).await;
                stored.and_then(Result::err).map(|error| format!("cannot store {path:?}: {error}"))
            }
            Event::Refused(reason) => {
                unfetched.get_or_insert(reason);
                None
            }
            Event::Ended { status, time } => {
                let trouble = trouble.or(unfetched.filter(|_| status.is_success()));
                return Ok(Outcome {
                    status: trouble.map_or(status, Status::Failed),
                    time,
                    ..outcome
                });
            }
            _ => None,
        };
        if fault.is_some() && trouble.is_none() {
            trouble = fault;
            exchange.send(Request::Stop(Duration::ZERO)).await;
        }
    }
}
