//! All that is unsafe about transparent memory: two mappings of one file, and the handler of `SIGSEGV`.
//!
//! The engine has one mapping, which is never protected. So it can fill a page before the program may
//! read it, and read it after the program has lost the right to write. The program has the other.
//!
//! It uses `mprotect` and not `userfaultfd`, which most containers forbid, and which costs a switch to another thread.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::{io, mem, process, ptr, slice};

use convoke_core::internals::{Access, Mapping, Pager};
use convoke_core::{Element, Rank};
use corosensei::stack::DefaultStack;
use memmap2::{Advice, MmapRaw};
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{MprotectFlags, mprotect};
use rustix::process::{Resource, getrlimit};

use super::ranges::Ranges;

/// The `si_code` of an access that a page's protection forbids.
const SEGV_ACCERR: c_int = 2;

static SITES: Ranges<Arc<Site>> = Ranges::new();
static INSTALL: Once = Once::new();
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// The program's mapping.
pub(super) struct Site {
    view: MmapRaw,
    page: usize,
    rank: Rank,
    pager: OnceLock<Pager<'static>>,
    /// The stack that a signal gets has only a few kilobytes.
    stacks: Mutex<Vec<DefaultStack>>,
}

/// The engine's mapping. Its storage owns this.
pub(super) struct Frames {
    bytes: MmapRaw,
    /// What the program may do with each page. Only [`Mapping::protect`] changes that.
    access: Vec<Access>,
    site: Arc<Site>,
}

pub(super) fn map(pages: usize, page: usize, rank: Rank) -> io::Result<Frames> {
    let file = memfd_create("convoke", MemfdFlags::CLOEXEC)?;
    let len = (pages.max(1) as u64).saturating_mul(page as u64);
    // To try would kill the process.
    if getrlimit(Resource::Fsize).current.is_some_and(|longest| len > longest) {
        return Err(rustix::io::Errno::FBIG.into());
    }
    ftruncate(&file, len)?;
    // The file has no name and is closed below, so these two are the only ways to its bytes.
    let (bytes, view) = (MmapRaw::map_raw(&file)?, MmapRaw::map_raw(&file)?);
    // A child process has no engine.
    view.advise(Advice::DontFork)?;
    let site =
        Arc::new(Site { view, page, rank, pager: OnceLock::new(), stacks: Mutex::default() });
    site.protect(0..pages.max(1), Access::None)?;
    INSTALL.call_once(install);
    SITES.insert(site.start()..site.start() + site.view.len(), site.clone());
    Ok(Frames { bytes, access: vec![Access::None; pages.max(1)], site })
}

impl Frames {
    pub(super) fn site(&self) -> Arc<Site> {
        self.site.clone()
    }

    /// Where `len` bytes from byte `at` of a frame are. It panics unless they are all within it.
    fn place(&self, index: usize, at: usize, len: usize) -> *mut u8 {
        assert!(index < self.access.len() && at <= self.site.page && len <= self.site.page - at);
        self.bytes.as_mut_ptr().wrapping_add(index * self.site.page + at)
    }
}

impl Mapping for Frames {
    fn read(&self, index: usize, at: usize, into: &mut [u8]) {
        // SAFETY: the bytes are mapped, and no reference is made to them or to their neighbours, which other
        // threads may be using. Nobody writes these meanwhile. They are copied for `Memory::read`, on the one
        // thread that has the `Elements`, and the contract of `slice_mut` rules that out for a slice's bytes.
        unsafe { ptr::copy(self.place(index, at, into.len()), into.as_mut_ptr(), into.len()) }
    }

    fn write(&mut self, index: usize, at: usize, from: &[u8]) {
        // SAFETY: as for `read`, with `Memory::write`, which the contract of `slice` rules out as well.
        unsafe { ptr::copy(from.as_ptr(), self.place(index, at, from.len()), from.len()) }
    }

    fn frozen(&self, index: usize) -> &[u8] {
        assert!(self.access[index] < Access::Write, "the program may be writing this page");
        // SAFETY: the bytes are mapped, and do not change while `self` is borrowed. When `mprotect` returned,
        // every thread had lost the right to write them, and to give it back takes `&mut self`.
        unsafe { slice::from_raw_parts(self.place(index, 0, self.site.page), self.site.page) }
    }

    fn vacant(&mut self, index: usize) -> &mut [u8] {
        assert!(self.access[index] == Access::None, "the program may be using this page");
        // SAFETY: as for `frozen`, and no thread can read them either.
        unsafe { slice::from_raw_parts_mut(self.place(index, 0, self.site.page), self.site.page) }
    }

    fn protect(&mut self, index: usize, access: Access) {
        if let Err(error) = self.site.protect(index..index + 1, access) {
            self.site.fail(&format_args!("{error}: make pages larger, or raise vm.max_map_count"));
        }
        self.access[index] = access;
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        SITES.remove(self.site.start());
    }
}

impl Site {
    fn start(&self) -> usize {
        self.view.as_ptr().addr()
    }

    fn protect(&self, pages: Range<usize>, access: Access) -> io::Result<()> {
        let flags = match access {
            Access::None => MprotectFlags::empty(),
            Access::Read => MprotectFlags::READ,
            Access::Write => MprotectFlags::READ | MprotectFlags::WRITE,
        };
        assert!(pages.end * self.page <= self.view.len());
        let start = self.view.as_mut_ptr().wrapping_add(pages.start * self.page);
        // SAFETY: the pages are ours, and whoever faults on them is served by `handle`.
        Ok(unsafe { mprotect(start.cast(), pages.len() * self.page, flags) }?)
    }

    /// The engine of `pager` has taken this site's `Frames`.
    pub(super) fn attach<'c, T>(self: Arc<Self>, pager: Pager<'c>, len: usize) -> Elements<'c, T> {
        assert!(len * size_of::<T>() <= self.view.len());
        // SAFETY: the pager is reached only through `SITES`, which the site leaves when the engine
        // drops its `Frames`, and only by an access through `Elements`, which lives for `'c`.
        let _ = self.pager.set(unsafe { mem::transmute::<Pager<'c>, Pager<'static>>(pager) });
        Elements { site: self, len, borrows: PhantomData }
    }

    fn fetch(&self, pager: &Pager<'_>, offset: usize) {
        let stacks = || self.stacks.lock().expect("nothing panics under this lock");
        let stack = stacks().pop().map_or_else(|| DefaultStack::new(1 << 20), Ok);
        let mut stack = stack.unwrap_or_else(|error| self.fail(&error));
        corosensei::on_stack(&mut stack, || {
            pager.fetch((offset / self.page) as u32).unwrap_or_else(|error| self.fail(&error))
        });
        stacks().push(stack);
    }

    fn fail(&self, why: &dyn std::fmt::Display) -> ! {
        convoke_runtime::warn(format_args!(
            "rank {} cannot get a page of transparent memory: {why}",
            self.rank
        ));
        process::exit(1)
    }
}

fn install() {
    // SAFETY: all zeros is a valid `sigaction`, and `handle` has the form that `SA_SIGINFO` needs.
    // It runs on the signal stack, so that Rust can still report a stack overflow, and with every
    // signal blocked, since another handler would take that stack for free once `fetch` has left it.
    unsafe {
        let (mut ours, mut previous): (libc::sigaction, _) = (mem::zeroed(), mem::zeroed());
        ours.sa_sigaction = handle as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigfillset(&mut ours.sa_mask);
        // First, so that the handler never has to wait for it.
        libc::sigaction(libc::SIGSEGV, ptr::null(), &mut previous);
        PREVIOUS.get_or_init(|| previous);
        libc::sigaction(libc::SIGSEGV, &ours, ptr::null_mut());
    }
}

/// It locks and allocates only for a fault of ours. That comes from an instruction of the program's,
/// and so never from within the allocator.
extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, and `errno` is this thread's own.
    let (code, address, errno) =
        unsafe { ((*info).si_code, (*info).si_addr().addr(), *libc::__errno_location()) };
    if code == SEGV_ACCERR
        && let Some(site) = SITES.get(address)
        && let Some(pager) = site.pager.get()
    {
        site.fetch(pager, address - site.start());
        // SAFETY: as above.
        return unsafe { *libc::__errno_location() = errno };
    }
    let Some(previous) = PREVIOUS.get() else { process::abort() };
    // SAFETY: a handler has the form that its flags say. The signal is blocked until this returns.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO == 0 => {
                mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal)
            }
            handler => {
                type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                mem::transmute::<usize, Handler>(handler)(signal, info, context)
            }
        }
    }
}

/// The elements of a [`Transparent`](super::Transparent) memory, as they lie in this process.
///
/// Other ranks change them, so no reference to them is safe. [`load`](Self::load) and
/// [`store`](Self::store) are, and the compiler neither drops nor reorders them. An element that is
/// wider than the processor's word is not read or written at once.
///
/// **The kernel fetches no page.** A system call that is given one which this rank does not have
/// just then fails with `EFAULT`, or stops short. Nor can one be the buffer of a Convoke operation:
/// that ends the process or the connection with an error. Copy it first.
pub struct Elements<'c, T> {
    site: Arc<Site>,
    len: usize,
    /// Threads could race on an element, so it stays on one.
    borrows: PhantomData<(&'c (), *mut T)>,
}

impl<T: Element> Elements<'_, T> {
    #[track_caller]
    fn place(&self, Range { start, end }: Range<usize>) -> *mut T {
        assert!(
            start <= end && end <= self.len,
            "elements {start}..{end} are not among {}",
            self.len
        );
        self.site.view.as_mut_ptr().cast::<T>().wrapping_add(start)
    }

    /// Reads element `at`. It panics if there is none.
    #[track_caller]
    pub fn load(&self, at: usize) -> T {
        // SAFETY: it is mapped and aligned, any bytes are a `T`, and no other thread has `self`.
        unsafe { self.place(at..at.saturating_add(1)).read_volatile() }
    }

    /// Writes element `at`. It panics if there is none.
    #[track_caller]
    pub fn store(&self, at: usize, value: T) {
        // SAFETY: as for `load`.
        unsafe { self.place(at..at.saturating_add(1)).write_volatile(value) }
    }

    /// These elements as a slice, which any thread may use. It panics if they are out of bounds.
    ///
    /// # Safety
    ///
    /// While the slice is in use, no rank may write them, this one included. A write by another rank
    /// must be separated from that time by a lock or a barrier of this memory.
    #[track_caller]
    pub unsafe fn slice(&self, range: Range<usize>) -> &[T] {
        // SAFETY: as for `load`, and the caller vouches that they do not change.
        unsafe { slice::from_raw_parts(self.place(range.clone()), range.len()) }
    }

    /// These elements as a slice to write, which any thread may use. It panics if they are out of bounds.
    ///
    /// # Safety
    ///
    /// While the slice is in use, no rank may read or write them in any other way, this one included.
    /// An access by another rank must be separated from that time by a lock or a barrier of this memory.
    #[track_caller]
    #[allow(clippy::mut_from_ref, reason = "the caller vouches for it")]
    pub unsafe fn slice_mut(&self, range: Range<usize>) -> &mut [T] {
        // SAFETY: as for `load`, and the caller vouches that nobody else uses them.
        unsafe { slice::from_raw_parts_mut(self.place(range.clone()), range.len()) }
    }
}
