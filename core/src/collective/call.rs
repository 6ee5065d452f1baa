//! What ranks must agree on when they call a collective.

use core::fmt;

use crate::ElementType;
use crate::wire::codec::{fields, variants};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) enum Kind {
    None,
    Barrier,
    Broadcast,
    Scatter,
    Scatterv,
    Gather,
    Gatherv,
    Allgather,
    Allgatherv,
    Alltoall,
    AlltoallInPlace,
    Alltoallv,
    Reduce,
    Allreduce,
    ReduceScatter,
    ReduceScatterv,
    Scan,
    Multicast,
    Split,
    NeighbourAllgather,
    NeighbourAlltoall,
    Window,
    Share,
}

variants! { Kind:
    0 None, 1 Barrier, 2 Broadcast, 3 Scatter, 4 Scatterv, 5 Gather, 6 Gatherv, 7 Allgather,
    8 Allgatherv, 9 Alltoall, 10 AlltoallInPlace, 11 Alltoallv, 12 Reduce, 13 Allreduce,
    14 ReduceScatter, 15 ReduceScatterv, 16 Scan, 17 Multicast, 18 Split, 19 NeighbourAllgather,
    20 NeighbourAlltoall, 21 Window, 22 Share,
}

/// A collective's kind, root, count, element type and operator, as an error shows them.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Call {
    pub(crate) kind: Kind,
    pub(crate) operator: u8,
    pub(crate) element: ElementType,
    /// Where every rank knows every count, and there is no root: a checksum of the counts.
    pub(crate) root: u32,
    /// Where no rank knows every count it is 0, and each message's length is compared instead.
    pub(crate) count: u64,
}

fields!(Call: kind, operator, element, root, count);

impl Call {
    /// No collective at all.
    pub(crate) const NONE: Self = Self::point_to_point(ElementType::VALUE);

    pub(crate) const fn point_to_point(element: ElementType) -> Self {
        Self { kind: Kind::None, operator: 0, element, root: 0, count: 0 }
    }
}

/// FNV-1a, a count at a time.
pub(crate) fn checksum(counts: impl IntoIterator<Item = usize>) -> u32 {
    let step = |sum: u32, count| (sum ^ count as u32).wrapping_mul(0x0100_0193);
    counts.into_iter().fold(0x811c_9dc5, step)
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Kind::*;
        let Self { kind, operator, element, root, count } = *self;
        f.write_str(match kind {
            None => return f.write_str("nothing more"),
            Barrier if root == 0 => return f.write_str("barrier"),
            Barrier => {
                let verb = if root == 1 { "fence or barrier" } else { "close" };
                return write!(f, "{verb} of what collective number {count} opened");
            }
            Split if root == 0 => return f.write_str("split"),
            Split if root == 1 => return f.write_str("duplicate"),
            Split => return write!(f, "grid (dimensions and options with checksum {root:08x})"),
            Window if ElementType(root).size() > 0 => {
                return write!(f, "window of {}", ElementType(root));
            }
            Window => return f.write_str("window"),
            Share => {
                return write!(f, "share (type, length and settings with checksum {root:08x})");
            }
            Broadcast => "broadcast",
            Scatter => "scatter",
            Scatterv => "scatterv",
            Gather => "gather",
            Gatherv => "gatherv",
            Allgather => "allgather",
            Allgatherv => "allgatherv",
            Alltoall => "alltoall",
            AlltoallInPlace => "alltoall_in_place",
            Alltoallv => "alltoallv",
            Reduce => "reduce",
            Allreduce => "allreduce",
            ReduceScatter => "reduce_scatter",
            ReduceScatterv => "reduce_scatterv",
            Scan => "scan",
            Multicast => "multicast",
            NeighbourAllgather => "neighbour_allgather",
            NeighbourAlltoall => "neighbour_alltoall",
        })?;
        match (kind, count) {
            // All that is known of it is the note with which one that is sent once begins.
            (Multicast, _) if element == ElementType::VALUE => {
                f.write_str(" of more than 4 KiB")?
            }
            (Scatterv | Gatherv | Alltoallv, 0) => write!(f, " of {element}")?,
            _ => write!(f, " of {count} × {element}")?,
        }
        if matches!(kind, Reduce | Allreduce | ReduceScatter | ReduceScatterv | Scan) {
            write!(f, " with {}", crate::operator::name(operator))?;
        }
        match kind {
            Broadcast | Multicast | Scatter | Scatterv => write!(f, " from root {root}"),
            Gather | Gatherv | Reduce => write!(f, " to root {root}"),
            Allgatherv | ReduceScatterv => write!(f, " (counts with checksum {root:08x})"),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
