//! What a program may ask of the library and its host.

#![allow(unsafe_code, reason = "the program's memory comes from C's allocator")]

use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use crate::abi::*;
use crate::argument::{Address, Array, Out, Text};
use crate::checked;
use crate::error::{Result, ensure};
use crate::handle::Held;
use crate::info::{Hints, Info, Pairs};
use crate::sync::lock;

pub(crate) fn get_version(version: Out<i32>, subversion: Out<i32>) -> Result<()> {
    version.set(VERSION).and(subversion.set(SUBVERSION))
}

pub(crate) fn get_library_version(version: Text, len: Out<i32>) -> Result<()> {
    let interface = if IS_STANDARD { "the standard" } else { "MPICH's" };
    let text = format!("Convoke {}, with {interface} binary interface", env!("CARGO_PKG_VERSION"));
    len.set(version.write(text.as_bytes(), MAX_LIBRARY_VERSION_STRING as usize)?)
}

pub(crate) fn get_processor_name(name: Text, len: Out<i32>) -> Result<()> {
    len.set(name.write(rustix::system::uname().nodename().to_bytes(), MAX_PROCESSOR_NAME as usize)?)
}

pub(crate) fn get_hw_resource_info(info: Out<Handle>) -> Result<()> {
    Pairs::default().give(info)
}

pub(crate) fn gpu_query_support(_: i32, is_supported: Out<i32>) -> Result<()> {
    is_supported.set(query_gpu_support())
}

/// No buffer may lie in a device's memory.
pub(crate) fn query_gpu_support() -> i32 {
    0
}

pub(crate) fn wtime() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    if checked::is_on() { checked::seconds() } else { START.elapsed().as_secs_f64() }
}

pub(crate) fn wtick() -> f64 {
    1e-9
}

/// It is for a profiler to define.
pub(crate) fn pcontrol(_: i32) -> Result<()> {
    Ok(())
}

pub(crate) fn get_address(location: Address, address: Out<isize>) -> Result<()> {
    address.set(location.0.cast_signed())
}

pub(crate) fn aint_add(base: isize, displacement: isize) -> isize {
    base.wrapping_add(displacement)
}

pub(crate) fn aint_diff(first: isize, second: isize) -> isize {
    first.wrapping_sub(second)
}

pub(crate) fn alloc_mem(size: i64, hints: Hints, base: Out<usize>) -> Result<()> {
    ensure!(size >= 0, ERR_ARG, "the size is {size}");
    let asked = hints.and_then(|info| {
        str::from_utf8(&info.get(b"mpi_minimum_memory_alignment")?).ok()?.parse().ok()
    });
    let (alignment, mut memory) = (asked.unwrap_or(0usize).max(64), std::ptr::null_mut());
    // SAFETY: it checks its arguments.
    let error = unsafe { libc::posix_memalign(&mut memory, alignment, (size as usize).max(1)) };
    ensure!(error == 0, ERR_NO_MEM, "cannot allocate {size} bytes aligned to {alignment}");
    base.set(memory.expose_provenance())
}

pub(crate) fn free_mem(base: Address) -> Result<()> {
    // SAFETY: see the crate's.
    unsafe { libc::free(std::ptr::with_exposed_provenance_mut(base.0)) };
    Ok(())
}

pub(crate) fn abi_get_version(major: Out<i32>, minor: Out<i32>) -> Result<()> {
    let version = if IS_STANDARD { (1, 0) } else { (-1, -1) };
    major.set(version.0).and(minor.set(version.1))
}

pub(crate) fn abi_get_info(info: Out<Handle>) -> Result<()> {
    Pairs::of(["aint", "count", "offset"].map(|name| (format!("mpi_{name}_size"), "8".into())))
        .give(info)
}

/// What Fortran bindings from elsewhere have said of their compiler: its sizes; and the bytes of true and of false.
static FORTRAN_INFO: Mutex<Option<Pairs>> = Mutex::new(None);
static FORTRAN_BOOLEANS: Mutex<Vec<[Vec<u8>; 2]>> = Mutex::new(Vec::new());

pub(crate) fn abi_get_fortran_info(info: Out<Handle>) -> Result<()> {
    lock(&FORTRAN_INFO).clone().map_or_else(|| info.set(INFO_NULL), |pairs| pairs.give(info))
}

pub(crate) fn abi_set_fortran_info(info: Held<Info>) -> Result<()> {
    let kept = &mut *lock(&FORTRAN_INFO);
    ensure!(kept.is_none(), ERR_ABI, "it has been set before");
    *kept = Some(info.pairs());
    Ok(())
}

pub(crate) fn abi_get_fortran_booleans(
    size: usize,
    truth: Address,
    falsity: Address,
    is_set: Out<i32>,
) -> Result<()> {
    let kept = lock(&FORTRAN_BOOLEANS);
    let values = kept.iter().find(|values| values[0].len() == size);
    for (value, address) in values.into_iter().flatten().zip([truth, falsity]) {
        Array::at(address).write(value.iter().copied())?;
    }
    is_set.set(values.is_some())
}

pub(crate) fn abi_set_fortran_booleans(
    size: usize,
    truth: Address,
    falsity: Address,
) -> Result<()> {
    let kept = &mut *lock(&FORTRAN_BOOLEANS);
    ensure!(
        kept.iter().all(|values| values[0].len() != size),
        ERR_ABI,
        "they have been set before"
    );
    kept.push([Array::at(truth).read(size)?.to_vec(), Array::at(falsity).read(size)?.to_vec()]);
    Ok(())
}
