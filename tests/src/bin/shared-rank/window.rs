//! The time of a put, a get, a fetch-and-add, and a put in a stream.

use std::time::{Duration, Instant};

use convoke::{Comm, Result};

use crate::{ORIGIN, TARGET, WORD, compute, method, report};

/// How long a busy target computes in each batch.
const SPELL: Duration = Duration::from_millis(100);

const STREAM: usize = 64;

/// Times `access` at the origin while the target waits in a barrier, and then while it computes.
async fn one_sided(
    world: &Comm<'_>,
    (case, count): (&str, usize),
    access: impl AsyncFn() -> Result<()>,
) -> Result<()> {
    let is_origin = world.rank() == ORIGIN;
    let waiting = async |runs| {
        let seconds =
            if is_origin { method::time(runs, async |_| access().await).await? } else { 0.0 };
        world.barrier().await.map(|()| seconds)
    };
    report(world, case, WORD, method::microseconds(world, waiting).await? / count as f64);

    // The target cannot be told when to stop, so the origin goes by the clock too, and stops well before it.
    let computing = async |_| {
        if !is_origin {
            compute(SPELL);
            return Ok(0.0);
        }
        let (start, mut runs) = (Instant::now(), 0.0);
        while runs == 0.0 || start.elapsed() < SPELL / 2 {
            access().await?;
            runs += 1.0;
        }
        Ok(start.elapsed().as_secs_f64() / runs)
    };
    report(
        world,
        &format!("{case}-busy"),
        WORD,
        method::microseconds(world, computing).await? / count as f64,
    );
    Ok(())
}

pub(crate) async fn accesses(world: &Comm<'_>) -> Result<()> {
    const VALUE: [u64; 1] = [0x0123_4567_89ab_cdef];
    let window = world.window::<u64>(STREAM).await?;
    let put = async || {
        window.put(TARGET, 0, &VALUE).await?;
        window.flush(TARGET).await
    };
    let get = async || {
        let mut got = [0];
        window.get(TARGET, 0, &mut got).await.map(|_| assert_eq!(got, VALUE))
    };
    let add = async || window.fetch_and_add(TARGET, 0, VALUE[0]).await.map(drop);
    let stream = async || {
        for at in 0..STREAM {
            window.put(TARGET, at, &VALUE).await?;
        }
        window.flush(TARGET).await
    };
    window.lock_shared(TARGET).await?;
    one_sided(world, ("put", 1), put).await?;
    one_sided(world, ("get", 1), get).await?;
    one_sided(world, ("add", 1), add).await?;
    one_sided(world, ("stream", STREAM), stream).await?;
    window.unlock(TARGET).await?;
    window.close().await
}
