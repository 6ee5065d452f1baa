//! The layout of frames, as `docs/wire.md` gives it. It shares no code with the engine, so it checks that page too.

pub const CODES: u8 = 28;
/// A code, and an argument of 24 bits.
pub const HEAD: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    U32,
    U64,
    Handle,
    Context,
    Label,
    /// A finding's topic, cause and spare byte.
    Topic,
    Call,
    Word,
}

/// The fields of the frame's body.
pub fn body(code: u8) -> Option<&'static [Field]> {
    use Field::*;
    Some(match code {
        1 | 2 | 5..=8 | 13 | 24..=28 => &[],
        3 | 4 | 23 => &[U32],
        9 => &[Label],
        10 => &[Label, U64, Handle],
        11 | 18 | 19 | 21 => &[Handle],
        12 => &[Context, U32],
        14 => &[Handle, Handle, U64, U64],
        15 | 16 => &[Handle, U32],
        17 => &[Handle, Handle],
        20 => &[Handle, U64],
        22 => &[Handle, Label],
        _ => return None,
    })
}

/// Whether the argument is the length of a payload.
pub fn has_payload(code: u8) -> bool {
    matches!(code, 8 | 9 | 15 | 16 | 24..=28)
}

/// The fields with which a service's payload begins, unless it is empty.
pub fn payload(code: u8) -> &'static [Field] {
    use Field::*;
    match code {
        24 => &[Topic, Context, U32, U32, U32, Call, Call],
        25 => &[U64],
        26 => &[U32, U32],
        27 => &[Word],
        28 => &[Context, U32, U32, Word],
        _ => &[],
    }
}

pub fn set_argument(frame: &mut [u8], argument: usize) {
    frame[1..HEAD].copy_from_slice(&argument.to_le_bytes()[..HEAD - 1]);
}

impl Field {
    pub fn width(self) -> usize {
        match self {
            Self::U32 | Self::Context | Self::Topic => 4,
            Self::U64 | Self::Handle => 8,
            Self::Label => 12,
            Self::Call => 16,
            Self::Word => 24,
        }
    }
}

/// The lengths of a frame's head and body, and of its payload.
pub struct Header {
    pub len: usize,
    pub payload: usize,
}

impl Header {
    /// The one with which `bytes` begin, if it is all there.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let &[code, low, middle, high] = bytes.first_chunk()?;
        let len = HEAD + body(code)?.iter().map(|field| field.width()).sum::<usize>();
        let argument = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let payload = if has_payload(code) { argument } else { 0 };
        (len <= bytes.len()).then_some(Self { len, payload })
    }
}

/// The fields of a whole frame. A label's context and tag count as fields too.
pub fn fields(frame: &[u8]) -> Vec<(Field, &[u8])> {
    let (mut rest, mut fields) = (&frame[HEAD..], Vec::new());
    for &field in body(frame[0]).unwrap_or_default().iter().chain(payload(frame[0])) {
        let Some(value) = rest.split_off(..field.width()) else { break };
        fields.push((field, value));
        if field == Field::Label {
            fields.extend([(Field::Context, &value[..4]), (Field::U32, &value[4..8])]);
        }
    }
    fields
}
