//! The bytes of wire version 2. If one of these changes, older ranks can no longer be understood.

use bytemuck::{Pod, bytes_of};

use super::cipher::Sealing;
use super::codec::{Unreadable, Wire};
use super::frame::{
    Address, Announcement, Chunk, Clearance, Code, Commitment, Frame, HEAD, Label, MAX_PAYLOAD,
    MIN_BUFFER, Pair, Payment, Question, Transfer, eager_envelope,
};
use super::handshake::{Greeting, Identity, Services, records};
use super::introduction::Notice;
use crate::vocabulary::Listener;
use crate::vocabulary::{Context, Envelope, Kind};
use crate::{Call, Cause, Element, ElementType, Key, Located, Operator, Rank};

const REDUCE: Call =
    Call { kind: Kind::Reduce, operator: 1, order: 4, element: f64::TYPE, root: 2, count: 3 };
const CALL: &str = "0c 01 0400 0c080000 02000000 03000000";

fn bytes(text: &str) -> Vec<u8> {
    let text = text.replace(' ', "");
    let mut bytes = vec![0; text.len() / 2];
    const_hex::decode_to_slice(text, &mut bytes).unwrap();
    bytes
}

#[track_caller]
fn pin<T: Wire + PartialEq + core::fmt::Debug>(value: T, text: &str) {
    let (golden, mut buffer) = (bytes(text), [0; MIN_BUFFER]);
    let len = value.encode(&mut buffer);
    assert_eq!(buffer[..len], golden, "{value:?}");
    assert_eq!(T::decode(&golden), Ok((value, len)));
    for cut in 0..len {
        assert_eq!(T::decode(&golden[..cut]), Err(Unreadable::Short));
    }
}

#[track_caller]
fn pin_frame<T: Pod>(code: Code, argument: usize, body: T, text: &str) {
    let golden = bytes(text);
    assert_eq!([&code.head(argument), bytes_of(&body)].concat(), golden, "{code:?}");
    let frame = Frame::decode(&golden).unwrap();
    assert_eq!((frame.code, frame.argument as usize), (code, argument));
    assert_eq!((frame.header_len(), bytes_of(&frame.body::<T>())), (golden.len(), &golden[HEAD..]));
    for cut in 0..golden.len() {
        assert_eq!(Frame::decode(&golden[..cut]), Err(Unreadable::Short));
    }
}

#[test]
fn frames() {
    let (send, receive) = (Transfer { entry: 1, serial: 2 }, Transfer { entry: 3, serial: 4 });
    let envelope = Envelope { context: Context::WORLD, tag: 7, signature: u8::TYPE.0, len: 258 };
    let label = Label::of(&envelope);
    const SEND: &str = "01000000 02000000";
    const RECEIVE: &str = "03000000 04000000";
    const LABEL: &str = "04000000 07000000 01010000";
    const LONG: &str = "0900000001000000";
    let long = 1 << 32 | 9;

    pin_frame(Code::Start, 0, (), "01 000000");
    pin_frame(Code::Refuse, Cause::Full as usize, (), "02 0c0000");
    pin_frame(Code::Credit, 0, 258u32, "03 000000 02010000");
    pin_frame(Code::Beat, 0, 1000u32, "04 000000 e8030000");
    pin_frame(Code::Finished, 0, (), "05 000000");
    pin_frame(Code::Drained, 0, (), "06 000000");
    pin_frame(Code::Close, 0, (), "07 000000");
    pin_frame(Code::Padding, MAX_PAYLOAD, (), "08 ffffff");

    pin_frame(Code::Eager, 258, label, &format!("09 020100 {LABEL}"));
    assert_eq!(eager_envelope(&bytes(&format!("09 020100 {LABEL}"))), Some(envelope));
    for (payment, text) in [(Payment::Paid, "00"), (Payment::Unpaid, "01"), (Payment::Asked, "02")]
    {
        let (body, text) = (
            Announcement { label, len: long, send },
            format!("0a {text}0000 {LABEL} {LONG} {SEND}"),
        );
        pin_frame(Code::RequestToSend, payment as usize, body, &text);
        assert_eq!(eager_envelope(&bytes(&text)), None);
    }
    pin_frame(Code::Decline, 0, send, &format!("0b 000000 {SEND}"));
    let question = Question { context: Context::WORLD, tag: 7 };
    pin_frame(Code::Ask, 1, question, "0c 010000 04000000 07000000");
    pin_frame(Code::Nothing, 1, (), "0d 010000");
    let clearance = Clearance { send, receive, from: 6, upto: long };
    let text = format!("0e 010000 {SEND} {RECEIVE} 0600000000000000 {LONG}");
    pin_frame(Code::ClearToSend, 1, clearance, &text);
    let chunk = Chunk { receive, offset: 6 };
    pin_frame(Code::Data, 5, chunk, &format!("0f 050000 {RECEIVE} 06000000"));
    pin_frame(Code::DataToConfirm, 5, chunk, &format!("10 050000 {RECEIVE} 06000000"));
    pin_frame(Code::Finish, 0, Pair { send, receive }, &format!("11 000000 {SEND} {RECEIVE}"));
    pin_frame(Code::Stop, 0, send, &format!("12 000000 {SEND}"));
    pin_frame(Code::Abort, 0, send, &format!("13 000000 {SEND}"));
    let address = Address { receive, address: long };
    pin_frame(Code::Expose, 1, address, &format!("14 010000 {RECEIVE} {LONG}"));
    pin_frame(Code::Fetched, 1, send, &format!("15 010000 {SEND}"));
    pin_frame(
        Code::Commit,
        0,
        Commitment { receive, label },
        &format!("16 000000 {RECEIVE} {LABEL}"),
    );

    pin_frame(Code::Stand, 0, 258u32, "17 000000 02010000");
    pin_frame(Code::Audit, 52, (), "18 340000");
    pin_frame(Code::Deadlock, 8, (), "19 080000");
    pin_frame(Code::Monitor, 8, (), "1a 080000");
    pin_frame(Code::Membership, 2, (), "1b 020000");
    pin_frame(Code::OneSided, 300, (), "1c 2c0100");
    for code in (0x1d..=0xff).chain([0]) {
        assert_eq!(Frame::decode(&[code; MIN_BUFFER]), Err(Unreadable::Garbled));
    }
}

/// The signature here was computed with Python.
#[test]
fn contexts_and_calls() {
    let other = Context::numbered(0x0102).unwrap();
    let contexts =
        [Context::JOB, Context::WORLD, other.collective(), other.nodes(), other.subset()];
    assert_eq!(contexts.map(|context| context.0), [0, 4, 0x409, 0x40a, 0x40b]);
    assert_eq!(Context::of_survivors(3).0, 0x8000_000c);
    pin(REDUCE, CALL);
    pin(Call::UNKNOWN, "ff 00 0000 3f010000 00000000 00000000");
    assert_eq!(REDUCE.signature(), 0xeac8_6192);
}

#[test]
fn findings() {
    use super::audit::{Finding, Topic::*};

    for (topic, code) in [Check, Query, Forgotten, Lost, Abandoned, Mismatch].into_iter().zip(1..) {
        let mut finding = Finding::new(topic, Context::WORLD.collective(), 9, 5);
        (finding.cause, finding.other) = (Cause::Silent, 6);
        (finding.call, finding.other_call) = (REDUCE, Call::NONE);
        let none = "00 00 0000 3f010000 00000000 00000000";
        let text = format!("0{code}00 03 00 05000000 09000000 05000000 06000000 {CALL} {none}");
        assert_eq!(bytes_of(&finding), bytes(&text));
    }
}

#[test]
fn words() {
    use super::membership::{Fate, Terms, Word};

    pin(Word::Ask { is_new: true }, "02 01");
    let gone =
        Word::Gone { era: 4, rank: 5, cause: Cause::Silent, rejoin_request: 6, has_left: true };
    pin(gone, "01 04000000 05000000 03 06000000 01");
    pin(
        Word::Fate { era: 4, rank: 5, fate: Fate::Back, life: 6, is_excused: true },
        "03 04000000 05000000 02 06000000 01",
    );
    let terms =
        Terms { run: 6, scratch: 7, connections: 8, knows_hosts: true, is_oversubscribed: false };
    pin(
        Word::Verdict { era: 4, leader: 5, terms },
        "04 04000000 05000000 06000000 07000000 08000000 01 00",
    );
    pin(Word::HangUp { owed: 4, is_paid: true }, "05 04000000 01");
    for (word, code) in [(Word::HungUp, "06"), (Word::Stay, "07")] {
        pin(word, code);
    }
    for (fate, code) in [(Fate::In, "00"), (Fate::Out, "01")] {
        pin(fate, code);
    }
}

#[test]
fn one_sided_messages() {
    use super::one_sided::{Header, Message, Name, Refusal, Update, Want};

    let region = Name { context: Context::WORLD, number: 7 };
    pin(Header { region, from: 2, message: Message::Answer }, "04000000 07000000 02000000 04");
    pin(Message::Put { offset: 1 << 32 | 9, update: Update::by(1) }, "01 09000000 01000000 01 00");
    pin(Message::Get { offset: 9, len: 8 }, "02 09000000 00000000 08000000");
    let update = Update { operator: 255, element: 3 };
    pin(Message::Fetch { offset: 9, update }, "03 09000000 00000000 ff 03");
    pin(Message::Lock { lock: 3, is_exclusive: true }, "05 03000000 01");
    let refusal = Some(Refusal::Forfeited { rank: Rank(2) });
    pin(Message::Locked { lock: 3, refusal }, "06 03000000 01 02 02000000");
    pin(Message::Unlock { lock: 3, forfeits: false }, "07 03000000 00");
    pin(Message::Request { page: 5, want: Want::Write, has_copy: true }, "08 05000000 02 01");
    pin(Refusal::NoConnection, "03");
    pin(Message::Fill { offset: 48 }, "09 30000000");
    let refusal = Some(Refusal::Lost { rank: Rank(2), cause: Cause::Silent });
    pin(Message::Grant { is_blank: false, refusal }, "0a 00 01 01 02000000 03");
    pin(Message::Recall { page: 5, requester: 2, keeps_copy: true }, "0b 05000000 02000000 01");
    pin(Message::Return { page: 5, offset: 48 }, "0c 05000000 30000000");
    pin(Message::Yield { requester: 2 }, "0d 02000000");
    pin(Message::Diff { page: 5, offset: 48 }, "0e 05000000 30000000");
    pin(Message::Dropped { manager: 1, round: 2 }, "0f 01000000 02000000");
    pin(Message::Verdict { round: 2, is_free: true }, "10 02000000 01");
    for (want, code) in [(Want::Read, "01"), (Want::Nothing, "03"), (Want::Publish, "04")] {
        pin(want, code);
    }
}

#[test]
fn codes() {
    macro_rules! elements {
        ($($element:ty)*) => { [$(<$element>::TYPE.0),*] };
    }
    let elements = elements!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 f32 f64 [u16; 3] Located<f32>);
    let expected = [
        0x101, 0x202, 0x403, 0x804, 0x1005, 0x106, 0x207, 0x408, 0x809, 0x100a, 0x40b, 0x80c,
        0x602, 0x84b,
    ];
    assert_eq!(elements, expected);
    assert_eq!([ElementType::VALUE.0, ElementType::custom::<u32>(2).0], [0x13f, 0x482]);

    let operators =
        "Sum Product Min Max LogicalAnd LogicalOr LogicalXor BitAnd BitOr BitXor MinLoc MaxLoc";
    assert_eq!(
        (1..=12).map(crate::vocabulary::operator::name).collect::<Vec<_>>().join(" "),
        operators
    );
    assert_eq!(<crate::Max as Operator<u8>>::CODE, 4);

    fn names<T: bytemuck::CheckedBitPattern + core::fmt::Debug>() -> String {
        let name =
            |code| Some(format!("{code}{:?}", bytemuck::checked::try_cast::<u8, T>(code).ok()?));
        (0..=255).filter_map(name).collect::<Vec<_>>().join(" ")
    }
    assert_eq!(
        names::<Cause>(),
        "1Closed 2Failed 3Silent 4Unreachable 5Absent 6Quit 7Restarted 8WrongKey 9WrongVersion \
         10WrongJob 11Garbled 12Full 13Dismissed 14NoSocket 15Small \
         17VotedOut 18Expelled 19Moved 20Over 21OldVersion 22Altered 23Sealing 24Blocked 25Unheard"
    );
    assert_eq!(
        names::<Kind>(),
        "0None 1Barrier 2Broadcast 3Scatter 4Scatterv 5Gather 6Gatherv 7Allgather 8Allgatherv \
         9Alltoall 10AlltoallInPlace 11Alltoallv 12Reduce 13Allreduce 14ReduceScatter \
         15ReduceScatterv 16Scan 17Multicast 18Split 19NeighbourAllgather 20NeighbourAlltoall \
         21Window 22Share 23Exscan 24Sparse 255Unknown"
    );
}

/// The nonces, MACs and texts here and below were computed by another implementation, from `docs/wire.md`.
#[test]
fn handshake() {
    let key = Key::new([7; 32]);
    let (mine, theirs) = (Greeting::new(&key, 0, 1, 2), Greeting::new(&key, 5, 3, 4));
    assert_eq!(mine.0[..], bytes("434e564b 02 02 55071f6acca305a97a460259761027d4"));
    let identity = Identity {
        job: 1,
        incarnation: 2,
        rank: 3,
        size: 4,
        target: 5,
        credit: 6,
        liveness: 7,
        run: 8,
        record: 9,
        services: Services(10),
        sealing: Sealing(11),
        flags: 12,
    };
    let fields = "0100000000000000 0200000000000000 03000000 04000000 05000000 06000000 07000000";
    assert_eq!(
        identity.prove(&[], &key, &mine, &theirs)[..],
        bytes(&format!("{fields} 08000000 09000000 0a00 0b 0c 80ab557865d6b8705cd29bca09889169"))
    );

    let sealed = |is_aes| {
        let mut record = [&[0; 19][..], b"abc"].concat();
        records(&key, [(&mine, 0), (&theirs, 5)], is_aes)[0].seal(&mut record);
        record
    };
    let own = Sealing::new(true);
    let [ascon, aes] = [
        "0300fc 9cad0c9049d9c10edfd331de5ede66ac be93a2",
        "0300fc 88bbc1dfe43576b3bf1b93d0a8f0cabd 89d2db",
    ]
    .map(bytes);
    assert_eq!(sealed(false), ascon);
    assert_eq!(sealed(own.shares_aes(own)), if own.shares_aes(own) { aes } else { ascon });
}

#[test]
fn discovery() {
    use super::discovery::{Found, Name, Seeker};

    const NONCE: &str = "1c95e92ee7de03dbb773c2b1fc61e60e";
    let name = Name::new(&Key::new([7; 32]), "survey");
    let question = Seeker::new(name.clone(), 1, 2).question(crate::Instant::ZERO).unwrap();
    let fields = "0000000000000000 00000000 0000 960dbcaf70e24a46f38200bcdd2c0133";
    assert_eq!(question[..], bytes(&format!("434e564b3f {NONCE} {fields}")));
    let found = Found { id: 3, address: "192.0.2.1:258".parse().unwrap() };
    let answer = name.answer(&question, || Some(found)).unwrap();
    let fields = "0300000000000000 c0000201 0201 7b4a313421793ac98c61856320182937";
    assert_eq!(answer[..], bytes(&format!("434e564b21 {NONCE} {fields}")));
    assert_eq!(Name::PORT, 7399);
}

#[test]
fn notices() {
    let at = |address: &str, backlog| Listener {
        backlog,
        streams: true,
        datagrams: backlog,
        ..Listener::NOWHERE.at(address.parse().unwrap())
    };
    pin(
        Notice::Listens { rank: Some(Rank(2)), listener: at("127.0.0.1:258", true) },
        "01 01 02000000 00000000000000000000ffff7f000001 0201 01 01 01 0000 00",
    );
    pin(
        Notice::Listens {
            rank: None,
            listener: Listener { has_moved: true, ..at("[::1]:258", false).behind(259) },
        },
        "01 00 00000000000000000000000000000001 0201 00 01 00 0301 01",
    );
    pin(
        Notice::Rejoins { rank: None, listener: at("[::1]:258", false), majority: 7 },
        "05 00 00000000000000000000000000000001 0201 00 01 00 0000 00 0700",
    );
    pin(Notice::Go { job: 3, rank: Rank(2), majority: 7 }, "02 0300000000000000 02000000 0700");
    pin(Notice::Missing { rank: Rank(2), cause: Cause::Quit }, "03 02000000 06");
    pin(Notice::Refused { cause: Cause::Dismissed }, "04 0d");
    let ballot = super::membership::Ballot { life: 3, era: 4, leader: 5, went_on: true };
    pin(
        Notice::Died { rank: Rank(2), ballot, is_final: false },
        "06 02000000 03000000 04000000 05000000 01 00",
    );
}

#[test]
fn datagrams() {
    use bytemuck::bytes_of;

    use super::datagram::*;

    let (id, name, sealing) = (1, 3, Sealing(1));
    let terms =
        Terms { oldest: 1, newest: 2, name, fragment: 258, window: 4, sealing, byte_time: 5 };
    const ID: &str = "0100000000000000";
    const TERMS: &str = "01 02 0300000000000000 0201 04 01 0500";
    let pin = |header: &[u8], text: &str| assert_eq!(header, bytes(text));
    pin(bytes_of(&Open { code: OPEN, id, target: 9, terms }), &format!("01 {ID} 09000000 {TERMS}"));
    pin(
        bytes_of(&Accept { code: ACCEPT, id, nonce: 9, terms }),
        &format!("02 {ID} 0900000000000000 {TERMS}"),
    );
    pin(bytes_of(&Refusal { code: REFUSAL, id, cause: 8, digest: 1 }), &format!("03 {ID} 08 {ID}"));
    pin(bytes_of(&Reset { code: RESET, tag: 258 }), "06 0201");
    let cast = Cast { code: CAST, id, index: 1 };
    pin(bytes_of(&cast), &format!("07 {ID} {ID}"));

    let receipt = Receipt { packet: 5, next: 6, room: 7, later: [0; 8] };
    let shortest = Segment { tag: 258, packet: 0x03_0201, receipt, sequence: None };
    let later = (1u64 << 63).to_le_bytes();
    for (segment, text) in [
        (shortest, "87 0201 010203 05 06"),
        (Segment { sequence: Some(9), ..shortest }, "87 0201 010203 05 06 09"),
        (
            Segment { sequence: Some(9), receipt: Receipt { later, ..receipt }, ..shortest },
            "c7 0201 010203 05 06 0000000000000080 09",
        ),
    ] {
        let mut room = [0; MAX_HEADER];
        let len = segment.encode(&mut room);
        pin(&room[..len], text);
        assert_eq!(Segment::decode(&room[..len]), Some((segment, len)));
    }

    let signer = Signer(Key::new([7; 32]));
    pin(&signer.sign(&[1, 2], &[3, 4]), "075dd4c737c3a06b3637fd917bcf8721");
    let sealed = |packets: Packets| {
        let mut datagram = [bytes_of(&cast), b"abc"].concat();
        let mac = packets.seal([4, 0], &mut datagram, size_of::<Cast>());
        [&datagram[..], &mac].concat()
    };
    pin(
        &sealed(signer.packets(&[id, 2, name, name, 1], [sealing; 2])),
        &format!("07 {ID} {ID} 49445a e391e2ca37faa29f2656abc31a24fa29"),
    );
    pin(
        &sealed(signer.casts(9, Sealing(0))),
        &format!("07 {ID} {ID} 616263 c01142d3338c4f38aaa09432fd2a8cbf"),
    );
    assert_eq!(digest(0, &[1, 2]), 0xbedb_5bf1_cd5e_c111);
}

#[test]
fn notes_of_a_broadcast() {
    use super::once::{Marker, Note, Report, Way};

    let marker = Marker { id: 1, way: Way::Blocked, fragment: 258, count: 4, call: REDUCE };
    pin(marker, &format!("0100000000000000 03 0201 04 {CALL}"));
    let report = Report { fragment: 258, room: 3, lost: 4, deaf: Some(Rank(5)) };
    pin(report, "0201 03 04 01 05000000");
    assert_eq!([Marker::LEN, Report::LEN], [30, 9]);
}
