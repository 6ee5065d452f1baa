//! From handles to objects. One that the library has made is two set bits, a kind, a generation and a place in a table,
//! so that a handle of another kind, or a stale one, is found out.

use std::sync::Arc;

use convoke_runtime::BiasedLock;

use crate::abi::{ERR_NO_MEM, FileHandle, Handle};
use crate::argument::Out;
use crate::error::{Error, Result, ensure};
pub(crate) use crate::held::Held;

const PLACE_BITS: u32 = 20;
const GENERATION_BITS: u32 = 6;
const KIND_SHIFT: u32 = PLACE_BITS + GENERATION_BITS;
/// No predefined handle has both.
const MADE: u32 = 0b11 << 30;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Comm,
    Datatype,
    Errhandler,
    File,
    Group,
    Info,
    Message,
    Op,
    Request,
    Session,
    Window,
}

/// No table has it.
const LAST_PLACE: u32 = (1 << PLACE_BITS) - 1;

impl Kind {
    /// A handle that no object has.
    pub(crate) const fn spare(self) -> Handle {
        Handle::of(MADE | (self as u32) << KIND_SHIFT | LAST_PLACE)
    }
}

pub(crate) struct Slab<T> {
    kind: Kind,
    /// Each with the handle that it has, or is to have next.
    slots: Vec<(u32, Option<T>)>,
    free: Vec<u32>,
}

impl<T> Slab<T> {
    pub(crate) const fn new(kind: Kind) -> Self {
        Self { kind, slots: Vec::new(), free: Vec::new() }
    }

    /// Gives its handle and its place.
    #[inline(always)]
    pub(crate) fn insert(&mut self, value: impl FnOnce() -> T) -> Result<(Handle, usize)> {
        let place = self.free.pop().map_or_else(|| self.grow(), Ok)? as usize;
        let (bits, slot) = &mut self.slots[place];
        // It is empty.
        std::mem::forget(slot.replace(value()));
        Ok((Handle::of(*bits), place))
    }

    #[cold]
    fn grow(&mut self) -> Result<u32> {
        let place = self.slots.len() as u32;
        ensure!(place < LAST_PLACE, ERR_NO_MEM, "there are {place} objects of this kind already");
        self.slots.push((MADE | (self.kind as u32) << KIND_SHIFT | place, None));
        Ok(place)
    }

    #[inline(always)]
    pub(crate) fn place(&self, handle: Handle) -> Option<usize> {
        let place = (handle.bits() & ((1 << PLACE_BITS) - 1)) as usize;
        let (own, value) = self.slots.get(place)?;
        (*own == handle.bits() && value.is_some()).then_some(place)
    }

    #[inline(always)]
    pub(crate) fn at(&mut self, place: usize) -> Option<&mut T> {
        self.slots.get_mut(place)?.1.as_mut()
    }

    /// From now on its handle is stale, though it keeps its place.
    #[inline(always)]
    pub(crate) fn invalidate(&mut self, place: usize) {
        const GENERATIONS: u32 = ((1 << GENERATION_BITS) - 1) << PLACE_BITS;
        let bits = &mut self.slots[place].0;
        *bits = *bits & !GENERATIONS | bits.wrapping_add(1 << PLACE_BITS) & GENERATIONS;
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, place: usize) -> Option<T> {
        let value = self.slots[place].1.take();
        self.forget(place);
        value
    }

    /// The same with no copy of the value.
    #[inline(always)]
    pub(crate) fn discard(&mut self, place: usize) {
        self.slots[place].1 = None;
        self.forget(place);
    }

    /// The same for a value that has nothing to drop.
    #[inline(always)]
    pub(crate) fn forget(&mut self, place: usize) {
        std::mem::forget(self.slots[place].1.take());
        self.invalidate(place);
        self.free.push(place as u32);
    }

    pub(crate) fn places(&self) -> std::ops::Range<usize> {
        0..self.slots.len()
    }

    pub(crate) fn values(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().filter_map(|(_, value)| value.as_mut())
    }
}

pub(crate) type Table<T> = BiasedLock<Slab<Arc<T>>>;

/// What a handle names. It lives on after its handle is freed, for as long as anything uses it.
pub(crate) trait Object: Sized + 'static {
    const NAME: &str;
    const NULL: Handle;
    /// The class of error of a handle that is invalid.
    const INVALID: i32;

    fn table() -> &'static Table<Self>;

    fn predefined(_: Handle) -> Option<&'static Self> {
        None
    }

    #[inline(always)]
    fn find(handle: Handle) -> Result<Held<Self>> {
        let held = match handle.bits() & MADE {
            MADE => find_made(handle).map(Held::made),
            _ => Self::predefined(handle).map(Held::predefined),
        };
        held.ok_or_else(|| Self::invalid(handle))
    }

    /// A brief `action` on one that the program has made, which costs no count. It must take no other lock.
    #[inline(always)]
    fn peek<R>(handle: Handle, action: impl FnOnce(&Self) -> Option<R>) -> Option<R> {
        Self::table().with(
            #[inline(always)]
            |table| action(table.at(table.place(handle)?)?),
        )
    }

    #[cold]
    fn invalid(handle: Handle) -> Error {
        invalid(Self::INVALID, Self::NAME, handle == Self::NULL)
    }

    /// Gives it a handle.
    fn publish(self: Arc<Self>) -> Result<Handle> {
        Self::table().prefer_this_thread();
        Self::table().with(|table| Ok(table.insert(|| self)?.0))
    }

    /// Frees a handle, and makes the program's null.
    fn release(handle: Out<Handle>) -> Result<Arc<Self>> {
        let made = Self::withdraw(handle.get())?;
        handle.set(Self::NULL).map(|()| made)
    }

    fn withdraw(handle: Handle) -> Result<Arc<Self>> {
        Self::find(handle)?;
        let made = Self::table().with(|table| table.remove(table.place(handle)?));
        made.ok_or_else(|| {
            Error::new(Self::INVALID, format!("a predefined {} cannot be freed", Self::NAME))
        })
    }
}

fn find_made<T: Object>(handle: Handle) -> Option<Arc<T>> {
    T::table().with(|table| table.at(table.place(handle)?).cloned())
}

#[cold]
pub(crate) fn invalid(code: i32, name: &str, is_null: bool) -> Error {
    let what = if is_null { "null" } else { "freed, or was never made" };
    Error::new(code, format!("the {name} is {what}"))
}

/// The items of [`Object`] that every kind has.
macro_rules! object {
    ($kind:ident, $name:literal, $null:ident, $invalid:ident) => {
        const NAME: &str = $name;
        const NULL: $crate::abi::Handle = $crate::abi::$null;
        const INVALID: i32 = $crate::abi::$invalid;

        #[inline]
        fn table() -> &'static $crate::handle::Table<Self> {
            use $crate::handle::{Kind, Slab, Table};
            static TABLE: Table<$kind> = Table::new(Slab::new(Kind::$kind));
            &TABLE
        }
    };
}

pub(crate) use object;

pub(crate) fn to_int(handle: Handle) -> i32 {
    handle.bits().cast_signed()
}

pub(crate) fn from_int(number: i32) -> Handle {
    Handle::of(number.cast_unsigned())
}

pub(crate) fn file_to_int(handle: FileHandle) -> i32 {
    handle.0 as i32
}

pub(crate) fn file_from_int(number: i32) -> FileHandle {
    FileHandle(number.cast_unsigned() as usize)
}
