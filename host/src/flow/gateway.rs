//! The conductor's side of `convoke flow`.
//!
//! Each request is a job of two ranks: a thread here, and the command. So finding, proving the key and keeping out strangers
//! are those of any job.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::thread;

use convoke_core::flow::Change;
use convoke_core::{Comm, Operation, Rank, Result};
use convoke_runtime::{Coordinator, Terms, system_error};
use futures_channel::{mpsc, oneshot};
use futures_util::StreamExt;

use super::Control;
use super::remote::{Answer, Line, PATIENCE, TAG};
use crate::environment::optional;
use crate::environment::variables::CONTROL;
use crate::named_job::NamedJob;
use crate::place::CoordinatorAddress;

/// How often it tries to listen.
const ATTEMPTS: u32 = 300;

/// Where the conductor of that job listens.
pub(super) fn address(job: &NamedJob) -> Result<SocketAddr> {
    let parse =
        |text: &str| text.parse().ok().or_else(|| Some(CoordinatorAddress::parse(text)?.own()));
    let outward =
        job.listening.ip.filter(|ip| ip.is_ipv4()).unwrap_or(Ipv4Addr::UNSPECIFIED.into());
    let ip = if job.spans_hosts { outward } else { Ipv4Addr::LOCALHOST.into() };
    Ok(optional(CONTROL, "a HOST:PORT of the flow's conductor, like 0.0.0.0:0", parse)?
        .unwrap_or((ip, 0).into()))
}

type Request = (Vec<u8>, oneshot::Sender<Answer>);

pub(super) struct Gateway {
    coordinator: Arc<Coordinator>,
    requests: mpsc::UnboundedReceiver<Request>,
}

impl Gateway {
    pub(super) fn open(job: &NamedJob, address: SocketAddr) -> Result<Self> {
        let line = Line::new(&job.key, job.listening.clone());
        let mut terms = Terms::new(line.key.clone(), 2);
        (terms.local, terms.join_timeout) = (1, std::time::Duration::MAX);
        (terms.name, terms.ports) = (Some(job.name.clone()), job.listening.ports.clone());
        // The flow before, perhaps another rank's, takes a moment to give up the port.
        let start = || Coordinator::start(address, terms.clone(), drop);
        let attempt = |_| start().inspect_err(|_| thread::sleep(PATIENCE / ATTEMPTS)).ok();
        let coordinator = Arc::new((1..ATTEMPTS).find_map(attempt).map_or_else(start, Ok)?);
        let (sender, requests) = mpsc::unbounded();
        let (address, open) = (coordinator.address(), Arc::downgrade(&coordinator));
        thread::Builder::new()
            .name("convoke-gateway".into())
            .spawn(move || serve_client(&line, address, &open, &sender))
            .map_err(system_error("start a thread"))?;
        Ok(Self { coordinator, requests })
    }

    pub(super) async fn serve(mut self, mut control: Control<'_>) -> Result<()> {
        while let Some((request, caller)) = self.requests.next().await {
            let answer = match postcard::from_bytes::<Option<Change<'_>>>(&request) {
                Ok(Some(change)) => control
                    .change(change)
                    .await
                    .map(|()| Vec::new())
                    .map_err(|error| error.to_string()),
                Ok(None) => control
                    .status()
                    .await
                    .map(|report| report.bytes().into())
                    .map_err(|error| error.to_string()),
                Err(_) => Err("the job's version of Convoke does not know this request".into()),
            };
            // The caller may have left.
            let _ = caller.send(answer);
        }
        Ok(())
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.requests.close();
        self.coordinator.rank_has_ended(Rank(1));
    }
}

fn serve_client(
    line: &Line,
    address: SocketAddr,
    open: &Weak<Coordinator>,
    requests: &mpsc::UnboundedSender<Request>,
) {
    let serve = async |pair: &Comm<'_>| {
        let ((request, _), (caller, answer)) =
            (pair.recv_value(Rank(1), TAG).timeout(PATIENCE).await?, oneshot::channel());
        let _ = requests.unbounded_send((request, caller));
        let answer = answer.await.unwrap_or(Err("the flow has ended".into()));
        pair.send_value(Rank(1), TAG, &answer).timeout(PATIENCE).await
    };
    // The coordinator must outlast a wait for it, to say that it is over.
    while let Some(_coordinator) = open.upgrade().filter(|_| !requests.is_closed()) {
        if line.join(address, Some(Rank(0)), serve).is_err() {
            // A caller's failure is its own to report.
            thread::sleep(PATIENCE / 100);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use convoke_core::Key;
    use convoke_runtime::Listening;

    use super::*;

    #[test]
    fn flows_that_follow_each_other_take_the_same_port() {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
        let (name, key) = (String::from("test"), Key::new([7; _]));
        let job = NamedJob { name, key, listening: Listening::default(), spans_hosts: false };
        for micros in (0..2000).step_by(100) {
            let _gateway = Gateway::open(&job, port).unwrap();
            thread::sleep(std::time::Duration::from_micros(micros));
        }
    }
}
