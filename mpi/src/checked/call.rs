//! A call of the program's, whose arguments are found by their names in `interface.txt`.

#![allow(unsafe_code, reason = "it turns the program's arguments back into pointers")]

use std::cell::{Cell, OnceCell};
use std::fmt;

use super::{IS_REAL, proxy};
use crate::abi::*;
use crate::argument::{Address, FromC, count};
use crate::collective::Collective;
use crate::datatype::{Data, Datatype};
use crate::error::Result;
use crate::handle::{Held, Object};

/// An argument of any type, as one.
pub(crate) trait Word {
    fn word(self) -> isize;
}

macro_rules! words {
    ($([$($generics:tt)*] $type:ty, |$value:ident| $word:expr;)*) => {$(
        impl<$($generics)*> Word for $type {
            fn word(self) -> isize {
                let $value = self;
                $word
            }
        }
    )*};
}

words! {
    [] i32, |value| value as isize;
    [] i64, |value| value as isize;
    [] isize, |value| value;
    [] Handle, |value| value.bits() as isize;
    [] FileHandle, |value| Handle::from(value).word();
    [T] *mut T, |value| value.expose_provenance().cast_signed();
}

/// The arguments that a report shows.
const SHOWN: [&str; 9] =
    ["dest", "source", "tag", "sendtag", "recvtag", "root", "rank", "target_rank", "target_disp"];

type Planner<'a> = &'a dyn Fn() -> Result<Collective>;

pub(crate) struct Call<'a> {
    pub(crate) function: &'static str,
    /// The same with no `MPI_`, and no `_c`.
    pub(super) name: &'static str,
    /// The name, the type and the value of each.
    pub(super) arguments: Vec<(&'static str, &'static str, isize)>,
    /// If it is one of the collectives that move data.
    pub(super) plan: Option<Planner<'a>>,
    real: &'a dyn Fn() -> i32,
    code: Cell<i32>,
    text: OnceCell<String>,
}

impl<'a> Call<'a> {
    /// `parameters` has a `name:type` for each of the `words`.
    pub(crate) fn new(
        function: &'static str,
        parameters: &'static str,
        words: &[isize],
        real: &'a dyn Fn() -> i32,
        plan: Option<Planner<'a>>,
    ) -> Self {
        let name = function.trim_start_matches("MPI_").trim_end_matches("_c");
        let parameters = parameters.split(' ').filter_map(|both| both.split_once(':'));
        let arguments = parameters.zip(words).map(|((name, kind), word)| (name, kind, *word));
        let (code, text) = (SUCCESS.into(), OnceCell::new());
        Self { function, name, arguments: arguments.collect(), plan, real, code, text }
    }

    /// Makes the call as if nothing were checked. Returns whether it succeeds: if not, its handler has been called.
    pub(super) fn real(&self) -> bool {
        IS_REAL.set(true);
        self.code.set((self.real)());
        self.code() == SUCCESS
    }

    pub(crate) fn code(&self) -> i32 {
        self.code.get()
    }

    pub(super) fn find(&self, name: &str) -> Option<isize> {
        self.arguments.iter().find(|argument| argument.0 == name).map(|argument| argument.2)
    }

    pub(super) fn word(&self, name: &str) -> isize {
        self.find(name).unwrap_or_else(|| panic!("{} has no {name}", self.function))
    }

    pub(super) fn int(&self, name: &str) -> i32 {
        self.word(name) as i32
    }

    pub(super) fn handle(&self, name: &str) -> Handle {
        Handle::of(self.word(name) as u32)
    }

    pub(super) fn object<T: Object>(&self, name: &str) -> Result<Held<T>> {
        T::find(self.handle(name))
    }

    /// An argument that points to a `T`, as an `Out` or the like.
    pub(super) fn pointer<T, P: FromC<*mut T>>(&self, name: &str) -> Result<P> {
        let pointer = std::ptr::with_exposed_provenance_mut(self.word(name).cast_unsigned());
        // SAFETY: see the crate's.
        unsafe { P::from_c(pointer) }
    }

    /// From the names of a buffer, its count and its type. With no such count, it has one element.
    pub(super) fn data(&self, [buffer, len, datatype]: [&str; 3]) -> Result<Data> {
        let len = count(self.find(len).unwrap_or(1) as i64)?;
        let datatype = Some(self.handle(datatype)).filter(|it| len > 0 || *it != DATATYPE_NULL);
        let address = Address(self.word(buffer).cast_unsigned());
        Data::new(address, len, Datatype::find(datatype.unwrap_or(BYTE))?)
    }

    fn describe(&self) -> String {
        let show = |&(name, _, word): &(&str, &str, isize)| match (name, word as i32) {
            ("source", ANY_SOURCE) => "source=MPI_ANY_SOURCE".into(),
            ("tag" | "recvtag", ANY_TAG) => format!("{name}=MPI_ANY_TAG"),
            ("source" | "dest", PROC_NULL) => format!("{name}=MPI_PROC_NULL"),
            _ => format!("{name}={word}"),
        };
        let is_shown = |it: &&(&str, &str, isize)| SHOWN.contains(&it.0) && !it.1.ends_with('*');
        let shown: Vec<String> = self.arguments.iter().filter(is_shown).map(show).collect();
        let list = if shown.is_empty() { String::new() } else { format!("({})", shown.join(", ")) };
        format!("{}{list}{}", self.function, proxy::line())
    }
}

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text.get_or_init(|| self.describe()))
    }
}
