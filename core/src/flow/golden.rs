//! A flow's bytes in wire version 2. If one of these changes, older ranks can no longer take part.

use serde::Serialize;

use super::control::{Answer, Request};
use super::message::{Done, Note, Order, Progress, Task, TripId, label, write_dropped, write_item};
use super::report::Row;
use super::*;
use crate::Rank;

#[track_caller]
fn pin(value: impl Serialize, text: &str) {
    let bytes = postcard::to_extend(&value, Vec::new()).unwrap();
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex, text.replace(' ', ""));
}

const TRIP: TripId = TripId { slot: 1, serial: 2 };

#[test]
fn records_and_their_label() {
    let mut message = heapless::Vec::<u8, 128>::new();
    write_item(&mut message, 1, &300u32).unwrap();
    write_dropped(&mut message).unwrap();
    label(&mut message, &Note::Parted(5)).unwrap();
    assert_eq!(message, [25, 0, 0, 0, 33, 96, 218, 138, 0xac, 2, 2, 0, 0, 0, 2, 5, 2]);
}

#[test]
fn labels() {
    let route = [(3, 4), (5, 6)].into_iter().collect();
    pin(
        Order { trip: TRIP, route, hop: 1, wanted: 7, task: Task::Each },
        "01 02 02 0304 0506 01 07 00",
    );
    pin(Task::Bundle { room: 3 }, "01 03");
    pin(Task::Begin(Progress { count: 3, digest: 4 }), "02 03 04");
    pin([Task::Resume, Task::End], "03 04");
    pin(Note::Hello { graph_hash: 3, able: 4, has_large_buffers: true, host: 5 }, "00 03 04 01 05");
    let done =
        Done { trip: TRIP, hop: 3, count: 4, bytes: 5, busy: 6, blocked: 7, has_ended: true };
    pin(Note::Done(done), "01 01 02 03 04 05 06 07 01");
    pin(Note::Failed(Problem::Twice.of(2).at(3)), "03 05 0102 0103");
}

#[test]
fn problems() {
    let all = (0..).map_while(|code| postcard::from_bytes::<Problem>(&[code]).ok());
    assert_eq!(
        all.map(|problem| format!("{problem:?}")).collect::<Vec<_>>().join(" "),
        "TooLarge FewEntries BadName LooseEnd NoWayOut Twice Multiplies OtherFlow NoRank Unable StateLost \
         TooLong Unencodable Unreadable ConductorFailed NoSuchStage NoSuchChannel NoneToConnect WrongType \
         BadLimit KeepsState NoSpare NoSuchCopy HasCopy LastCopy Busy SupervisorFailed LastChannel \
         Ambiguous HasEnded InCycle OneSided Unpaired OutOfStep Unrepeatable"
    );
}

#[test]
fn requests() {
    let (from, to, stage, rank) = ("a", "b", "c", Some(Rank(4)));
    pin(Request { serial: 2, is_second: true, room: 3, change: None }, "02 01 03 00");
    pin(Change::Disconnect { from, to }, "00 0161 0162");
    pin(Change::Connect { from, to }, "01 0161 0162");
    pin(Change::Redirect { from, to, instead: stage }, "02 0161 0162 0163");
    pin(Change::Limit { from, to, rate: Some(2.0) }, "03 0161 0162 01 00000040");
    pin(Change::Replicate { stage, rank }, "04 0163 0104");
    pin(Change::Move { stage, from: None, to: rank }, "05 0163 00 0104");
    pin(Change::Retire { stage, rank }, "06 0163 0104");
    pin(Change::Balance(true), "07 01");
    pin(Change::Remove { from, to }, "08 0161 0162");
}

#[test]
fn answers() {
    pin(Answer::from((2, None)), "02 00");
    pin(Row::Balancing { is_on: true, plans: 2 }, "00 01 02");
    let stage = StageReport {
        name: "a",
        keeps_state: true,
        is_pinned: false,
        items: 2,
        rate: 2.0,
        load: 0.5,
        is_bottleneck: true,
    };
    pin(Row::Stage(stage), "01 0161 01 00 02 00000040 0000003f 01");
    let copy =
        CopyReport { stage: "a", rank: Rank(2), items: 3, service_rate: None, link_seconds: 2.0 };
    pin(Row::Copy(copy), "02 0161 02 03 00 00000040");
    let channel = ChannelReport {
        from: "a",
        to: "b",
        is_connected: true,
        limit: None,
        items: 2,
        direct_items: 3,
        rate: 2.0,
        byte_rate: 8.0,
        backlog: 4,
        blocked_seconds: 32.0,
        blocked: 0.5,
        is_bottleneck: false,
    };
    pin(
        Row::Channel(channel),
        "03 0161 0162 01 00 02 03 00000040 00000041 04 00000042 0000003f 00",
    );
}

#[test]
fn the_seal() {
    let mut flow = Flow::new();
    let (source, plain) = (flow.source::<u8>("a"), flow.stage::<u8, u8>("b"));
    let (filter, branch) = (flow.filter::<u8, u8>("c"), flow.branch::<u8, u8, u8>("d"));
    let sink = flow.sink::<u8>("e");
    flow.connect(source, plain);
    flow.connect(plain, filter);
    flow.connect(filter, branch);
    flow.connect(branch.second(), sink);
    assert_eq!(flow.graph_hash(), 0xeede_e3b8);
}
