//! Strided parts of a flat array: a column, a tile, every other element.

use core::cell::Cell;
use core::ops::Range;

use crate::Element;

/// Part of a row-major array of `D` dimensions, to be sent. Its elements travel in row-major order,
/// as an ordinary message, so the other side may be a slice or a view of another shape.
///
/// ```
/// use convoke_core::View;
///
/// let matrix = [1, 2, 3, 4, 5, 6];
/// let (whole, mut column) = (View::new(&matrix, [2, 3]), [0; 2]);
/// whole.column(1).copy_to(&mut column);
/// assert_eq!(column, [2, 5]);
/// ```
///
/// Like slicing, the methods that make a view panic if it would not lie within the array.
#[derive(Clone, Copy)]
pub struct View<'b, T, const D: usize> {
    data: Data<'b, T>,
    pattern: Pattern<D>,
}

#[derive(Clone, Copy)]
enum Data<'b, T> {
    Plain(&'b [T]),
    Shared(&'b [Cell<T>]),
}

/// A [`View`] that can also be received into. It is `Copy`, like a `&Cell`, so that several parts of
/// one array can be sent and received together, as in a halo exchange.
#[derive(Clone, Copy)]
pub struct ViewMut<'b, T, const D: usize> {
    cells: &'b [Cell<T>],
    pattern: Pattern<D>,
}

#[derive(Clone, Copy)]
struct Pattern<const D: usize> {
    start: usize,
    shape: [usize; D],
    strides: [usize; D],
}

impl<const D: usize> Pattern<D> {
    #[track_caller]
    fn new(len: usize, shape: [usize; D]) -> Self {
        let (mut strides, mut elements) = ([0; D], 1usize);
        for axis in (0..D).rev() {
            (strides[axis], elements) = (elements, elements.saturating_mul(shape[axis]));
        }
        assert!(elements == len, "an array of shape {shape:?} cannot have {len} elements");
        Self { start: 0, shape, strides }
    }

    #[track_caller]
    fn block(mut self, ranges: [Range<usize>; D]) -> Self {
        for (axis, range) in ranges.into_iter().enumerate() {
            let extent = self.shape[axis];
            assert!(
                range.start <= range.end && range.end <= extent,
                "{range:?} is not within 0..{extent}"
            );
            self.start = self.start.saturating_add(range.start.saturating_mul(self.strides[axis]));
            self.shape[axis] = range.len();
        }
        self
    }

    #[track_caller]
    fn step_by(mut self, steps: [usize; D]) -> Self {
        for (axis, step) in steps.into_iter().enumerate() {
            assert!(step > 0, "a step must be at least 1");
            self.shape[axis] = self.shape[axis].div_ceil(step);
            self.strides[axis] = self.strides[axis].saturating_mul(step);
        }
        self
    }

    fn len(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }

    /// The elements of a run along the last axis, and the step between them.
    fn run(&self) -> (usize, usize) {
        (
            self.shape.last().map_or(1, |&len| len.max(1)),
            self.strides.last().map_or(1, |&s| s.max(1)),
        )
    }

    /// Where each run starts.
    fn starts(self) -> impl Iterator<Item = usize> {
        (0..self.len() / self.run().0).map(move |mut number| {
            (0..D.saturating_sub(1)).rev().fold(self.start, |start, axis| {
                let index = number % self.shape[axis];
                number /= self.shape[axis];
                start + index * self.strides[axis]
            })
        })
    }
}

impl<'b, T: Element, const D: usize> View<'b, T, D> {
    /// All of `data`, as an array of this shape.
    #[track_caller]
    pub fn new(data: &'b [T], shape: [usize; D]) -> Self {
        Self { data: Data::Plain(data), pattern: Pattern::new(data.len(), shape) }
    }

    /// Copies its elements to `packed`, which must be as long.
    #[track_caller]
    pub fn copy_to(&self, packed: &mut [T]) {
        assert_eq!(packed.len(), self.len(), "the slice must be as long as the view");
        let (len, step) = self.pattern.run();
        for (run, start) in packed.chunks_mut(len).zip(self.pattern.starts()) {
            match self.data {
                Data::Plain(data) if step == 1 => run.copy_from_slice(&data[start..][..len]),
                Data::Plain(data) => {
                    run.iter_mut()
                        .zip(data[start..].iter().step_by(step))
                        .for_each(|(to, from)| *to = *from);
                }
                Data::Shared(cells) => {
                    run.iter_mut()
                        .zip(cells[start..].iter().step_by(step))
                        .for_each(|(to, from)| *to = from.get());
                }
            }
        }
    }
}

impl<'b, T: Element, const D: usize> ViewMut<'b, T, D> {
    /// All of `data`, as an array of this shape.
    #[track_caller]
    pub fn new(data: &'b mut [T], shape: [usize; D]) -> Self {
        let pattern = Pattern::new(data.len(), shape);
        Self { cells: Cell::from_mut(data).as_slice_of_cells(), pattern }
    }

    /// Fills its first elements from `packed`, which must not be longer.
    #[track_caller]
    pub fn copy_from(&self, packed: &[T]) {
        assert!(packed.len() <= self.len(), "the slice must not be longer than the view");
        let (len, step) = self.pattern.run();
        for (run, start) in packed.chunks(len).zip(self.pattern.starts()) {
            run.iter()
                .zip(self.cells[start..].iter().step_by(step))
                .for_each(|(from, to)| to.set(*from));
        }
    }
}

impl<'b, T, const D: usize> From<ViewMut<'b, T, D>> for View<'b, T, D> {
    fn from(ViewMut { cells, pattern }: ViewMut<'b, T, D>) -> Self {
        Self { data: Data::Shared(cells), pattern }
    }
}

macro_rules! parts {
    ($view:ident) => {
        impl<T, const D: usize> $view<'_, T, D> {
            /// The part within a range on each axis.
            #[track_caller]
            pub fn block(self, ranges: [Range<usize>; D]) -> Self {
                Self { pattern: self.pattern.block(ranges), ..self }
            }

            /// On each axis, the first element and every so many after it.
            #[track_caller]
            pub fn step_by(self, steps: [usize; D]) -> Self {
                Self { pattern: self.pattern.step_by(steps), ..self }
            }

            /// The same elements with the axes in reverse order: of a matrix, column by column.
            pub fn transposed(mut self) -> Self {
                self.pattern.shape.reverse();
                self.pattern.strides.reverse();
                self
            }

            /// Its extent on each axis.
            pub fn shape(&self) -> [usize; D] {
                self.pattern.shape
            }

            /// How many elements it has.
            pub fn len(&self) -> usize {
                self.pattern.len()
            }

            /// Whether it has none.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }
        }

        impl<T> $view<'_, T, 2> {
            /// One row of a matrix.
            #[track_caller]
            pub fn row(self, row: usize) -> Self {
                let [_, columns] = self.shape();
                self.block([row..row + 1, 0..columns])
            }

            /// One column of a matrix.
            #[track_caller]
            pub fn column(self, column: usize) -> Self {
                let [rows, _] = self.shape();
                self.block([0..rows, column..column + 1])
            }
        }
    };
}

parts!(View);
parts!(ViewMut);
