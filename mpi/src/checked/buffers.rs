//! The buffers of operations in progress, which the program must leave alone.
//!
//! One that is read is compared with a copy when its operation ends. One that is written holds a pattern meanwhile, so a
//! write shows whatever it writes, and a read that comes too early gets nonsense. A watchpoint shows such a read
//! of its first byte.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Mutex;

use convoke_runtime::check_protocol::{Contents, overlap};

use super::proxy::report_fault;
use super::variables;
use super::watchpoint::Watchpoint;
use crate::datatype::signature::Scalar;
use crate::datatype::{Data, Datatype};
use crate::sync::lock;

const PATTERN: u8 = 0xa5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Read,
    Written,
}

struct Watched {
    /// Its operation's.
    number: u32,
    call: String,
    data: Data,
    ranges: Vec<Range<usize>>,
    usage: Use,
    copy: Vec<u8>,
    watchpoint: Option<Watchpoint>,
}

static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

/// The addresses of its bytes, in ascending order.
pub(super) fn ranges<'a>(parts: impl IntoIterator<Item = &'a Data>) -> Vec<Range<usize>> {
    let mut all = Vec::new();
    for data in parts {
        data.walk(0, data.len, |runs| {
            let starts = runs.starts().map(isize::cast_unsigned);
            all.extend(starts.map(|start| start..start.wrapping_add(runs.len)));
        });
    }
    all.sort_unstable_by_key(|range| range.start);
    all
}

/// Ends the run unless an operation may read and write these.
pub(super) fn claim(call: &impl Display, read: &[Data], written: &[Data]) {
    read.iter().chain(written).for_each(|data| variables::check(call, data));
    let watched = lock(&WATCHED);
    let read = if watched.is_empty() && written.is_empty() { Vec::new() } else { ranges(read) };
    let written = ranges(written);
    if written.windows(2).any(|pair| pair[0].end > pair[1].start) {
        report_fault(call, "parts of the receive buffer overlap each other");
    } else if overlap(&read, &written).is_some() {
        report_fault(call, "the send buffer and the receive buffer overlap");
    }
    for Watched { call: other, ranges, usage, .. } in watched.iter() {
        let is_written = *usage == Use::Written;
        if overlap(ranges, &written).is_some() || is_written && overlap(ranges, &read).is_some() {
            let verb = if is_written { "write" } else { "read" };
            report_fault(
                call,
                format_args!("its buffer overlaps one that {other} may still {verb}"),
            );
        }
    }
}

/// Until the operation of that `number` is released.
pub(super) fn watch(call: &impl Display, number: u32, data: &Data, usage: Use) {
    let (call, ranges, copy) = (call.to_string(), ranges([data]), data.packed());
    if usage == Use::Written {
        data.unpack(0, &vec![PATTERN; data.len]);
    }
    let first = ranges.first().filter(|_| usage == Use::Written);
    let watchpoint = first.and_then(|first| Watchpoint::on(first.start));
    lock(&WATCHED).push(Watched {
        number,
        call,
        data: data.clone(),
        ranges,
        usage,
        copy,
        watchpoint,
    });
}

/// The operations whose numbers are `chosen` end in this `call`. Their buffers get back what they had.
pub(super) fn release(call: &impl Display, chosen: impl Fn(u32) -> bool) {
    let ended: Vec<_> = lock(&WATCHED).extract_if(.., |it| chosen(it.number)).collect();
    for Watched { call: start, data, usage, copy, watchpoint, .. } in ended {
        let hit = watchpoint.and_then(|watchpoint| watchpoint.take_hit());
        let (expected, name) = match usage {
            Use::Read => (&copy, "send"),
            Use::Written => (&vec![PATTERN; data.len], "receive"),
        };
        let is_changed = data.packed() != *expected;
        if is_changed || hit.is_some() {
            let (verb, line) =
                (if is_changed { "changed" } else { "read" }, hit.unwrap_or_default());
            let words = format!("has been {verb}{line} while the operation was in progress");
            report_fault(call, format_args!("the {name} buffer of {start} {words}"));
        } else if usage == Use::Written {
            data.unpack(0, &copy);
        }
    }
}

pub(super) fn contents(data: &Data) -> Contents {
    let words = format!("{} × {}", data.count, name(&data.datatype));
    Contents { words, ..beginning(&data.datatype, data.len) }
}

pub(super) fn name(datatype: &Datatype) -> String {
    Some(datatype.name.text()).filter(|it| !it.is_empty()).unwrap_or_else(|| datatype.describe())
}

/// The first so many `bytes` of a buffer of this type. If they end within an element, only untyped data agrees with them.
pub(super) fn beginning(datatype: &Datatype, bytes: usize) -> Contents {
    let (is_typed, prefix) =
        (!datatype.signature.summary.is_untyped, datatype.signature.prefix(bytes));
    let hash = is_typed.then(|| prefix.map_or(0, |prefix| prefix.short_hash()));
    // Whatever has unsigned bytes in it passes for those alone.
    let scalar = prefix
        .and_then(|prefix| prefix.uniform())
        .filter(|it| *it != Scalar::U8 || datatype.base.is_some());
    let basic = scalar.filter(|_| is_typed).map(|scalar| scalar as u32);
    Contents { bytes, hash, basic, words: String::new() }
}
