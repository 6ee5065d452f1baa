//! Opening sessions with many hosts, as fast as their sshds and our own limits allow.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Semaphore;

use crate::reach::{Payload, is_turned_away};
use crate::session::Session;
use crate::{Error, Host, Result, Settings};

/// How many hosts are dialled at once; and how many once an sshd has turned one away, as by default it does past ten.
const DIALS: u32 = 64;
const CAREFUL_DIALS: u32 = 8;
/// A host that is turned away is tried so many more times, after pauses that double from about this.
const RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(300);
/// ssh's three pipes, a handle on its process, and a file that is being sent.
const FILES_OF_A_HOST: u64 = 5;

/// Lets this process have files for so many `hosts`, and so many `others`.
pub fn make_room_for_files(hosts: usize, others: u64) {
    // If the limit cannot be raised, whatever runs out says so.
    let _ = rlimit::increase_nofile_limit(FILES_OF_A_HOST * hosts as u64 + others + 256);
}

pub(crate) struct Dialler {
    pub(crate) settings: Settings,
    payload: Payload,
    dials: Semaphore,
    is_careful: AtomicBool,
}

impl Dialler {
    pub(crate) fn new(settings: Settings) -> Self {
        let (payload, is_careful) = Default::default();
        Self { settings, payload, dials: Semaphore::new(DIALS as usize), is_careful }
    }

    pub(crate) async fn open_all(&self, hosts: &[Host]) -> Vec<Result<Session>> {
        make_room_for_files(hosts.len(), 0);
        join_all(hosts.iter().map(|host| self.open(host))).await
    }

    pub(crate) async fn open(&self, host: &Host) -> Result<Session> {
        for pause in (0..RETRIES).map(|retry| FIRST_PAUSE * (1 << retry)) {
            match self.dial(host).await {
                Err(Error::Unreachable { reason, .. }) if is_turned_away(&reason) => {
                    self.is_careful.store(true, Relaxed);
                    tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                }
                opened => return opened,
            }
        }
        self.dial(host).await
    }

    async fn dial(&self, host: &Host) -> Result<Session> {
        let weight = if self.is_careful.load(Relaxed) { DIALS / CAREFUL_DIALS } else { 1 };
        let _turn = self.dials.acquire_many(weight).await;
        Session::open(host, &self.settings, &self.payload).await
    }
}

impl Session {
    /// A session with each host, in their order.
    pub async fn open_all(hosts: &[Host], settings: &Settings) -> Vec<Result<Self>> {
        Dialler::new(settings.clone()).open_all(hosts).await
    }
}
