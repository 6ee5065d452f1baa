//! `convoke agent`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use convoke_core::internals::Name;
use convoke_farm::Key;
use convoke_farm::internals::Agent;
use convoke_runtime::Responder;
use tokio::net::TcpListener;
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::executor::runtime;
use crate::{key, signals};

pub(crate) const PORT: u16 = 7402;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The key, from `convoke keygen`. Whoever holds it can run anything as you
    #[arg(long, value_name = "FILE", required_unless_present = "stdio")]
    key_file: Option<PathBuf>,
    /// HOST:PORT, HOST or PORT. 0.0.0.0 is every address of this host, and port 0 any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7402", value_parser = address)]
    listen: SocketAddr,
    /// Serve whoever started this process, as ssh does.
    #[arg(long, hide = true, exclusive = true)]
    stdio: bool,
}

/// What agents answer to. No job can have it, since no variable or argument has a NUL.
pub(crate) fn name(key: &Key) -> Name {
    Name::new(key, "\0agent")
}

fn address(text: &str) -> io::Result<SocketAddr> {
    match (text.parse(), text.parse::<IpAddr>()) {
        (Ok(port), _) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        (_, Ok(ip)) => Ok((ip, PORT).into()),
        _ if text.contains(':') => crate::values::address(text),
        _ => crate::values::address(&format!("{text}:{PORT}")),
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<u8> {
    // Each task takes three. If the limit cannot be raised, one that runs out says so.
    let _ = rlimit::increase_nofile_limit(1 << 14);
    let (agent, signal) = (Agent::default(), signals::interrupt()?);
    // A batch system may send them to every process of a job. Clients pass them on.
    signals::on_notice(drop)?;
    let serve = async {
        let Some(key_file) = &arguments.key_file else { return serve_parent(&agent).await };
        let (key, address) = (key::read(key_file)?, arguments.listen);
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen at {address}"))?;
        let address = listener.local_addr()?;
        let responder = Responder::start(name(&key), address);
        convoke_runtime::warn(format_args!("the agent listens at {address}"));
        if let Err(error) = &responder {
            convoke_runtime::warn(format_args!("only a hosts file will lead to it: {error}"));
        }
        agent.listen(listener, key).await;
        Ok(())
    };
    let runtime = runtime()?;
    let served = runtime.block_on(async {
        let mut serve = std::pin::pin!(serve);
        let signal = tokio::select! {
            served = &mut serve => return served,
            signal = signal => signal,
        };
        agent.end().await;
        signals::die_of(signal)
    });
    runtime.shutdown_background();
    served.map(|()| 0)
}

/// Tokio's own standard streams would take a thread's help for every message.
async fn serve_parent(agent: &Agent) -> Result<()> {
    let (input, output) =
        (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    // Some sshds give sockets, which do as well as pipes.
    rustix::io::ioctl_fionbio(&input, true).and(rustix::io::ioctl_fionbio(&output, true))?;
    let (reader, writer) =
        (Receiver::from_owned_fd_unchecked(input)?, Sender::from_owned_fd_unchecked(output)?);
    agent.serve(reader, writer).await;
    Ok(())
}
