//! The layout of frames, as `docs/wire.md` gives it. It shares no code with the engine, so it checks that page too.

pub const CODES: u8 = 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Bool,
    U8,
    U16,
    U32,
    U64,
    Handle,
    Context,
    Envelope,
    Call,
    OptionalU32,
    Reason,
    Word,
}

const CALL: usize = 18;

pub fn fields(code: u8) -> Option<&'static [Field]> {
    use Field::*;
    Some(match code {
        1 | 19..=21 | 24 => &[],
        2 | 22 => &[U8],
        3 => &[Envelope],
        4 => &[Envelope, Handle],
        5 | 18 | 29 => &[U32],
        6 => &[Envelope, Handle, Bool],
        7 | 12..=14 | 28 => &[Handle],
        8 => &[Context, OptionalU32],
        9 => &[Bool],
        10 => &[Handle, Handle, U64],
        11 => &[Handle, U32],
        15 => &[Context, U32, Call],
        16 => &[Context, U32],
        17 => &[Context, U32, Reason],
        23 => &[U64],
        25 => &[U16],
        26 => &[Handle, U64, Bool],
        27 => &[Handle, Bool],
        30 => &[Word],
        _ => return None,
    })
}

impl Field {
    /// The one with which `bytes` begin, if it is all there.
    pub fn of(self, bytes: &[u8]) -> Option<&[u8]> {
        let optional =
            |at: usize, len: usize| Some(at + 1 + if *bytes.get(at)? == 0 { 0 } else { len });
        bytes.get(
            ..match self {
                Self::Bool | Self::U8 => 1,
                Self::U16 => 2,
                Self::U32 | Self::Context => 4,
                Self::U64 | Self::Handle => 8,
                Self::Envelope => 16 + if bytes.first()? % 4 == 1 { CALL } else { 4 },
                Self::Call => CALL,
                Self::OptionalU32 => optional(0, 4)?,
                Self::Reason => match bytes.first()? {
                    1 => 6,
                    2 => 5,
                    _ => optional(9 + CALL, CALL)?,
                },
                Self::Word => 24,
            },
        )
    }
}

/// A frame without its payload.
pub struct Header<'a> {
    pub fields: Vec<(Field, &'a [u8])>,
    pub len: usize,
    pub payload: u64,
}

impl<'a> Header<'a> {
    /// The one with which `bytes` begin, if it is all there.
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        let mut header = Self { fields: Vec::new(), len: 1, payload: 0 };
        for &field in fields(*bytes.first()?)? {
            let value = field.of(&bytes[header.len..])?;
            header.len += value.len();
            header.fields.push((field, value));
        }
        let count = match bytes[0] {
            3 => &bytes[9..17],
            11 | 22 | 25 => header.fields.last()?.1,
            _ => &[],
        };
        header.payload = count.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
        Some(header)
    }
}
