//! An agent's requests, from a client that holds the key. It must answer in its protocol, and end when the client leaves.
//!
//! Such a client may run anything, so each request is tamed once it has been decoded: only harmless
//! programs start, and files stay within a temporary folder.

#![no_main]

use std::ffi::OsString;
use std::time::Duration;

use convoke_farm::internals::{Agent, Event, Launch, Request};
// For its bound on memory.
use convoke_fuzz as _;
use tokio::io::{AsyncReadExt, duplex};

/// Far more than the graces that an agent gives.
const HUNG: Duration = Duration::from_secs(15);
const SETTLE: u8 = 1;

fn one_of(names: &[&str], wish: &OsString) -> OsString {
    names[wish.len() % names.len()].into()
}

fn tame(request: Request) -> Request {
    let file = |wish: &OsString| one_of(&["a", "b/c", "b", "a/d"], wish);
    match request {
        Request::Start(launch) => {
            let program = launch.words.first().map(|wish| one_of(&["true", "cat", "./none"], wish));
            let (words, fetches) =
                (program.into_iter().collect(), launch.fetches.iter().map(file).collect());
            Request::Start(Launch { words, env: Vec::new(), fetches, ..launch })
        }
        Request::File(path, piece) => Request::File(file(&path), piece),
        Request::Digest(path) => Request::Digest(file(&path)),
        Request::Stat(paths) => Request::Stat(paths.iter().map(file).collect()),
        // The first runs a benchmark, and the second would name a folder.
        Request::Describe | Request::Settle(_) => Request::List,
        harmless => harmless,
    }
}

fn framed(message: &impl serde::Serialize) -> Vec<u8> {
    let body = postcard::to_stdvec(message).expect("room for it");
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok((liveness, mut input)) = postcard::take_from_bytes::<Option<Duration>>(input) else {
        return;
    };
    let folder = tempfile::tempdir().expect("a temporary folder");
    let terms = (
        "client",
        liveness,
        folder.path().as_os_str(),
        false,
        [(); 0].as_slice(),
        OsString::from("sh"),
    );
    let mut requests = framed(&(0u64, SETTLE, terms));
    while let Ok(((id, request), rest)) = postcard::take_from_bytes::<(u64, Request)>(input) {
        requests.extend(framed(&(id, tame(request))));
        input = rest;
    }
    // No part of what is left is a request, whatever length it is given.
    if let Some(len) = input.last_chunk::<4>() {
        requests.extend([len, input].concat());
    }

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let answers = runtime.expect("a runtime").block_on(async {
        let ((mut reader, writer), agent, mut answers) =
            (duplex(4096), Agent::default(), Vec::new());
        let session = async {
            let serve = agent.serve(std::io::Cursor::new(requests), writer);
            tokio::join!(serve, reader.read_to_end(&mut answers))
        };
        tokio::time::timeout(HUNG, session)
            .await
            .expect("the agent hangs")
            .1
            .expect("a pipe in memory");
        agent.end().await;
        answers
    });
    let mut answers = answers.strip_prefix(b"\nconvoke-agent 2\n").expect("a greeting");
    while let Some((&len, rest)) = answers.split_first_chunk()
        && let Some((answer, rest)) = rest.split_at_checked(u32::from_le_bytes(len) as usize)
    {
        postcard::from_bytes::<(u64, Event)>(answer).expect("an event");
        answers = rest;
    }
});
