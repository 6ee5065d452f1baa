//! Promise 1, across communicators.

use convoke_core::{Any, Max, Rank, Shift, Sum, ViewMut, join, wait_all};

use crate::{Harness, LONG, ONE, TAG, TWO, ZERO, pattern, succeeds};

/// Not with wildcards, not between twins, and not after one has taken another's place.
pub fn communicators_never_see_each_others_messages<H: Harness>() {
    succeeds::<H>(2, async |world| {
        for round in 0..3u8 {
            let (twin, peer) = (world.duplicate().await?, world.neighbour(1));
            let mirror = world.split(0, -(world.rank().0 as i32)).await?.unwrap();
            let (mine, mut got) = ([[round, 0], [round, 1], [round, 2]], [[9; 2]; 3]);
            let [first, second, third] = &mut got;
            let mut sends = [
                world.send(peer, TAG, &mine[0]),
                twin.send(peer, TAG, &mine[1]),
                mirror.send(world.rank(), TAG, &mine[2]),
            ];
            let mut receives = [
                mirror.recv(Any, Any, third),
                twin.recv(Any, Any, second),
                world.recv(Any, Any, first),
            ];
            let mut sources = [ZERO; 3];
            let receives =
                wait_all(&mut receives).for_each(|at, status| sources[at] = status.source);
            join(wait_all(&mut sends), receives).await?;
            assert_eq!((got, sources), (mine, [world.rank(), peer, peer]));
        }
        Ok(())
    });
}

/// The ranks may start them in different orders.
pub fn collectives_of_several_communicators_run_together<H: Harness>() {
    succeeds::<H>(4, async |world| {
        let grid = world.grid([2, 2], [false; 2]).await?;
        let (row, column) = join(grid.sub_grid([1]), grid.sub_grid([0])).await?;
        let [mut across, mut down] = [[world.rank().0; 40]; 2];
        let (along_row, along_column) =
            (row.allreduce(&mut across, Sum), column.allreduce(&mut down, Max));
        match world.rank().0 % 3 {
            0 => join(along_row, along_column).await?,
            _ => join(along_column, along_row).await?,
        };
        let [i, j] = grid.coordinates().map(|at| at as u32);
        assert_eq!((across, down), ([4 * i + 1; 40], [2 + j; 40]));
        Ok(())
    });
}

/// Rank 1 is in a barrier meanwhile.
pub fn a_multicast_leaves_the_others_alone<H: Harness>() {
    succeeds::<H>(4, async |world| {
        if world.rank() != ONE {
            for len in [0, 3, LONG / 100] {
                let mut data = pattern(world.rank().0, len);
                world.multicast(TWO, &[Rank(3), ZERO], &mut data).await?;
                assert_eq!(data, pattern(2, len));
            }
            let three = world.subset(&[Rank(3), ZERO, TWO]).await?.unwrap();
            let mut all = [0; 3];
            three.allgather(&[world.rank().0], &mut all).await?;
            assert_eq!(all, [3, 0, 2]);
        }
        world.barrier().await
    });
}

/// Columns of one array are sent and received together, and past an open edge nothing happens.
pub fn views_fill_a_halo<H: Harness>() {
    succeeds::<H>(3, async |world| {
        let (line, me) = (world.grid([3], [false]).await?, world.rank().0 as u16);
        let Shift { from: left, to: right } = line.shift(0, 1);
        let mut cells =
            [0, 1, 2, 0, 0, 3, 4, 0].map(|cell| if cell == 0 { 0 } else { cell + 10 * me });
        let all = ViewMut::new(&mut cells, [2, 4]);
        let mut sends =
            [line.send_view(left, TAG, all.column(1)), line.send_view(right, TAG, all.column(2))];
        let mut receives =
            [line.recv_view(left, TAG, all.column(0)), line.recv_view(right, TAG, all.column(3))];
        join(wait_all(&mut sends), wait_all(&mut receives)).await?;
        let expected = [
            [0, 1, 2, 11, 0, 3, 4, 13],
            [2, 11, 12, 21, 4, 13, 14, 23],
            [12, 21, 22, 0, 14, 23, 24, 0],
        ];
        assert_eq!(cells, expected[usize::from(me)]);
        Ok(())
    });
}
