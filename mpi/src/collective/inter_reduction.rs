//! A reduction between two groups: each reduces to its first rank, which hands the result to the other group.

use std::ops::Range;

use convoke::{Element, ElementType, Rank};
use convoke_core::internals::untyped::{Combiner, Pattern, Untyped, within};

use super::moving::Terms;
use crate::comm::{Core, Cores};

#[derive(Clone)]
pub(super) struct InterReduction {
    pub(super) terms: Terms,
    /// This rank's group has a result to give.
    pub(super) contributes: bool,
    /// Among all ranks: to whom this one gives that, and from whom it gets the other's.
    pub(super) to: Option<usize>,
    pub(super) from: Option<usize>,
    pub(super) spread: Spread,
}

/// How the other group's result reaches the rest of this one.
#[derive(Clone)]
pub(super) enum Spread {
    None,
    Broadcast,
    /// With each rank's bytes.
    Scatter(Vec<usize>),
}

impl InterReduction {
    pub(super) async fn perform(
        &self,
        (all, cores): (&Core, &Cores),
        (element, combiner): (ElementType, Combiner<'_>),
        input: &[u8],
        output: &mut [u8],
    ) -> convoke::Result<()> {
        let (terms, bytes, first) = (self.terms as u32, (u8::TYPE, None), Rank(0));
        // A request has its place in the order by its first collective, so that is one of all ranks.
        Untyped::new(
            all,
            Pattern::Sparse { terms, steps: &[], input: &[], output: &[] },
            bytes,
            Some(&[]),
            &mut [],
        )
        .await?;
        let local = &within(
            cores.local.as_ref().expect("an intercommunicator has a group of its own"),
            all,
        );
        let mut given = vec![0; self.to.map_or(0, |_| input.len())];
        if self.contributes {
            Untyped::new(
                local,
                Pattern::Reduce(first, combiner),
                (element, None),
                Some(input),
                &mut given,
            )
            .await?;
        }
        let is_scattered = matches!(self.spread, Spread::Scatter(_));
        let mut whole = vec![0; self.from.filter(|_| is_scattered).map_or(0, |_| input.len())];
        let taken = if is_scattered { &mut *whole } else { &mut *output };
        let steps = &[self.to, self.from].map(|peer| peer.map(|peer| Rank(peer as u32)));
        let [sent, received] =
            &[given.len(), taken.len()].map(|len| [Range { start: 0, end: len }]);
        Untyped::new(
            all,
            Pattern::Sparse { terms, steps, input: sent, output: received },
            bytes,
            Some(&given),
            taken,
        )
        .await?;
        match &self.spread {
            Spread::None => Ok(()),
            Spread::Broadcast => local.broadcast(first, output).await,
            Spread::Scatter(lens) => local.scatterv(first, &whole, lens, output).await,
        }
    }
}
