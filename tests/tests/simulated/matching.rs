//! Random point-to-point programs against MPI's matching rules.

use std::time::Duration;

use convoke_core::{Any, Comm, Error, Operation, Rank, Result, Source, Tag, TagFilter, wait_all};
use convoke_mem::{Conditions, Limits, Simulation};
use convoke_tests::pattern;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::seeded;

const ROOM: usize = 12_000;

#[derive(Clone, Copy, Debug)]
struct Message {
    tag: u32,
    len: usize,
    synchronous: bool,
    /// Microseconds until the next send starts.
    gap: u64,
}

fn message() -> impl Strategy<Value = Message> {
    let len = prop_oneof![6 => 4..60usize, 2 => 60..600usize, 1 => 9000..ROOM];
    (prop_oneof![0..3u32, 10..30u32], len, prop::bool::weighted(0.2), gap())
        .prop_map(|(tag, len, synchronous, gap)| Message { tag, len, synchronous, gap })
}

fn gap() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0u64), 0..300u64]
}

/// Its first byte is its number.
fn payload(number: usize, len: usize) -> Vec<u8> {
    [vec![number as u8], pattern(number as u32, len - 1)].concat()
}

/// Starts the operations one by one, `gaps` apart, and keeps the earlier ones moving.
async fn stagger<O: Operation>(
    world: &Comm<'_>,
    operations: &mut [O],
    gaps: impl Iterator<Item = u64>,
    mut each: impl FnMut(usize, O::Value),
) -> Result<()> {
    for (last, gap) in gaps.enumerate().filter(|&(_, gap)| gap > 0) {
        let until = world.now() + Duration::from_micros(gap);
        match wait_all(&mut operations[..=last]).for_each(&mut each).deadline(until).await {
            Ok(()) => world.sleep(until - world.now()).await?,
            Err(Error::Timeout) => {}
            Err(error) => return Err(error),
        }
    }
    wait_all(operations).for_each(each).await
}

proptest! {
    #![proptest_config(seeded(400))]

    /// With one sender, what each receive takes does not depend on timing: it is the oldest
    /// message that it selects and that no earlier receive has taken.
    #[test]
    fn receives_take_the_oldest_message_that_they_select(
        plan in vec((message(), any::<prop::sample::Index>(), any::<[bool; 2]>(), gap()), 1..45),
        conditions: Conditions,
    ) {
        let messages: Vec<_> = plan.iter().map(|step| step.0).collect();
        let mut left: Vec<_> = (0..messages.len()).collect();
        let receives: Vec<_> = plan.iter().map(|&(_, pick, [any_source, any_tag], gap)| {
            let tag = (!any_tag).then(|| messages[*pick.get(&left)].tag);
            let oldest = left.iter().position(|&number| tag.is_none_or(|tag| tag == messages[number].tag));
            let source = if any_source { Source::from(Any) } else { Rank(0).into() };
            (source, tag.map_or(TagFilter::from(Any), |tag| Tag(tag).into()), gap, left.remove(oldest.unwrap()))
        }).collect();
        let payloads: Vec<_> = messages.iter().enumerate().map(|(number, m)| payload(number, m.len)).collect();

        let results = conditions.simulation(2).run::<_, Error>(async |world| {
            if world.rank() == Rank(0) {
                let send = |(m, data): (&Message, _)| match m.synchronous {
                    true => world.ssend::<u8>(Rank(1), Tag(m.tag), data),
                    false => world.send::<u8>(Rank(1), Tag(m.tag), data),
                };
                let mut sends: Vec<_> = messages.iter().zip(payloads.iter().map(Vec::as_slice)).map(send).collect();
                return stagger(world, &mut sends, messages.iter().map(|m| m.gap), |_, ()| ()).await;
            }
            let (mut buffers, mut lens) = (vec![vec![0u8; ROOM]; receives.len()], vec![0; receives.len()]);
            let mut operations: Vec<_> = receives.iter().zip(&mut buffers).map(|(r, buffer)| world.recv(r.0, r.1, buffer)).collect();
            stagger(world, &mut operations, receives.iter().map(|r| r.2), |index, status| lens[index] = status.count).await?;
            for (index, receive) in receives.iter().enumerate() {
                assert!(buffers[index][..lens[index]] == payloads[receive.3], "receive {index} took {}", buffers[index][0]);
            }
            Ok(())
        });
        prop_assert_eq!(results, [Ok(()); 2]);
    }

    /// Both sides give up at random moments. A send that succeeded has been received exactly
    /// once, whole and in order, and the link outlives it all.
    #[test]
    fn cancelling_never_loses_a_completed_send(
        sends in vec(vec((message(), 0..2000u64), 1..12), 2),
        patience in vec(0..400u64, 1..20),
        conditions: Conditions,
    ) {
        const END: Tag = Tag(9);
        let results = conditions.simulation(3).run::<_, Error>(async |world| {
            let mut log = [vec![], vec![]];
            if let Some(plan) = sends.get(world.rank().index()) {
                for (number, &(m, patience)) in plan.iter().enumerate() {
                    let data = payload(number, m.len);
                    match world.send(Rank(2), Tag(m.tag), &data).timeout(Duration::from_micros(patience)).await {
                        Ok(()) => log[0].push(number),
                        Err(Error::Timeout | Error::Cancelled { .. }) => {}
                        Err(error) => return Err(error),
                    }
                }
                while let Err(Error::Cancelled { .. }) = world.send(Rank(2), END, &[0u8; 0]).await {}
                return Ok(log);
            }
            let (mut buffer, mut senders) = (vec![0u8; ROOM], 2);
            // Patience grows, so that the slowest link gets through in the end.
            let mut patience = patience.iter().cycle().zip(0..).map(|(micros, turn)| micros + turn * turn);
            while senders > 0 {
                match world.recv(Any, Any, &mut buffer).timeout(Duration::from_micros(patience.next().unwrap())).await {
                    Ok(status) if status.tag == END => senders -= 1,
                    Ok(status) => {
                        let (from, number) = (status.source.index(), usize::from(buffer[0]));
                        assert!(buffer[..status.count] == payload(number, sends[from][number].0.len));
                        log[from].push(number);
                    }
                    Err(Error::Timeout | Error::Cancelled { .. }) => buffer.fill(0),
                    Err(error) => return Err(error),
                }
            }
            Ok(log)
        });
        let logs: Vec<_> = results.into_iter().map(Result::unwrap).collect();
        for (sender, received) in logs.iter().zip(&logs[2]) {
            prop_assert!(received.is_sorted_by(|a, b| a < b), "{logs:?}");
            prop_assert!(sender[0].iter().all(|number| received.contains(number)), "{logs:?}");
        }
    }
}

#[test]
fn a_wildcard_does_not_dial_a_board_that_has_no_room() {
    let mut board = Limits::SMALLEST;
    board.connections = 1;
    let results =
        Simulation::new(4).limits_of(Rank(3), board).run(async |world| match world.rank() {
            Rank(0) => world
                .sleep(Duration::from_secs(5))
                .await
                .and(world.send(Rank(1), Tag(0), &[0u8]).await),
            Rank(1) => world.recv(Any, Any, &mut [0u8]).await.map(drop),
            _ => Ok(()),
        });
    assert_eq!(results, [Ok(()); 4]);
}

/// Ranks 3 and 0 are not connected at first, so none of the sends can go at once.
#[test]
fn short_sends_that_are_left_unpolled_do_not_hold_up_the_next() {
    let program = async |world: &Comm<'_>| {
        let mut numbers = [[0u8]; 12];
        if world.rank() == Rank(0) {
            world.recv(Rank(3), Tag(2), &mut [0u8]).await?;
            wait_all(&mut numbers.each_mut().map(|one| world.recv(Rank(3), Tag(1), one))).await?;
            assert!(numbers.into_iter().flatten().eq(0..12));
        } else if world.rank() == Rank(3) {
            numbers = std::array::from_fn(|at| [at as u8]);
            let mut early = numbers.each_ref().map(|one| world.send(Rank(0), Tag(1), one));
            for send in &mut early {
                assert_eq!(send.test()?, None);
            }
            world.send(Rank(0), Tag(2), &[0u8]).await?;
            wait_all(&mut early).await?;
        }
        Ok::<_, Error>(())
    };
    for seed in 0..20 {
        let simulation = Simulation::new(4).seed(seed).latency(Duration::from_millis(1));
        assert_eq!(simulation.run(program), [Ok(()); 4], "seed {seed}");
    }
}

/// Each order of taking leaves its own gaps and stale items in the index. With little credit most of the
/// messages wait at their sender, and with a `delay` it is the receives that wait.
#[test]
fn long_queues_are_matched_in_any_order() {
    const COUNT: u32 = 1500;
    let tag = |number: u32| Tag(number % 400);
    for (seed, (credit, delay)) in
        [(1 << 20, 0), (3000, 0), (1 << 20, 900), (0, 900)].into_iter().enumerate()
    {
        let mut limits = Limits::HOST;
        limits.credit = credit;
        let results = Simulation::new(2).limits(limits).run::<_, Error>(async |world| {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            for _ in 0..3 {
                let mut left: Vec<_> = (0..COUNT).collect();
                if world.rank() == Rank(0) {
                    world.sleep(Duration::from_millis(delay)).await?;
                    let sends = left.chunks(1).map(|one| world.send(Rank(1), tag(one[0]), one));
                    wait_all(&mut sends.collect::<Vec<_>>()).await?;
                    continue;
                }
                world.sleep(Duration::from_millis(300)).await?;
                while !left.is_empty() {
                    let mut got = vec![[0u32]; random.usize(1..500).min(left.len())];
                    let (mut receives, mut expected) = (Vec::new(), Vec::new());
                    for buffer in &mut got {
                        let wanted =
                            (random.u8(..8) > 0).then(|| tag(left[random.usize(..left.len())]));
                        let oldest = left
                            .iter()
                            .position(|&number| wanted.is_none_or(|it| it == tag(number)));
                        expected.push([left.remove(oldest.unwrap())]);
                        let source = if random.bool() { Source::from(Any) } else { Rank(0).into() };
                        receives.push(world.recv(
                            source,
                            wanted.map_or(TagFilter::from(Any), Into::into),
                            buffer,
                        ));
                    }
                    wait_all(&mut receives).await?;
                    assert_eq!(got, expected);
                }
            }
            Ok(())
        });
        assert_eq!(results, [Ok(()); 2]);
    }
}
