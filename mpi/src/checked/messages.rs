//! Sends, receives and probes. Their messages go through the proxies.

use std::fmt::Display;
use std::sync::Mutex;

use convoke_runtime::check_protocol::{Action, Message, Mode, Operation, Selector};

use super::buffers::{self, Use};
use super::proxy::{ask, report_fault};
use super::requests::{self, Active, Kind};
use super::{Call, LAST_TAG, Model, attached, objects};
use crate::abi::*;
use crate::argument::{Out, Statuses};
use crate::comm::Comm;
use crate::datatype::Data;
use crate::error::{Error, Result, ensure};
use crate::handle::{self, Held, Slab};
use crate::rank::rank;
use crate::status::Outcome;
use crate::sync::lock;

const BUFFER: [&str; 3] = ["buf", "count", "datatype"];

/// What matched probes have taken.
static MATCHED: Mutex<Slab<(Held<Comm>, Message)>> = Mutex::new(Slab::new(handle::Kind::Message));

#[derive(Clone)]
struct Send {
    comm: Held<Comm>,
    data: Data,
    mode: Mode,
    /// With no payload. There is none for `MPI_PROC_NULL`.
    envelope: Option<Message>,
}

#[derive(Clone)]
struct Receive {
    comm: Held<Comm>,
    data: Data,
    selector: Option<Selector>,
}

fn peer(comm: &Comm, peer: i32) -> Result<u32> {
    comm.cores()?;
    Ok(comm.peers().members[comm.peers().check(peer, ERR_RANK)?])
}

/// There is none for `MPI_PROC_NULL`.
fn selector(call: &Call<'_>, comm: &Comm, tag: &str) -> Result<Option<Selector>> {
    let tag = call.int(tag);
    ensure!((0..=LAST_TAG).contains(&tag) || tag == ANY_TAG, ERR_TAG, "the tag is {tag}");
    let from = match call.int("source") {
        PROC_NULL => return Ok(None),
        ANY_SOURCE => None,
        source => Some(peer(comm, source)?),
    };
    let context = objects::scope(call.handle("comm")).context;
    Ok(Some(Selector { context, from, tag: tag.try_into().ok() }))
}

/// An empty message from this rank.
pub(super) fn envelope(context: u32, to: u32, tag: u32) -> Message {
    Message { context, from: rank().job.rank().0, to, tag, ..Message::default() }
}

impl Send {
    fn new(call: &Call<'_>, buffer: [&str; 3], tag: &str) -> Result<Self> {
        let (comm, data, tag) = (call.object::<Comm>("comm")?, call.data(buffer)?, call.int(tag));
        ensure!((0..=LAST_TAG).contains(&tag), ERR_TAG, "the tag is {tag}");
        let mode = match call.name.trim_end_matches("_init") {
            "Ssend" | "Issend" => Mode::Synchronous,
            "Bsend" | "Ibsend" => Mode::Buffered,
            "Rsend" | "Irsend" => Mode::Ready,
            _ => Mode::Standard,
        };
        let context = objects::scope(call.handle("comm")).context;
        let envelope = match call.int("dest") {
            PROC_NULL => None,
            to => Some(envelope(context, peer(&comm, to)?, tag as u32)),
        };
        Ok(Self { comm, data, mode, envelope })
    }

    fn message(&self, call: &impl Display) -> Result<Option<Message>> {
        let Some(envelope) = self.envelope.clone() else { return Ok(None) };
        let take_room = || attached::take_room(call, &self.comm, self.data.len);
        let room = (self.mode == Mode::Buffered).then(take_room).transpose()?;
        buffers::claim(call, std::slice::from_ref(&self.data), &[]);
        let (contents, payload) = (buffers::contents(&self.data), self.data.packed());
        Ok(Some(Message { call: call.to_string(), contents, payload, room, ..envelope }))
    }

    fn start(&self, call: &impl Display, number: u32, is_watched: bool) -> Result<Active> {
        if let Some(message) = self.message(call)? {
            if is_watched {
                buffers::watch(call, number, &self.data, Use::Read);
            }
            ask(call, Action::Start(number, Operation::Send(message, self.mode)));
        }
        Ok(Active::new((number, Kind::Send), |_, _| Outcome::EMPTY))
    }
}

impl Receive {
    fn new(call: &Call<'_>, buffer: [&str; 3], tag: &str) -> Result<Self> {
        let (comm, data) = (call.object::<Comm>("comm")?, call.data(buffer)?);
        Ok(Self { selector: selector(call, &comm, tag)?, comm, data })
    }

    fn start(&self, call: &impl Display, number: u32) -> Active {
        if let Some(selector) = self.selector {
            buffers::claim(call, &[], std::slice::from_ref(&self.data));
            buffers::watch(call, number, &self.data, Use::Written);
            ask(call, Action::Start(number, Operation::Receive(selector)));
        }
        let (own, start) = (self.clone(), call.to_string());
        Active::new((number, Kind::Receive), move |_, message| {
            message.map_or(Outcome::NOBODY, |it| deliver(&start, &own.comm, &own.data, &it))
        })
    }
}

fn describe(comm: &Comm, message: &Message) -> Outcome {
    let source = comm.peers().place(message.from).map_or(ANY_SOURCE, |source| source as i32);
    let (tag, bytes) = (message.tag as i32, message.contents.bytes as u64);
    Outcome { source, tag, bytes, ..Outcome::EMPTY }
}

/// Gives a message to the receive that was started by this `call`.
fn deliver(call: &impl Display, comm: &Comm, data: &Data, message: &Message) -> Outcome {
    let Message { from, call: send, contents, payload, .. } = message;
    let words = || {
        let (sent, room) = (&contents.words, buffers::contents(data).words);
        format!("rank {from} sends {sent} in {send}, which is received as {room}")
    };
    if payload.len() > data.len {
        data.unpack(0, &payload[..data.len]);
        let error = Some(Error::new(ERR_TRUNCATE, format!("{} in {call}", words())));
        return Outcome { bytes: data.len as u64, error, ..describe(comm, message) };
    } else if !contents.agrees_with(&buffers::beginning(&data.datatype, payload.len())) {
        report_fault(call, format_args!("the types do not match: {}", words()));
    }
    data.unpack(0, payload);
    describe(comm, message)
}

pub(super) fn model(name: &str) -> Option<Model> {
    Some(match name {
        "Send" | "Ssend" | "Bsend" | "Rsend" => send,
        "Isend" | "Issend" | "Ibsend" | "Irsend" => |call| {
            let (send, _) = (Send::new(call, BUFFER, "tag")?, requests::place(call)?);
            requests::give(
                call,
                Some(send.comm.clone()),
                send.start(call, requests::number(), true)?,
            )
        },
        "Send_init" | "Ssend_init" | "Bsend_init" | "Rsend_init" => |call| {
            let send = Send::new(call, BUFFER, "tag")?;
            requests::keep(call, send.comm.clone(), move |call| {
                send.start(&call, requests::number(), true)
            })
        },
        "Recv" => receive,
        "Irecv" => |call| {
            let (receive, _) = (Receive::new(call, BUFFER, "tag")?, requests::place(call)?);
            requests::give(
                call,
                Some(receive.comm.clone()),
                receive.start(call, requests::number()),
            )
        },
        "Recv_init" => |call| {
            let receive = Receive::new(call, BUFFER, "tag")?;
            requests::keep(call, receive.comm.clone(), move |call| {
                Ok(receive.start(&call, requests::number()))
            })
        },
        "Sendrecv" | "Sendrecv_replace" | "Isendrecv" | "Isendrecv_replace" => exchange,
        "Probe" | "Iprobe" | "Mprobe" | "Improbe" => probe,
        "Mrecv" | "Imrecv" => receive_matched,
        _ => return None,
    })
}

fn status(call: &Call<'_>) -> Result<Statuses> {
    call.pointer::<Status, _>("status")
}

fn send(call: &Call<'_>) -> Result<()> {
    let send = Send::new(call, BUFFER, "tag")?;
    send.message(call)?.map(|message| ask(call, Action::Send(message, send.mode)));
    Ok(())
}

fn receive(call: &Call<'_>) -> Result<()> {
    let Receive { comm, data, selector } = Receive::new(call, BUFFER, "tag")?;
    let message = selector.and_then(|selector| {
        buffers::claim(call, &[], std::slice::from_ref(&data));
        ask(call, Action::Receive(selector)).message
    });
    message.map_or(Outcome::NOBODY, |it| deliver(call, &comm, &data, &it)).tell(status(call)?, 0)
}

/// Gives a request for it if the call has one, and else waits for it.
fn conclude(call: &Call<'_>, comm: Option<Held<Comm>>, active: Active) -> Result<()> {
    match call.find("request") {
        Some(_) => requests::give(call, comm, active),
        None => active.wait(call).tell(status(call)?, 0),
    }
}

fn exchange(call: &Call<'_>) -> Result<()> {
    let is_replaced = call.name.ends_with("replace");
    let [outgoing, incoming] = match is_replaced {
        true => [BUFFER; 2],
        false => [["sendbuf", "sendcount", "sendtype"], ["recvbuf", "recvcount", "recvtype"]],
    };
    let (send, receive) =
        (Send::new(call, outgoing, "sendtag")?, Receive::new(call, incoming, "recvtag")?);
    if !is_replaced && send.envelope.is_some() && receive.selector.is_some() {
        buffers::claim(call, std::slice::from_ref(&send.data), std::slice::from_ref(&receive.data));
    }
    if let (Some(selector), None) = (receive.selector, call.find("request"))
        && let Some(message) = send.message(call)?
    {
        buffers::claim(call, &[], std::slice::from_ref(&receive.data));
        let message = ask(call, Action::Exchange(message, selector)).message.unwrap_or_default();
        return deliver(call, &receive.comm, &receive.data, &message).tell(status(call)?, 0);
    }
    let number = requests::number();
    send.start(call, number, !is_replaced)?;
    conclude(call, Some(send.comm), receive.start(call, number))
}

fn probe(call: &Call<'_>) -> Result<()> {
    let (comm, waits) = (call.object::<Comm>("comm")?, !call.name.starts_with('I'));
    let Some(selector) = selector(call, &comm, "tag")? else {
        call.real();
        return Ok(());
    };
    let seen = ask(call, Action::Probe { selector, waits }).message;
    if !waits {
        call.pointer::<i32, Out<i32>>("flag")?.set(seen.is_some())?;
    }
    if call.find("message").is_some() {
        let only = |it: &Message| Selector { from: Some(it.from), tag: Some(it.tag), ..selector };
        let taken = seen.as_ref().and_then(|seen| ask(call, Action::Receive(only(seen))).message);
        let handle = taken.map(|it| lock(&MATCHED).insert(|| (comm.clone(), it))).transpose()?;
        let place: Out<Handle> = call.pointer::<Handle, _>("message")?;
        place.set(handle.map_or(MESSAGE_NULL, |(handle, _)| handle))?;
    }
    seen.map_or(Ok(()), |seen| describe(&comm, &seen).tell(status(call)?, 0))
}

fn receive_matched(call: &Call<'_>) -> Result<()> {
    let (place, data): (Out<Handle>, _) =
        (call.pointer::<Handle, _>("message")?, call.data(BUFFER)?);
    let at = lock(&MATCHED).place(place.get());
    let Some((comm, message)) = at.and_then(|at| lock(&MATCHED).remove(at)) else {
        call.real();
        return Ok(());
    };
    place.set(MESSAGE_NULL)?;
    let (number, start, own) = (requests::number(), call.to_string(), comm.clone());
    buffers::claim(call, &[], std::slice::from_ref(&data));
    buffers::watch(call, number, &data, Use::Written);
    let finish = move |_: &str, _| deliver(&start, &own, &data, &message);
    conclude(call, Some(comm), Active::new((number, Kind::Local), finish))
}

pub(super) fn check_none_is_left(call: &Call<'_>) {
    if let Some((_, Message { from, call: send, .. })) = lock(&MATCHED).values().next() {
        report_fault(
            call,
            format_args!("a probe has matched rank {from}'s {send}, which is never received"),
        );
    }
}
