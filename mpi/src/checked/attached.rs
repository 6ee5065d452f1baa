//! The room that buffered sends take. A message keeps its own until the sender can know that its receive is posted.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Mutex;

use convoke_runtime::check_protocol::Action;

use super::proxy::ask;
use super::{Call, Model, requests};
use crate::buffered;
use crate::comm::Comm;
use crate::error::Result;
use crate::send_buffer::Charge;
use crate::sync::lock;

/// By their numbers.
static CHARGES: Mutex<BTreeMap<u32, Charge>> = Mutex::new(BTreeMap::new());

/// Gives the number of the room.
pub(super) fn take_room(call: &impl Display, comm: &Comm, bytes: usize) -> Result<u32> {
    let charge = buffered::charge(comm, bytes).or_else(|_| {
        for number in ask(call, Action::Vacate).vacated {
            lock(&CHARGES).remove(&number);
        }
        buffered::charge(comm, bytes)
    })?;
    let number = requests::number();
    lock(&CHARGES).insert(number, charge);
    Ok(number)
}

pub(super) fn model(name: &str) -> Option<Model> {
    let verb = name.strip_prefix("Buffer_").or(name.strip_suffix("_buffer"))?;
    (verb.ends_with("detach") || verb.ends_with("flush")).then_some(flush)
}

fn flush(call: &Call<'_>) -> Result<()> {
    lock(&CHARGES).clear();
    if call.find("request").is_some() {
        return requests::alone(call);
    }
    call.real();
    Ok(())
}
