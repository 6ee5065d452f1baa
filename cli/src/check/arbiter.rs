//! An arbiter: the checked rank that grants the locks of one rank's windows, and the turns of the atomic accesses to them.
//! It takes requests with a wildcard, so the checker tries every order.

use convoke::{Any, Comm, Rank, Tag};

use super::proxy::{Proxy, Result, hash};
use super::trace::Finding;

/// What a search has arbiters for.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Arbitration {
    None,
    Atomics,
    /// Shared locks too, since some are exclusive.
    Locks,
    /// Besides, a send with a request is never buffered, since the program cancels some.
    Cancels,
}

const PREFIXES: [(Arbitration, &str); 3] = [
    (Arbitration::Atomics, "atomics-"),
    (Arbitration::Locks, "locks-"),
    (Arbitration::Cancels, "cancels-"),
];

impl Arbitration {
    /// The checker ends a wildcard receive that no other rank is left to send to, and MPI lets a rank send to itself.
    pub(super) fn least(ranks: u32) -> Self {
        if ranks == 1 { Self::Atomics } else { Self::None }
    }

    /// The user's token, from the checker's.
    pub(super) fn token(self, token: &str) -> String {
        let prefix = PREFIXES.iter().find(|(own, _)| *own == self).map_or("", |(_, prefix)| prefix);
        format!("{prefix}{token}")
    }

    pub(super) fn of_token(token: &str) -> (Self, &str) {
        let found =
            PREFIXES.iter().find_map(|(own, prefix)| Some((*own, token.strip_prefix(prefix)?)));
        found.unwrap_or((Self::None, token))
    }
}

/// What an arbiter is told. The message has the window, and its sender's digest.
pub(super) const SHARED: Tag = Tag(0);
pub(super) const EXCLUSIVE: Tag = Tag(1);
pub(super) const UNLOCK: Tag = Tag(2);
pub(super) const TAKE_TURN: Tag = Tag(3);
pub(super) const END_TURN: Tag = Tag(4);
const DISMISSED: Tag = Tag(5);

#[derive(Clone, Copy)]
struct Lock {
    window: u32,
    origin: Rank,
    kind: Tag,
}

impl Lock {
    fn excludes(&self, other: &Self) -> bool {
        self.window == other.window && [self.kind, other.kind].contains(&EXCLUSIVE)
    }
}

pub(super) async fn serve(world: &Comm<'_>) -> Result<()> {
    let (mut held, mut wanted, mut digest) = (Vec::<Lock>::new(), Vec::new(), 0);
    loop {
        let mut message = [0u32; 2];
        let status = world.recv(Any, Any, &mut message).await?;
        let ([window, _], origin) = (message, status.source);
        digest = hash((digest, origin.0, message));
        match status.tag {
            DISMISSED => return Ok(()),
            TAKE_TURN => {
                world.ssend(origin, TAKE_TURN, &[digest]).await?;
                world.recv(origin, END_TURN, &mut message).await?;
            }
            UNLOCK => held.retain(|lock| (lock.window, lock.origin) != (window, origin)),
            kind => wanted.push(Lock { window, origin, kind }),
        }
        while let Some(at) = wanted.iter().position(|lock| !held.iter().any(|it| it.excludes(lock)))
        {
            let lock = wanted.remove(at);
            world.ssend(lock.origin, lock.kind, &[digest]).await?;
            held.push(lock);
        }
    }
}

impl Proxy<'_> {
    pub(super) fn require(&self, arbitration: Arbitration) -> Result<()> {
        if self.arbitration < arbitration { Err(Finding::Needs(arbitration)) } else { Ok(()) }
    }

    /// Tells the arbiter of the `target`, and waits for a lock or a turn to be granted.
    pub(super) async fn ask_arbiter(&mut self, target: u32, tag: Tag, window: u32) -> Result<()> {
        let arbiter = Rank(self.ranks + target);
        self.world.ssend(arbiter, tag, &[window, self.digest]).await?;
        if [SHARED, EXCLUSIVE, TAKE_TURN].contains(&tag) {
            let mut digest = [0u32];
            self.world.recv(arbiter, tag, &mut digest).await?;
            self.learn(digest);
        }
        Ok(())
    }

    pub(super) async fn dismiss_arbiter(&mut self) -> Result<()> {
        match self.arbitration {
            Arbitration::None => Ok(()),
            _ => self.ask_arbiter(self.rank, DISMISSED, 0).await,
        }
    }
}
