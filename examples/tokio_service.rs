//! A rank inside a tokio service: other tasks hand rank 0 queries, and the whole job answers them.

use std::error::Error;
use std::time::Duration;

use convoke::{Comm, Rank, Sum};
use tokio::sync::{Mutex, mpsc, oneshot};

const FRONT: Rank = Rank(0);

/// How many primes are below `limit`?
struct Query {
    limit: usize,
    reply: oneshot::Sender<usize>,
}

/// Stands for the rest of the service, which would take these from its clients.
async fn client(queries: mpsc::Sender<Query>) -> Result<(), Box<dyn Error + Send + Sync>> {
    for limit in [100, 10_000, 1_000_000] {
        tokio::time::sleep(Duration::from_millis(20)).await;
        let (reply, answer) = oneshot::channel();
        queries.send(Query { limit, reply }).await?;
        println!("there are {} primes below {limit}", answer.await?);
    }
    Ok(())
}

fn count_primes(candidates: impl Iterator<Item = usize>) -> usize {
    candidates.filter(|&n| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count()
}

async fn serve(
    world: &Comm<'_>,
    queries: &Mutex<mpsc::Receiver<Query>>,
) -> Result<(), Box<dyn Error>> {
    loop {
        // While rank 0 awaits a query and the others await rank 0, tokio runs its other tasks.
        let query = if world.rank() == FRONT { queries.lock().await.recv().await } else { None };
        let mut limit = [query.as_ref().map_or(0, |query| query.limit)];
        world.broadcast(FRONT, &mut limit).await?;
        if limit == [0] {
            return Ok(());
        }

        let candidates = (2 + world.rank().index()..limit[0]).step_by(world.size());
        let mut count = [tokio::task::spawn_blocking(|| count_primes(candidates)).await?];
        world.reduce(FRONT, &mut count, Sum).await?;
        if let Some(query) = query {
            query.reply.send(count[0]).map_err(|_| "the client has gone")?;
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (sender, receiver) = mpsc::channel(1);
    // Only rank 0 takes queries, so in the other processes the client never gets an answer.
    tokio::spawn(client(sender));
    let queries = Mutex::new(receiver);
    convoke::run_async(async |world| serve(world, &queries).await).await
}
