//! All that is unsafe about transparent memory: two mappings of one file, and the handler of `SIGSEGV`.
//!
//! The engine has one mapping, which is never protected. So it can fill a page before the program may
//! read it, and read it after the program has lost the right to write. The program has the other.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::{io, mem, process, ptr, slice};

use convoke_core::internals::{Access, Mapping, Pager};
use convoke_core::{Element, Rank};
use corosensei::stack::DefaultStack;
use memmap2::{Advice, MmapMut, MmapRaw};
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{MprotectFlags, mprotect};
use rustix::process::{Resource, getrlimit};

/// The `si_code` of an access that a page's protection forbids.
const SEGV_ACCERR: c_int = 2;

static SITES: RwLock<Vec<Arc<Site>>> = RwLock::new(Vec::new());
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
    bytes: MmapMut,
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
    // SAFETY: the file has no name, and is closed below. The program writes it only through `view`,
    // and only to pages that the engine has made writable and so does not touch meanwhile.
    let (bytes, view) = (unsafe { MmapMut::map_mut(&file) }?, MmapRaw::map_raw(&file)?);
    // A child process has no engine.
    view.advise(Advice::DontFork)?;
    let site =
        Arc::new(Site { view, page, rank, pager: OnceLock::new(), stacks: Mutex::default() });
    site.protect(0..pages.max(1), Access::None)?;
    PREVIOUS.get_or_init(install);
    SITES.write().unwrap_or_else(PoisonError::into_inner).push(site.clone());
    Ok(Frames { bytes, site })
}

impl Frames {
    pub(super) fn site(&self) -> Arc<Site> {
        self.site.clone()
    }
}

impl Mapping for Frames {
    fn frame(&mut self, index: usize) -> &mut [u8] {
        &mut self.bytes[index * self.site.page..][..self.site.page]
    }

    fn protect(&mut self, index: usize, access: Access) {
        if let Err(error) = self.site.protect(index..index + 1, access) {
            self.site.fail(&format_args!("{error}: make pages larger, or raise vm.max_map_count"));
        }
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        let mut sites = SITES.write().unwrap_or_else(PoisonError::into_inner);
        sites.retain(|site| !Arc::ptr_eq(site, &self.site));
    }
}

impl Site {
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
        let stacks = || self.stacks.lock().unwrap_or_else(PoisonError::into_inner);
        let stack = stacks().pop().map_or_else(|| DefaultStack::new(1 << 20), Ok);
        let mut stack = stack.unwrap_or_else(|error| self.fail(&error));
        corosensei::on_stack(&mut stack, || {
            pager.fetch((offset / self.page) as u32).unwrap_or_else(|error| self.fail(&error))
        });
        stacks().push(stack);
    }

    fn fail(&self, why: &dyn std::fmt::Display) -> ! {
        convoke_tcp::warn(format_args!(
            "rank {} cannot get a page of transparent memory: {why}",
            self.rank
        ));
        process::exit(1)
    }
}

fn install() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and `handle` has the form that `SA_SIGINFO` needs.
    // It runs on the signal stack, so that Rust can still report a stack overflow, and with every
    // signal blocked, since another handler would take that stack for free once `fetch` has left it.
    unsafe {
        let (mut ours, mut previous): (libc::sigaction, _) = (mem::zeroed(), mem::zeroed());
        ours.sa_sigaction = handle as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigfillset(&mut ours.sa_mask);
        libc::sigaction(libc::SIGSEGV, &ours, &mut previous);
        previous
    }
}

/// It locks and allocates only for a fault of ours. That comes from an instruction of the program's,
/// and so never from within the allocator.
extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, and `errno` is this thread's own.
    let (code, address, errno) =
        unsafe { ((*info).si_code, (*info).si_addr().addr(), *libc::__errno_location()) };
    let offset = |site: &Site| address.wrapping_sub(site.view.as_ptr().addr());
    let find =
        |sites: &[Arc<Site>]| sites.iter().find(|site| offset(site) < site.view.len()).cloned();
    let site =
        (code == SEGV_ACCERR).then(|| find(&SITES.read().unwrap_or_else(PoisonError::into_inner)));
    if let Some(site) = site.flatten()
        && let Some(pager) = site.pager.get()
    {
        site.fetch(pager, offset(&site));
        // SAFETY: as above.
        return unsafe { *libc::__errno_location() = errno };
    }
    let previous = PREVIOUS.wait();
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
    /// must be parted from that time by a lock or a barrier of this memory.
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
    /// An access by another rank must be parted from that time by a lock or a barrier of this memory.
    #[track_caller]
    #[allow(clippy::mut_from_ref, reason = "the caller vouches for it")]
    pub unsafe fn slice_mut(&self, range: Range<usize>) -> &mut [T] {
        // SAFETY: as for `load`, and the caller vouches that nobody else uses them.
        unsafe { slice::from_raw_parts_mut(self.place(range.clone()), range.len()) }
    }
}
