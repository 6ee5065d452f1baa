//! A command that needs a shell.
//!
//! Only an argument that is a plain word becomes part of what the shell reads. The script refers to any other as a variable, in the way
//! that suits the quotes around it, so if those are misjudged it can be split but never run. Those references mean
//! the same to the shells of sh's, csh's and fish's families.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use anyhow::{Result, ensure};
use convoke_farm::Task;
use convoke_farm::internals::{SLOT, quote, variable};

use super::template::{Field, Part};
use crate::table::printable;

#[derive(Clone)]
pub(super) struct Script(Vec<(Part, Place)>);

/// What a shell makes of the text at some point.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    Bare,
    Single,
    /// Bash's `$'...'`.
    Escaping,
    Double,
    Backticks,
    Arithmetic,
    Comment,
}

#[derive(Clone, Copy)]
struct Place {
    innermost: Context,
    is_in_backticks: bool,
    follows_backslash: bool,
    /// A word there would lengthen a variable's name, or be taken for the number of a file.
    would_merge: bool,
    /// As in `0x{}` and `16#{}`.
    continues_word: bool,
}

/// Whether arithmetic takes it as one number, or else fails. A word would be a variable, and count as 0 if unset.
fn is_number(value: &[u8]) -> bool {
    let ([b'+' | b'-', digits @ ..] | digits) = value.trim_ascii();
    digits.first().is_some_and(u8::is_ascii_digit) && digits.iter().all(u8::is_ascii_alphanumeric)
}

fn ends_in_variable(text: &[u8]) -> bool {
    text.iter().rfind(|&&byte| !byte.is_ascii_alphanumeric() && byte != b'_') == Some(&b'$')
}

/// Whether the second parenthesis of a `((`, with which `text` starts, is closed by `))`.
fn is_arithmetic(text: &[u8]) -> bool {
    let mut depth = 0;
    let closes = |&byte: &u8| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    };
    text.iter().position(closes).is_some_and(|end| text[end..].starts_with(b"))"))
}

impl Script {
    /// Follows quotes, and the substitutions in which they begin afresh.
    pub(super) fn new(parts: Vec<Part>) -> Self {
        use Context::*;
        let (mut open, mut last, mut is_escaped) = (Vec::new(), *b"  ", false);
        let byte_of = |part: &Part| if let Part::Byte(byte) = *part { byte } else { 0 };
        let bytes: Vec<_> = parts.iter().map(byte_of).collect();
        let follow = |(at, part)| {
            let place = Place {
                innermost: open.last().copied().unwrap_or(Bare),
                is_in_backticks: open.contains(&Backticks),
                would_merge: ends_in_variable(&bytes[..at])
                    || matches!(bytes.get(at + 1), Some(b'<' | b'>')),
                continues_word: last[1].is_ascii_alphanumeric() || b"_#".contains(&last[1]),
                follows_backslash: std::mem::take(&mut is_escaped),
            };
            let byte = match part {
                Part::Byte(byte) if !place.follows_backslash => byte,
                _ => 0,
            };
            match (place.innermost, byte) {
                (Single | Escaping, b'\'')
                | (Double, b'"')
                | (Backticks, b'`')
                | (Comment, b'\n') => _ = open.pop(),
                (Single | Comment, _) => {}
                (_, b'\\') => is_escaped = true,
                (Escaping, _) => {}
                (_, b'(') if last[1] == b'$' => open.push(Bare),
                (inner, b'(') if inner == Arithmetic || last == *b"$(" => open.push(Arithmetic),
                (Bare, b'(') if last[1] == b'(' && is_arithmetic(&bytes[at..]) => {
                    open.push(Arithmetic)
                }
                (Bare | Backticks, b'(') => open.push(Bare),
                (Bare | Arithmetic, b')') => _ = open.pop(),
                (_, b'`') => open.push(Backticks),
                (_, b'"') => open.push(Double),
                (Bare | Backticks, b'\'') if last[1] == b'$' => open.push(Escaping),
                (Bare | Backticks, b'\'') => open.push(Single),
                (Bare, b'#') if b" \t\n;&|".contains(&last[1]) => open.push(Comment),
                _ => {}
            }
            last = [last[1], byte];
            (part, place)
        };
        Self(parts.into_iter().enumerate().map(follow).collect())
    }

    /// The task, and a line with the arguments in it that would make a shell do the same.
    pub(super) fn fill(&self, arguments: &[Vec<u8>], number: u64) -> Result<(Task, Vec<u8>)> {
        let (mut script, mut text, mut parameters) = (Vec::new(), Vec::new(), Vec::new());
        for &(ref part, place) in &self.0 {
            let field = match *part {
                Part::Field(field) => field,
                Part::Byte(byte) => {
                    script.push(byte);
                    text.push(byte);
                    continue;
                }
            };
            // It must not escape what we put there. Before an ordinary word it would vanish, except in quotes.
            for line in [&mut script, &mut text].into_iter().filter(|_| place.follows_backslash) {
                if matches!(place.innermost, Context::Double | Context::Escaping) {
                    line.push(b'\\')
                } else {
                    _ = line.pop()
                }
            }
            if let Field::Slot = field {
                [&mut script, &mut text]
                    .iter_mut()
                    .for_each(|line| line.extend(place.reference(SLOT).bytes()));
            }
            for (value, at) in field.values(arguments, number).into_iter().zip(0..) {
                [&mut script, &mut text]
                    .iter_mut()
                    .for_each(|line| line.extend((at > 0).then_some(b' ')));
                text.extend(place.literal(&value)?);
                // As in GNU parallel it can then be part of `{1..9}`, `~user` or an assignment.
                let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.+/".contains(byte);
                if !place.would_merge && !value.is_empty() && value.iter().all(is_plain) {
                    script.extend(value);
                } else {
                    parameters.push(OsString::from_vec(value));
                    script.extend(place.reference(&variable(parameters.len())).bytes());
                }
            }
        }
        Ok((Task::script(OsStr::from_bytes(&script), parameters), text))
    }
}

impl Place {
    fn reference(self, variable: &str) -> String {
        match self.innermost {
            Context::Single => format!("'\"${variable}\"'"),
            Context::Escaping => format!("'\"${variable}\"$'"),
            Context::Double => format!("${variable}\"\""),
            Context::Arithmetic => format!("${{{variable}}}"),
            _ => format!("\"${variable}\""),
        }
    }

    fn literal(self, value: &[u8]) -> Result<Vec<u8>> {
        let quoted = quote(value);
        let literal = match self.innermost {
            Context::Arithmetic => {
                // There bash evaluates a variable's value, and runs any substitution in it.
                ensure!(
                    is_number(value)
                        || self.continues_word && value.iter().all(u8::is_ascii_alphanumeric),
                    "the argument {} stands in ((...)), and is not a whole number",
                    printable(quoted)
                );
                value.into()
            }
            Context::Single if quoted != value => [b"'", &quoted[..], b"'"].concat(),
            Context::Escaping if quoted != value => [b"'", &quoted[..], b"$'"].concat(),
            Context::Double if quoted != value => [b"\"", &quoted[..], b"\""].concat(),
            Context::Comment => {
                quoted.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\n#"[..])
            }
            _ => quoted,
        };
        // A shell looks for the closing backtick before it looks at any quotes.
        let escape = |byte| (self.is_in_backticks && b"`\\".contains(&byte)).then_some(b'\\');
        Ok(literal.into_iter().flat_map(|byte| escape(byte).into_iter().chain([byte])).collect())
    }
}
