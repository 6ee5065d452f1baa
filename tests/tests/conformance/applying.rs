//! Boards and PCs that apply to one coordinator.

use std::cell::Cell;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use convoke_core::transport::{
    Application, Config, Driver, Engine, FixedScratch, FixedStorage, Idle, Link, Local,
};
use convoke_core::{Cause, Comm, Error, Key, Limit, Rank, Result, Sum, job};
use convoke_heap::Limits;
use convoke_runtime::{Coordinator, CoordinatorEvent, Listening, Node, Roster, Terms, fresh_seed};
use futures_util::future::{join, join_all, join3};

use crate::lines::{Sockets, block_on};

pub(crate) const KEY: Key = Key::new([1; 32]);

pub(crate) fn application(rank: Option<u32>) -> Application {
    let mut application = Application::new(rank.map(Rank), KEY, fresh_seed().unwrap());
    application.join_timeout = Duration::from_secs(10);
    application
}

/// Rank 0 is the coordinator's own.
pub(crate) fn coordinator(
    address: SocketAddr,
    size: u32,
) -> (Coordinator, Receiver<CoordinatorEvent>) {
    let ((reporter, news), mut terms) = (mpsc::channel(), Terms::new(KEY, size));
    terms.local = 1;
    let report = move |news| reporter.send(news).unwrap();
    (Coordinator::start(address, terms, report).unwrap(), news)
}

async fn program(world: &Comm<'_>) -> Result<(u32, u32)> {
    let mut sum = [world.rank().0];
    world.barrier().await?;
    world.allreduce(&mut sum, Sum).await?;
    Ok((world.rank().0, sum[0]))
}

pub(crate) fn pc(coordinator: SocketAddr) -> thread::JoinHandle<Result<(u32, u32)>> {
    thread::spawn(move || {
        let (roster, config) =
            Roster::from_coordinator(coordinator, &application(Some(0)), &Listening::default())?;
        let node = Node::new(config, roster, &Limits::HOST)?;
        node.block_on(job::run(&*node, program))?
    })
}

/// It has room for 4 ranks.
async fn board(sockets: &Sockets, at: SocketAddr, application: Application) -> Result<(u32, u32)> {
    let mut link = sockets.link(vec![sockets.address; 4], application.seed);
    let SocketAddr::V4(coordinator) = at else { unreachable!() };
    let config = link.apply(coordinator, &application).await?;
    take_part(config, link).await
}

pub(crate) async fn take_part(config: Config, link: impl Link + Idle) -> Result<(u32, u32)> {
    let engine = Engine::new(config, link, FixedStorage::<4, 5>::new())?;
    job::run(&Local::new(engine, FixedScratch::<16>::default()), program).await
}

/// Another address than that of other tests' listeners, so that none takes a vacant port.
const QUIET: Ipv4Addr = Ipv4Addr::new(127, 0, 0, if cfg!(target_os = "linux") { 78 } else { 1 });

fn vacant_address() -> SocketAddr {
    std::net::TcpListener::bind((QUIET, 0)).unwrap().local_addr().unwrap()
}

#[test]
fn boards_take_the_ranks_left_whoever_starts_first_and_come_back_for_the_next_job() {
    block_on(async {
        let mut all = join_all([QUIET; 3].map(Sockets::at)).await;
        let address = vacant_address();
        all.sort_by_key(|sockets| sockets.address);
        for _ in 0..2 {
            let [a, b, c] = [(0, None), (1, Some(2)), (2, None)]
                .map(|(which, rank)| board(&all[which], address, application(rank)));
            let launcher = async {
                tokio::time::sleep(Duration::from_millis(300)).await;
                (coordinator(address, 4), pc(address))
            };
            let (boards, (_coordinator, pc)) = join(join3(a, b, c), launcher).await;
            assert_eq!(boards, (Ok((1, 6)), Ok((2, 6)), Ok((3, 6))));
            let pc = tokio::task::spawn_blocking(|| pc.join().unwrap());
            assert_eq!(pc.await.unwrap(), Ok((0, 6)));
        }
    });
}

#[test]
fn both_sides_hear_why_a_board_cannot_join() {
    block_on(async {
        let sockets = Sockets::new().await;
        let refusal = async |size, application| {
            let (coordinator, news) = coordinator((Ipv4Addr::LOCALHOST, 0).into(), size);
            let error = board(&sockets, coordinator.address(), application).await.unwrap_err();
            let news = tokio::task::spawn_blocking(move || news.recv().unwrap().to_string());
            (error, news.await.unwrap().replace("a caller at 127.0.0.1 ", ""))
        };
        let mut impostor = application(None);
        impostor.key = Key::new([2; 32]);
        assert_eq!(
            refusal(2, impostor).await,
            (Error::Coordinator(Cause::WrongKey), Cause::WrongKey.to_string())
        );
        assert_eq!(
            refusal(5, application(None)).await,
            (Error::Exhausted(Limit::Ranks), Cause::Small.to_string())
        );
        assert_eq!(
            refusal(3, application(Some(3))).await,
            (
                Error::NoSuchRank { rank: Rank(3), size: 3 },
                "asks for a rank that is taken, or not in the job".into()
            )
        );
        let mut impatient = application(None);
        impatient.join_timeout = Duration::from_millis(300);
        let alone = board(&sockets, vacant_address(), impatient).await;
        assert_eq!(alone, Err(Error::Coordinator(Cause::Unreachable)));
    });
}

#[test]
fn a_board_that_is_reset_while_it_waits_keeps_one_place() {
    block_on(async {
        let (coordinator, news) = coordinator((Ipv4Addr::LOCALHOST, 0).into(), 3);
        let (address, pc) = (coordinator.address(), pc(coordinator.address()));
        let SocketAddr::V4(v4) = address else { unreachable!() };

        // Its former self has other sockets, which stay open, and gives the same address.
        let (first, second, mut former) =
            (Sockets::new().await, Sockets::new().await, Sockets::new().await);
        former.address = first.address;
        let (mut link, stale) = (former.link(vec![v4; 4], 0), application(Some(1)));
        let mut applying = link.apply(v4, &stale);
        while !news
            .try_iter()
            .any(|news| matches!(news, CoordinatorEvent::Waiting { count: 1, .. }))
        {
            assert!(applying.test().unwrap().is_none());
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let again = board(&first, address, application(Some(1)));
        let other = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            board(&second, address, application(None)).await
        };
        assert_eq!(join(again, other).await, (Ok((1, 3)), Ok((2, 3))));
        let pc = tokio::task::spawn_blocking(|| pc.join().unwrap());
        assert_eq!(pc.await.unwrap(), Ok((0, 3)));
    });
}

/// Returns once a reduction has had every rank, `times` times over with one that had not before each.
async fn until_all_are_there(world: &Comm<'_>, mut times: u32, seen: impl Fn(u32)) -> Result<()> {
    let mut was_whole = true;
    loop {
        let living = world.regroup().await?;
        let is_whole = living.size() == world.size();
        times -= u32::from(
            world.rank() == Rank(0) && is_whole && !std::mem::replace(&mut was_whole, is_whole),
        );
        was_whole = is_whole;
        let mut goes_on = [u32::from(world.rank() == Rank(0) && times > 0)];
        if living.allreduce(&mut goes_on, Sum).await.is_ok() {
            seen(living.size() as u32);
            if goes_on == [0] {
                return Ok(());
            }
        }
        world.sleep(Duration::from_millis(20)).await?;
    }
}

#[test]
fn a_job_starts_with_a_majority_and_takes_a_late_board_and_then_its_spare() {
    let (coordinator, news) = coordinator((Ipv4Addr::LOCALHOST, 0).into(), 4);
    let SocketAddr::V4(address) = coordinator.address() else { unreachable!() };
    let rejoining = |rank| {
        let mut application = application(rank);
        application.rejoins = true;
        application
    };
    let pc = thread::spawn(move || {
        let mut application = rejoining(Some(0));
        application.majority_after = Some(Duration::from_secs(1));
        let (roster, config) =
            Roster::from_coordinator(address, &application, &Listening::default())?;
        let node = Node::new(config, roster, &Limits::HOST)?;
        node.block_on(job::run_or_rejoin(&*node, async |world| {
            until_all_are_there(world, 2, drop).await
        }))?
    });
    let members = Cell::new(0);
    let board = async |rank: Option<u32>, leaves: bool| {
        let (sockets, application) = (Sockets::new().await, rejoining(rank));
        let mut link = sockets.link(vec![sockets.address; 4], application.seed);
        let config = link.apply(address, &application).await?;
        let engine = Engine::new(config, link, FixedStorage::<4, 5, 8, 80, 0, 2, 1>::new())?;
        let program = async |world: &Comm<'_>| match leaves {
            true => world
                .regroup()
                .await?
                .allreduce(&mut [0u32], Sum)
                .await
                .and(Err(Error::Usage("it breaks"))),
            false => until_all_are_there(world, 0, |size| members.set(size)).await,
        };
        job::run_or_rejoin(&Local::new(engine, FixedScratch::<64, 2>::default()), program).await
    };
    let until_three = async || {
        while members.take() != 3 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let third = async {
        until_three().await;
        assert_eq!(board(None, true).await, Err(Error::Usage("it breaks")));
        members.set(0);
        until_three().await;
        assert_eq!(board(None, false).await, Err(Error::Coordinator(Cause::Moved)));
        board(Some(2), false).await
    };
    assert_eq!(
        block_on(join3(board(Some(1), false), board(Some(3), false), third)),
        (Ok(()), Ok(()), Ok(()))
    );
    assert_eq!(pc.join().unwrap(), Ok(()));
    assert!(news.try_iter().any(|news| news == CoordinatorEvent::Absent { rank: Rank(2) }));
}
