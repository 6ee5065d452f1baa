//! The side that runs tasks.
//!
//! | file | job |
//! |---|---|
//! | `client` | one client's requests |
//! | `slots`, `claim` | its slots, and its hold on the directory |
//! | `process` | one task |
//! | `spawn`, `group`, `strays`, `input` | its start, its processes, and its standard input |
//! | `registry` | the tasks of all clients, running and recent |
//! | `machine` | what this host is, and how fast |

mod claim;
mod client;
mod group;
mod input;
mod machine;
mod process;
mod registry;
mod slots;
mod spawn;
mod strays;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use convoke_core::Key;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use self::registry::TaskRegistry;
use crate::secure;

/// How long a caller has for the handshake. Beyond so many callers, the oldest is dropped.
const HANDSHAKE: Duration = Duration::from_secs(10);
const STRANGERS: usize = 256;
/// Between SIGTERM and SIGKILL, unless the client says.
pub(crate) const GRACE: Duration = Duration::from_secs(1);

/// Runs tasks for its clients, and ends a client's when that one leaves or falls silent.
#[derive(Clone, Default)]
pub struct Agent(Arc<TaskRegistry>);

impl Agent {
    /// Serves one client that needs no key, until it has left and its tasks have ended.
    pub async fn serve(
        &self,
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
    ) {
        client::serve(self.0.clone(), Box::pin(BufReader::new(reader)), Box::pin(writer)).await;
    }

    /// Serves whoever holds the `key`, for ever.
    pub async fn listen(&self, listener: TcpListener, key: Key) {
        tokio::spawn(self.0.clone().watch_activity());
        let mut strangers = VecDeque::<JoinHandle<()>>::new();
        loop {
            let accepted = listener.accept().await;
            strangers.retain(|stranger| !stranger.is_finished());
            if accepted.is_err() || strangers.len() >= STRANGERS {
                strangers.pop_front().inspect(|oldest| oldest.abort());
            }
            // Most likely there are too many open files.
            let Ok((mut stream, _)) = accepted else {
                sleep(Duration::from_millis(10)).await;
                continue;
            };
            let (registry, key) = (self.0.clone(), key.clone());
            strangers.push_back(tokio::spawn(async move {
                let shaken =
                    timeout(HANDSHAKE, secure::advance_handshake(&mut stream, &key, false)).await;
                if let Ok(Ok(state)) = shaken {
                    let (reader, writer) = secure::open(stream, state);
                    tokio::spawn(client::serve(registry, reader, writer));
                }
            }));
        }
    }

    /// Ends every task. Their clients are not told, so they take the agent for lost, and run them elsewhere.
    pub async fn end(&self) {
        self.0.is_ending.store(true, Relaxed);
        let ended = async {
            while self.0.stop_all(GRACE) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        // One that is still there has been killed, and only its output waits for a slow client.
        let _ = timeout(2 * GRACE, ended).await;
    }
}
