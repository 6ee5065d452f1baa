//! A command with `{}` and its kin in it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
use convoke_farm::Task;
use convoke_farm::internals::{is_plain, quote};

use super::script::Script;

#[derive(Clone, Copy)]
pub(super) enum Field {
    Number,
    /// Only the task's host knows it.
    Slot,
    /// The argument at this place, from 1 or backwards from -1, or with 0 all; and what is cut from it.
    Argument(isize, fn(&[u8]) -> &[u8]),
}

#[derive(Clone)]
pub(super) enum Part {
    Byte(u8),
    Field(Field),
}

#[derive(Clone)]
pub(super) enum Template {
    /// A program and its arguments.
    Words(Vec<Pattern>),
    /// For a shell.
    Script(Script),
}

/// Text with fields in it.
#[derive(Clone)]
pub(super) struct Pattern(Vec<Part>);

fn basename(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

fn dirname(path: &[u8]) -> &[u8] {
    match std::path::Path::new(OsStr::from_bytes(path)).parent().map(|p| p.as_os_str().as_bytes()) {
        None if !path.is_empty() => path,
        None | Some([]) => b".",
        Some(parent) => parent,
    }
}

fn stem(path: &[u8]) -> &[u8] {
    let dot = basename(path).iter().rev().position(|&byte| byte == b'.');
    &path[..path.len() - dot.map_or(0, |dot| dot + 1)]
}

/// Whether a shell would take the next word for a program's name.
fn expects_program(line: &[u8]) -> bool {
    match line.rsplit(|&byte| byte == b'\n').next().unwrap_or(line).trim_ascii() {
        [.., b'\\' | b'>', _] => false,
        [] => !line.trim_ascii().ends_with(b"\\"),
        [.., last] => b";|&".contains(last),
    }
}

impl Field {
    /// The field that `text` starts with, and its length.
    fn parse(text: &[u8]) -> Option<(Self, usize)> {
        let inside = text.strip_prefix(b"{")?;
        let inside =
            str::from_utf8(&inside[..inside.iter().take(8).position(|&b| b == b'}')?]).ok()?;
        let digits = inside.strip_prefix('-').unwrap_or(inside);
        let cut = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        let list = match &inside[..inside.len() - cut.len()] {
            "" => 0,
            number => number.parse().ok()?,
        };
        let field = match cut {
            _ if inside == "#" => Self::Number,
            _ if inside == "%" => Self::Slot,
            "" => Self::Argument(list, |whole| whole),
            "." => Self::Argument(list, stem),
            "/" => Self::Argument(list, basename),
            "//" => Self::Argument(list, dirname),
            "/." => Self::Argument(list, |path| stem(basename(path))),
            _ => return None,
        };
        Some((field, inside.len() + 2))
    }

    /// None for a column that the line lacks.
    pub(super) fn values(self, arguments: &[Vec<u8>], number: u64) -> Vec<Vec<u8>> {
        match self {
            Self::Number => vec![number.to_string().into()],
            Self::Slot => Vec::new(),
            Self::Argument(0, cut) => arguments.iter().map(|one| cut(one).into()).collect(),
            Self::Argument(list, cut) => {
                let place = if list > 0 { list - 1 } else { arguments.len() as isize + list };
                Vec::from_iter(arguments.get(place as usize).map(|one| cut(one).into()))
            }
        }
    }
}

impl Pattern {
    /// For tasks with at most so many arguments. A `{` after `$` is the shell's.
    pub(super) fn new(mut text: &[u8], width: usize) -> Result<Self> {
        let mut parts = Vec::new();
        while let Some(&byte) = text.first() {
            let is_ours = !matches!(parts.last(), Some(Part::Byte(b'$')));
            let opening = text.strip_prefix(b"{").filter(|_| is_ours).unwrap_or_default();
            let after_number = opening.iter().find(|byte| !byte.is_ascii_digit() && **byte != b'-');
            let is_perl = after_number == Some(&b'=') && text.windows(2).any(|end| end == b"=}");
            ensure!(!is_perl, "GNU parallel's {{= =}} is not supported");
            let field = Field::parse(text).filter(|_| is_ours);
            if let Some((Field::Argument(list, _), _)) = field {
                ensure!(
                    list.unsigned_abs() <= width,
                    "there is no list of arguments for {{{list}}}"
                );
            }
            let (part, len) = field.map_or((Part::Byte(byte), 1), |(f, len)| (Part::Field(f), len));
            parts.push(part);
            text = &text[len..];
        }
        Ok(Self(parts))
    }

    fn has_field(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Field(_)))
    }

    pub(super) fn has_slot(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Field(Field::Slot)))
    }

    /// One word, unless a field stands for several arguments or for none.
    pub(super) fn words(&self, arguments: &[Vec<u8>], number: u64) -> Vec<Vec<u8>> {
        let mut words = Vec::from_iter(self.0.is_empty().then(Vec::new));
        for part in &self.0 {
            match (part, words.last_mut()) {
                (Part::Byte(byte), Some(word)) => word.push(*byte),
                (Part::Byte(byte), None) => words.push(vec![*byte]),
                (Part::Field(field), word) => {
                    let mut values = field.values(arguments, number).into_iter();
                    word.into_iter()
                        .for_each(|word| word.extend(values.next().unwrap_or_default()));
                    words.extend(values);
                }
            }
        }
        words
    }

    /// What makes a shell take it for one word.
    fn quoted(self) -> impl Iterator<Item = Part> {
        let escaped = |part| match part {
            Part::Byte(b'\'') => b"'\\''".map(Part::Byte).into(),
            other => vec![other],
        };
        let mark = || [Part::Byte(b'\'')].into_iter();
        mark().chain(self.0.into_iter().flat_map(escaped)).chain(mark())
    }
}

impl Template {
    /// The words are joined into a line for the shell, unless they are `quoted`. With no field, `{}` follows.
    pub(super) fn command(words: &[OsString], quoted: bool, width: usize) -> Result<Self> {
        let patterns = |words: &[&[u8]]| {
            words.iter().map(|word| Pattern::new(word, width)).collect::<Result<Vec<_>>>()
        };
        let mut words: Vec<_> = words.iter().map(|word| word.as_bytes()).collect();
        if !patterns(&words)?.iter().any(Pattern::has_field) {
            ensure!(
                quoted || !expects_program(&words.join(&b' ')),
                "each argument would be run as a program: put {{}} in the command where it belongs"
            );
            words.push(b"{}");
        }
        if quoted {
            let words = patterns(&words)?;
            if !words.iter().any(Pattern::has_slot) {
                return Ok(Self::Words(words));
            }
            let parts = words.into_iter().flat_map(|word| word.quoted().chain([Part::Byte(b' ')]));
            return Ok(Self::Script(Script::new(parts.collect())));
        }
        let line = words.join(&b' ');
        let whole = Pattern::new(&line, width)?;
        let sample = |part: &Part| if let Part::Byte(byte) = *part { byte } else { b'x' };
        if whole.has_slot() || !is_plain(&whole.0.iter().map(sample).collect::<Vec<_>>()) {
            return Ok(Self::Script(Script::new(whole.0)));
        }
        let words: Vec<_> =
            line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
        Ok(Self::Words(patterns(&words)?))
    }

    /// The task, and a line that would make a shell do the same.
    pub(super) fn task(&self, arguments: &[Vec<u8>], number: u64) -> Result<(Task, Vec<u8>)> {
        match self {
            Self::Words(patterns) => {
                let words: Vec<_> =
                    patterns.iter().flat_map(|word| word.words(arguments, number)).collect();
                let text = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(&b' ');
                Ok((Task::command(words.iter().map(|word| OsStr::from_bytes(word))), text))
            }
            Self::Script(script) => script.fill(arguments, number),
        }
    }
}
