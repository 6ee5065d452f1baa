//! Operations that are dropped while their peers go on.

use std::collections::BTreeSet;
use std::time::Duration;

use convoke_core::{Comm, Error, Operation, Rank, Result, Tag};
use convoke_mem::{Checker, Fault, check};

const BRIEFLY: Duration = Duration::from_millis(1);

/// Sends each again for as long as its receive is cancelled.
async fn insist(world: &Comm<'_>, values: &[u8]) -> Result<()> {
    for &value in values {
        while let Err(error) = world.send(Rank(0), Tag(0), &[value]).await {
            matches!(error, Error::Cancelled { .. }).then_some(()).ok_or(error)?;
        }
    }
    Ok(())
}

/// Gives up on its first receive, and not on the others. A lost message is a 0.
async fn collect(world: &Comm<'_>, count: usize) -> Result<Vec<u8>> {
    let (mut values, mut value) = (Vec::new(), [0u8]);
    if world.recv(Rank(1), Tag(0), &mut value).timeout(BRIEFLY).await.is_ok() {
        values.push(value[0]);
    }
    while values.len() < count {
        match world.recv(Rank(1), Tag(0), &mut value).await {
            Err(Error::Dropped { from: Rank(1), tag: Tag(0) }) => values.push(0),
            other => values.push(other.map(|_| value[0])?),
        }
    }
    Ok(values)
}

#[test]
fn a_cancelled_receive_may_lose_its_message_which_the_next_one_reports() {
    let mut outcomes = BTreeSet::new();
    let program = async |world: &Comm<'_>| match world.rank() {
        Rank(0) => collect(world, 2).await,
        _ => insist(world, &[1, 2]).await.map(|()| Vec::new()),
    };
    Checker::new(2).verify(program, |all| _ = outcomes.insert(all[0].clone())).assert_proved();
    assert_eq!(outcomes, BTreeSet::from([vec![0, 2], vec![1, 2]]));
}

#[test]
fn a_loss_that_no_receive_reports_fails_the_job() {
    let verdict = check(2, async |world| match world.rank() {
        Rank(0) => {
            _ = world.recv(Rank(1), Tag(0), &mut [0u8]).timeout(BRIEFLY).await;
            Ok::<_, Error>(())
        }
        _ => Ok(_ = world.ssend(Rank(0), Tag(0), &[1u8]).await),
    });
    let failure = verdict.failure().unwrap_or_else(|| panic!("{verdict}"));
    assert_eq!(failure.fault, Fault::Leftover);
    assert!(verdict.to_string().contains("from rank 1 with tag 0 is lost"), "{verdict}");
}

#[test]
fn a_send_that_has_timed_out_was_not_received() {
    let program = async |world: &Comm<'_>| -> Result<bool> {
        Ok(match world.rank() {
            Rank(0) => world.recv(Rank(1), Tag(0), &mut [0u8]).await.is_ok(),
            _ => world.send(Rank(0), Tag(0), &[1u8]).timeout(BRIEFLY).await.is_ok(),
        })
    };
    let mut outcomes = BTreeSet::new();
    Checker::new(2).verify(program, |all| _ = outcomes.insert(all.to_vec())).assert_proved();
    assert_eq!(outcomes, BTreeSet::from([vec![false; 2], vec![true; 2]]));
}
