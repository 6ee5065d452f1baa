//! Small random programs, which use everything that timing can change.

use std::cell::RefCell;
use std::time::Duration;

use convoke_core::{
    Any, Comm, Error, Operation, Rank, Result, Source, Sum, Tag, TagFilter, join, wait_all,
    wait_any,
};
use fastrand::Rng;

/// A simulated rank lets the others run only when it waits.
const PAUSE: Duration = Duration::from_micros(5);
const TASK: Tag = Tag(2);

#[derive(Clone, Copy, Debug)]
pub(super) struct Send {
    /// `None` for the rank that was last heard from.
    pub(super) to: Option<u32>,
    pub(super) tag: u32,
    pub(super) synchronous: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Receive(pub(super) Option<u32>, pub(super) Option<u32>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum WaitStyle {
    Await,
    Timeout,
    TestThenWait,
    TestThenDrop,
    /// It is tested, left alone during the next statement, and then awaited.
    Straddle,
    /// It is tested until it is complete.
    Poll,
}

/// What becomes of a request, after the next statement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Awaited,
    Tested,
    Dropped,
}

#[derive(Clone, Debug)]
pub(super) enum Statement {
    All(Vec<Receive>, Vec<Send>, WaitStyle),
    /// `wait_any` of the receives, or else of the sends: once, or until all are done.
    First(Vec<Receive>, Vec<Send>, bool),
    /// A request that sends or receives one message, with a test before the next statement or none.
    Request(Result<Receive, Send>, bool, Fate),
    /// A request that receives so many messages in turn, from anybody. It is polled after the next statement.
    Task(u32),
    Probe(Receive),
    Peek(Receive),
    /// Looks for each in turn until it has received both, and notes their order.
    Gather([Receive; 2]),
    Broadcast(u32, WaitStyle),
    Allreduce,
    /// Joined as plain futures.
    Beside(Box<[Statement; 2]>),
    /// Skips the next statement if this rank was last heard from.
    SkipAfter(u32),
    Fail,
}

/// What each rank does.
#[derive(Clone, Debug)]
pub(super) struct Script(pub(super) Vec<Vec<Statement>>);

fn receive(random: &mut Rng, from: u32, tag: u32) -> Receive {
    Receive(random.bool().then_some(from), (random.u8(..4) > 0).then_some(tag))
}

fn wait_style(random: &mut Rng, wildness: u8) -> WaitStyle {
    let habits =
        [WaitStyle::Timeout, WaitStyle::TestThenWait, WaitStyle::TestThenDrop, WaitStyle::Straddle];
    random.choice(habits).filter(|_| random.u8(..16) < wildness).unwrap_or(WaitStyle::Await)
}

impl Script {
    /// Most sends have a receive, so that many runs get to their end. With a `wildness` of 0 there
    /// are only sends, receives, joins and collectives.
    pub(super) fn random(random: &mut Rng, ranks: u32, messages: u32, wildness: u8) -> Self {
        let mut script = vec![Vec::new(); ranks as usize];
        for _ in 0..messages {
            let (from, tag) = (random.u32(..ranks), random.u32(..3) / 2);
            let to =
                if random.u8(..12) == 0 { from } else { (from + random.u32(1..ranks)) % ranks };
            let send = Send {
                to: (random.u8(..8) > 0).then_some(to),
                tag,
                synchronous: random.u8(..6) == 0,
            };
            let wanted = receive(random, from, tag);
            if random.u8(..8) == 0 {
                let kind = random.bool();
                for statements in &mut script {
                    let wait_style = wait_style(random, wildness / 2);
                    statements.push(if kind {
                        Statement::Allreduce
                    } else {
                        Statement::Broadcast(from, wait_style)
                    });
                }
                continue;
            }
            let look = [
                Statement::Probe(wanted),
                Statement::Peek(wanted),
                Statement::SkipAfter(from),
                Statement::Fail,
            ];
            script[to as usize].extend(random.choice(look).filter(|_| random.u8(..24) < wildness));
            for (rank, receives, sends) in [(from, vec![], vec![send]), (to, vec![wanted], vec![])]
            {
                add(random, &mut script[rank as usize], (receives, sends), wildness);
            }
        }
        Self(script)
    }

    /// The same, with some of its waits made into loops that poll.
    pub(super) fn with_loops(mut self, random: &mut Rng) -> Self {
        for statement in self.0.iter_mut().flatten().filter(|_| random.bool()) {
            match statement {
                Statement::All(receives, sends, WaitStyle::Await)
                    if receives.len() == 2 && sends.is_empty() =>
                {
                    *statement = Statement::Gather([receives[0], receives[1]]);
                }
                Statement::All(.., wait_style @ WaitStyle::Await)
                | Statement::Broadcast(_, wait_style @ WaitStyle::Await) => {
                    *wait_style = WaitStyle::Poll
                }
                _ => {}
            }
        }
        self
    }

    /// The same, with further messages from every other rank to a task of rank 0.
    pub(super) fn with_task(mut self, random: &mut Rng) -> Self {
        let send = Send { to: Some(0), tag: TASK.0, synchronous: false };
        let task = Statement::Task(self.0.len() as u32 - 1);
        for (rank, statements) in self.0.iter_mut().enumerate() {
            let send = Statement::All(vec![], vec![send], WaitStyle::Await);
            let at = random.usize(..=statements.len());
            statements.insert(at, if rank == 0 { task.clone() } else { send });
        }
        self
    }

    /// The checker lets each of those start before any goes on, as the manual says.
    pub(super) fn has_plain_futures(&self) -> bool {
        self.0.iter().flatten().any(|statement| matches!(statement, Statement::Beside(_)))
    }

    pub(super) fn has_requests(&self) -> bool {
        self.0.iter().flatten().any(|statement| matches!(statement, Statement::Request(..)))
    }

    /// Writes all that the rank sees to its `log`.
    pub(super) async fn run(&self, world: &Comm<'_>, log: &RefCell<Vec<String>>) -> Result<()> {
        log.take();
        let actor = Actor { world, log, heard: RefCell::new(world.neighbour(1)) };
        actor.perform(&self.0[world.rank().index()]).await
    }
}

fn add(
    random: &mut Rng,
    statements: &mut Vec<Statement>,
    new: (Vec<Receive>, Vec<Send>),
    wildness: u8,
) {
    let (joins, is_wild) = (random.u8(..4) == 0, random.u8(..16) < wildness);
    if random.u8(..24) < wildness {
        let transfer = new.0.first().copied().ok_or_else(|| new.1[0]);
        let fates = [Fate::Awaited, Fate::Awaited, Fate::Tested, Fate::Tested, Fate::Dropped];
        let request = Statement::Request(transfer, random.bool(), random.choice(fates).unwrap());
        return statements.insert(random.usize(..=statements.len()), request);
    }
    let mut statement = Statement::All(new.0.clone(), new.1.clone(), wait_style(random, wildness));
    if let Some(Statement::All(receives, sends, wait_style)) =
        statements.last().cloned().filter(|_| joins || is_wild)
    {
        let (receives, sends) = ([receives, new.0].concat(), [sends, new.1].concat());
        let last = statements.pop().unwrap();
        statement = match is_wild {
            true if receives.is_empty() || sends.is_empty() => {
                Statement::First(receives, sends, random.bool())
            }
            true => Statement::Beside(Box::new([last, statement])),
            false => Statement::All(receives, sends, wait_style),
        };
    }
    statements.push(statement);
    if random.u8(..6) == 0 {
        let (at, last) = (random.usize(..statements.len()), statements.len() - 1);
        statements.swap(at, last);
    }
}

struct Actor<'a> {
    world: &'a Comm<'a>,
    log: &'a RefCell<Vec<String>>,
    heard: RefCell<Rank>,
}

impl Receive {
    fn filters(self) -> (Source, TagFilter) {
        (
            self.0.map_or(Any.into(), |r| Rank(r).into()),
            self.1.map_or(Any.into(), |t| Tag(t).into()),
        )
    }
}

impl Actor<'_> {
    fn note(&self, seen: impl std::fmt::Debug) {
        // An error's lines are those of the latest like it on this thread.
        let text = format!("{seen:?}");
        let after_line = |part: &str| part.trim_start_matches(|c| c != ')').to_owned();
        let parts = text.split(", at ").enumerate();
        let parts = parts.map(|(at, part)| if at == 0 { part.into() } else { after_line(part) });
        self.log.borrow_mut().push(parts.collect());
    }

    async fn perform(&self, mut statements: &[Statement]) -> Result<()> {
        while let [statement, rest @ ..] = statements {
            let (next, after) = rest.split_at(rest.len().min(1));
            statements = match statement {
                Statement::SkipAfter(rank) if self.heard.borrow().0 == *rank => after,
                Statement::All(.., WaitStyle::Straddle)
                | Statement::Broadcast(_, WaitStyle::Straddle)
                | Statement::Request(..)
                | Statement::Task(_) => after,
                _ => rest,
            };
            Box::pin(self.act(statement, next, statements.len() as u32)).await?;
        }
        Ok(())
    }

    async fn finish(
        &self,
        mut operation: impl Operation,
        wait_style: WaitStyle,
        next: &[Statement],
    ) -> Result<bool> {
        let is_done = match wait_style {
            WaitStyle::Await => return operation.await.map(|_| true),
            WaitStyle::Poll => {
                while operation.test()?.is_none() {
                    self.world.sleep(PAUSE).await?;
                }
                return Ok(true);
            }
            WaitStyle::Timeout => {
                return operation.timeout(Duration::from_micros(20)).await.map(|_| true);
            }
            _ => operation.test().map(|value| value.is_some()),
        };
        self.note(is_done.as_ref().map_err(drop));
        if wait_style == WaitStyle::Straddle {
            self.perform(next).await?;
        }
        if is_done? || wait_style == WaitStyle::TestThenDrop {
            is_done
        } else {
            operation.await.map(|_| true)
        }
    }

    async fn act(&self, statement: &Statement, next: &[Statement], number: u32) -> Result<()> {
        let world = self.world;
        let mut payload = [world.rank().0, number];
        match statement {
            Statement::All(wanted, sent, _) | Statement::First(wanted, sent, _) => {
                let mut buffers = vec![[u32::MAX; 2]; wanted.len()];
                let mut receives: Vec<_> = (wanted.iter().zip(&mut buffers))
                    .map(|(wanted, buffer)| {
                        world.recv(wanted.filters().0, wanted.filters().1, buffer)
                    })
                    .collect();
                let send = |send: &Send| {
                    let (to, tag) = (send.to.map_or(*self.heard.borrow(), Rank), Tag(send.tag));
                    if send.synchronous {
                        world.ssend(to, tag, &payload)
                    } else {
                        world.send(to, tag, &payload)
                    }
                };
                let mut sends: Vec<_> = sent.iter().map(send).collect();
                let is_done = match *statement {
                    Statement::All(.., wait_style) => {
                        self.finish(
                            join(wait_all(&mut receives), wait_all(&mut sends)),
                            wait_style,
                            next,
                        )
                        .await
                    }
                    Statement::First(.., all) if sent.is_empty() => {
                        self.race(&mut receives, all).await
                    }
                    Statement::First(.., all) => self.race(&mut sends, all).await,
                    _ => unreachable!(),
                };
                let ended = Vec::from_iter(receives.iter().map(Operation::is_finished));
                drop((receives, sends));
                // A receive that fails or is cancelled may have filled its buffer, or a part of it.
                let whole = buffers.iter().zip(ended);
                let whole = Vec::from_iter(
                    whole.map(|(it, has_ended)| (has_ended && is_done.is_ok()).then_some(it)),
                );
                self.note((is_done, &whole));
                let source = whole.into_iter().flatten().next_back();
                source.into_iter().for_each(|buffer| _ = self.heard.replace(Rank(buffer[0])));
            }
            &Statement::Request(transfer, is_tested, fate) => {
                let heard = *self.heard.borrow();
                let mut request = world.start(payload, async move |world, buffer| match transfer {
                    Ok(wanted) => {
                        world.recv(wanted.filters().0, wanted.filters().1, buffer).await.map(drop)
                    }
                    Err(Send { to, tag, synchronous: true }) => {
                        world.ssend(to.map_or(heard, Rank), Tag(tag), buffer).await
                    }
                    Err(Send { to, tag, .. }) => {
                        world.send(to.map_or(heard, Rank), Tag(tag), buffer).await
                    }
                });
                let mut test = || (!request.is_finished()).then(|| request.test());
                self.note(is_tested.then(&mut test));
                self.perform(next).await?;
                self.note((fate == Fate::Tested).then(test));
                if fate != Fate::Dropped && !request.is_finished() {
                    self.note(request.await);
                }
            }
            &Statement::Task(count) => {
                let mut request = world.start(Vec::new(), async move |world, sources| {
                    for _ in 0..count {
                        sources.push(world.recv(Any, TASK, &mut [0u32; 2]).await?.source);
                    }
                    Ok(())
                });
                self.perform(next).await?;
                while !request.is_finished() {
                    request.test()?.into_iter().for_each(|sources| self.note(sources));
                    world.sleep(PAUSE).await?;
                }
            }
            Statement::Probe(wanted) => {
                self.note(world.probe(wanted.filters().0, wanted.filters().1).await)
            }
            Statement::Peek(wanted) => {
                self.note(world.try_probe(wanted.filters().0, wanted.filters().1).await)
            }
            Statement::Gather(wanted) => {
                let mut left = Vec::from(wanted.map(Receive::filters));
                while let Some(&(source, tag)) = left.first() {
                    match world.try_probe(source, tag).await? {
                        Some(status) => {
                            self.note(world.recv(status.source, status.tag, &mut payload).await?);
                            left.remove(0);
                        }
                        None => left.rotate_left(1),
                    }
                    world.sleep(PAUSE).await?;
                }
            }
            Statement::Broadcast(root, wait_style) => {
                self.finish(world.broadcast(Rank(*root), &mut payload), *wait_style, next).await?;
            }
            Statement::Allreduce => world.allreduce(&mut payload, Sum).await?,
            Statement::Beside(both) => {
                let [first, second] =
                    both.each_ref().map(|one| Box::pin(self.act(one, &[], number)));
                let (first, second) = futures_util::future::join(first, second).await;
                first.and(second)?;
            }
            Statement::SkipAfter(_) => {}
            Statement::Fail => return Err(Error::Usage("the script says so")),
        }
        Ok(())
    }

    async fn race(&self, operations: &mut [impl Operation], all: bool) -> Result<bool> {
        while let Some((index, _)) = wait_any(operations).await? {
            self.note(index);
            if !all {
                break;
            }
        }
        Ok(true)
    }
}
