//! One line of the script, and what came of it.

use std::collections::HashMap;
use std::fmt::Debug;
use std::str::FromStr;

use convoke::{Element, Rank, Result, Status};

pub(crate) struct Step<'a> {
    pub(crate) call: &'a str,
    arguments: HashMap<&'a str, &'a str>,
    values: &'a [u8],
    pub(crate) answers: Vec<i64>,
    pub(crate) output: Vec<u8>,
}

/// Calls a generic function with the step's element type.
macro_rules! typed {
    ($function:ident($step:ident $(, $argument:expr)*)) => {{
        use convoke::Located;
        typed!($function($step $(, $argument)*),
            "u8" u8, "u16" u16, "u32" u32, "u64" u64, "i8" i8, "i16" i16, "i32" i32, "i64" i64,
            "f32" f32, "f64" f64, "affine" [u32; 2],
            "located_i32" Located<i32>, "located_f32" Located<f32>, "located_f64" Located<f64>)
    }};
    ($function:ident $arguments:tt, $($name:literal $type:ty),*) => {
        match typed!(@step $arguments).word("type") {
            $(Some($name) => $function::<$type> $arguments,)*
            _ => None,
        }
    };
    (@step ($step:expr $(, $rest:expr)*)) => { $step };
}

pub(crate) use typed;

impl<'a> Step<'a> {
    pub(crate) fn parse(line: &'a str, values: &'a [u8]) -> Self {
        let mut words = line.split(' ');
        let call = words.next().expect("a call");
        let arguments = words.map(|word| word.split_once('=').expect("KEY=VALUE")).collect();
        Self { call, arguments, values, answers: Vec::new(), output: Vec::new() }
    }

    pub(crate) fn word(&self, key: &str) -> Option<&'a str> {
        self.arguments.get(key).copied()
    }

    /// Empty if there is no such argument.
    pub(crate) fn numbers<N: FromStr<Err: Debug>>(&self, key: &str) -> Vec<N> {
        let words = self.word(key).unwrap_or_default().split_terminator(',');
        words.map(|word| word.parse().expect(key)).collect()
    }

    pub(crate) fn array<N: FromStr<Err: Debug> + Debug, const D: usize>(
        &self,
        key: &str,
    ) -> [N; D] {
        self.numbers(key).try_into().expect(key)
    }

    pub(crate) fn number<N: FromStr<Err: Debug>>(&self, key: &str) -> N {
        self.numbers(key).pop().expect(key)
    }

    pub(crate) fn rank(&self, key: &str) -> Rank {
        Rank(self.number(key))
    }

    pub(crate) fn ranks(&self, key: &str) -> Vec<Rank> {
        self.numbers(key).into_iter().map(Rank).collect()
    }

    /// Fills the buffers `in` and `out`, and keeps what `call` leaves in the second.
    pub(crate) fn with_buffers<T: Element>(
        &mut self,
        call: impl FnOnce(&mut Self, &[T], &mut [T]) -> Option<Result<()>>,
    ) -> Option<Result<()>> {
        let [input, mut output] = ["in", "out"].map(|key| match self.numbers::<usize>(key)[..] {
            [start, len] => {
                let bytes = self.values[start..].chunks_exact(size_of::<T>());
                bytes.take(len).map(bytemuck::pod_read_unaligned).collect()
            }
            _ => Vec::<T>::new(),
        });
        let outcome = call(self, &input, &mut output)?;
        self.output = bytemuck::cast_slice(&output).to_vec();
        Some(outcome)
    }

    pub(crate) fn answer(&mut self, numbers: impl IntoIterator<Item = usize>) {
        self.answers.extend(numbers.into_iter().map(|number| number as i64));
    }

    pub(crate) fn answer_rank(&mut self, rank: Option<Rank>) {
        self.answers.push(rank.map_or(-1, |rank| rank.0.into()));
    }

    pub(crate) fn answer_status(&mut self, status: Status) {
        self.answer_rank(Some(status.source).filter(|&source| source != Rank::NOBODY));
        self.answer([status.count]);
    }
}
