//! Where a datatype's bytes lie, as a tree that can be entered at any byte. So a message is packed in pieces.

use std::ops::Range;
use std::sync::Arc;

use convoke::file::Runs;

pub(crate) struct Layout {
    size: usize,
    form: Form,
}

enum Form {
    /// All bytes lie together, at this offset.
    Run(isize),
    /// In the order in which they are packed. None is empty.
    Blocks(Vec<Block>),
}

/// Copies of an item, each a `stride` after the last.
struct Block {
    /// The packed bytes of the blocks before it.
    before: usize,
    offset: isize,
    count: usize,
    stride: isize,
    item: Arc<Layout>,
}

impl Layout {
    pub(super) fn run(offset: isize, size: usize) -> Self {
        Self { size, form: Form::Run(offset) }
    }

    /// Each block is an offset, a count, a stride and an item. Their sizes and bounds must not overflow.
    pub(super) fn of<'a>(
        blocks: impl Iterator<Item = (isize, usize, isize, &'a Arc<Self>)>,
    ) -> Self {
        let (mut list, mut size) = (Vec::new(), 0);
        // Where the one run starts, for as long as there is but one.
        let mut run = Some(0);
        for (offset, count, stride, item) in
            blocks.filter(|(_, count, _, item)| count * item.size > 0)
        {
            let start = item.start(count, stride).map(|start| start + offset);
            run = if size == 0 {
                start
            } else {
                run.filter(|first| start == Some(first + size as isize))
            };
            list.push(Block { before: size, offset, count, stride, item: item.clone() });
            size += count * item.size;
        }
        Self { size, form: run.map_or(Form::Blocks(list), Form::Run) }
    }

    /// The offset of so many copies, if all their bytes lie together.
    #[inline]
    pub(super) fn start(&self, count: usize, stride: isize) -> Option<isize> {
        match self.form {
            Form::Run(offset) if count <= 1 || stride == self.size as isize || self.size == 0 => {
                Some(offset)
            }
            _ => None,
        }
    }

    /// Visits the `packed` bytes of copies that start at `origin`, each a `stride` after the last.
    pub(crate) fn walk(
        &self,
        origin: isize,
        stride: isize,
        mut packed: Range<usize>,
        visit: &mut impl FnMut(Runs),
    ) {
        while !packed.is_empty() {
            let (index, within) = (packed.start / self.size, packed.start % self.size);
            let origin = origin.wrapping_add(stride.wrapping_mul(index as isize));
            let mut len = packed.len().min(self.size - within);
            match self.form {
                Form::Run(offset) if stride == self.size as isize || len < self.size => {
                    len = if stride == self.size as isize { packed.len() } else { len };
                    visit(Runs::one(origin.wrapping_add(offset + within as isize), len));
                }
                Form::Run(offset) => {
                    let count = packed.len() / len;
                    visit(Runs { offset: origin.wrapping_add(offset), len, count, stride });
                    len *= count;
                }
                Form::Blocks(ref blocks) => {
                    walk_blocks(blocks, origin, within..within + len, visit)
                }
            }
            packed.start += len;
        }
    }
}

fn walk_blocks(
    blocks: &[Block],
    origin: isize,
    packed: Range<usize>,
    visit: &mut impl FnMut(Runs),
) {
    let first = if packed.start == 0 {
        0
    } else {
        blocks.partition_point(|it| it.before <= packed.start) - 1
    };
    for block in blocks[first..].iter().take_while(|block| block.before < packed.end) {
        let end = (packed.end - block.before).min(block.count * block.item.size);
        let (origin, part) =
            (origin.wrapping_add(block.offset), packed.start.saturating_sub(block.before)..end);
        match block.item.start(block.count, block.stride) {
            Some(start) => {
                visit(Runs::one(origin.wrapping_add(start + part.start as isize), part.len()))
            }
            None => block.item.walk(origin, block.stride, part, visit),
        }
    }
}
