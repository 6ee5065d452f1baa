//! Whether a buffer suits the variable, or the block of the heap, that it lies in.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;
use std::ptr;
use std::sync::{LazyLock, Mutex};
use std::thread::{self, ThreadId};

use super::dwarf::{Kind, Number, Variable, Variables};
use super::proxy::{is_thorough, report_fault};
use super::{buffers, heap};
use crate::datatype::Data;
use crate::datatype::predefined::{Form, form};
use crate::datatype::signature::Scalar;
use crate::report;
use crate::sync::lock;

/// The one that has this address, and how far into it that lies.
fn find(address: usize) -> Option<(&'static Variable, usize)> {
    static ALL: LazyLock<Option<Variables>> = LazyLock::new(Variables::of_executable);
    let all = ALL.as_ref()?;
    static START: LazyLock<usize> = LazyLock::new(report::executable);
    let start = if all.is_relocated { *START } else { 0 };
    let among = |variables: &'static [Variable], base: usize| {
        variables.iter().find_map(|variable| {
            let within = address.wrapping_sub(base.wrapping_add_signed(variable.offset));
            (within < variable.size).then_some((variable, within))
        })
    };
    among(&all.statics, start).or_else(|| {
        // A frame's address is its caller's stack pointer.
        let (mut code, mut found) = (0usize, None);
        backtrace::trace(|caller| {
            let frame = caller.sp().addr();
            if frame > address {
                let function =
                    all.locals.iter().find(|it| it.0.contains(&code.wrapping_sub(start + 1)));
                found = function.and_then(|(_, locals)| among(locals, frame));
            }
            code = caller.ip().addr();
            frame <= address
        });
        found
    })
}

/// What its one named type stands for in C. Programs take any memory as single bytes.
fn number(data: &Data) -> Option<Number> {
    let Form::Basic(basic) = form(data.datatype.base?)? else { return None };
    let kind = match basic.scalar {
        scalar if scalar as u8 >= Scalar::F32 as u8 => Kind::Float,
        scalar if scalar.is_signed_integer() => Kind::Signed,
        _ => Kind::Unsigned,
    };
    Some(Number { kind, size: basic.scalar.size() }).filter(|number| number.size > 1)
}

impl Number {
    fn suits(self, given: Self) -> bool {
        let is_any_sign = self.kind == Kind::Enumeration && given.kind != Kind::Float;
        self.size == given.size && (self.kind == given.kind || is_any_sign)
    }
}

/// The variable that a window's memory lies in, as the thread that has made the window sees it.
pub(super) struct Home(&'static Variable, ThreadId);

impl Home {
    pub(super) fn of(address: usize) -> Option<Self> {
        let (variable, _) = is_thorough().then(|| find(address))??;
        Some(Self(variable, thread::current().id()))
    }

    /// Ends the run unless the `address` still lies in it.
    pub(super) fn check(&self, call: &impl Display, address: usize) {
        let Self(own, maker) = *self;
        if maker == thread::current().id() && !find(address).is_some_and(|it| ptr::eq(it.0, own)) {
            report_fault(
                call,
                format_args!("the window's memory is `{}`, whose function has returned", own.name),
            );
        }
    }
}

/// A datatype that has displacements may span several variables, so it is not judged.
pub(super) fn check(call: &impl Display, data: &Data) {
    if data.len > 0 && is_thorough() && data.datatype.is_regular() {
        judge(call, data.span(), number(data), || buffers::contents(data).words);
    }
}

pub(super) fn check_window(call: &impl Display, addresses: Range<usize>) {
    if !addresses.is_empty() && is_thorough() {
        judge(call, addresses, None, || "the window's memory".into());
    }
}

fn judge(
    call: &impl Display,
    span: Range<usize>,
    given: Option<Number>,
    words: impl Fn() -> String,
) {
    /// To look one up is slow, and loops use the same again and again.
    static JUDGED: Mutex<BTreeSet<(usize, usize, Option<Number>)>> = Mutex::new(BTreeSet::new());
    if !lock(&JUDGED).insert((span.start, span.end, given)) {
        return;
    }
    let (owner, room) = if let Some(block) = heap::block(span.start) {
        ("its block from malloc".into(), block.end - span.start)
    } else if let Some((variable, within)) = find(span.start) {
        let (name, words) = (format!("`{}`", variable.name), words());
        if let Some((own, _)) = variable.number.zip(given).filter(|(own, given)| !own.suits(*given))
        {
            let kind = match own.kind {
                Kind::Float => "floating-point numbers",
                Kind::Signed | Kind::Enumeration => "integers",
                Kind::Unsigned => "unsigned integers",
            };
            let size = own.size;
            report_fault(
                call,
                format_args!("the buffer is {words}, and {name} has {kind} of {size} bytes"),
            );
        }
        (name, variable.size - within)
    } else {
        return;
    };
    if span.len() > room {
        let (words, needed) = (words(), span.len());
        report_fault(
            call,
            format_args!("{words} would take {needed} bytes, and {owner} has {room} from there on"),
        );
    }
}
