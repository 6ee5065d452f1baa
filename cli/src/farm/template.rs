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
    /// One list's argument, or else all; and what is cut from it.
    Argument(Option<usize>, fn(&[u8]) -> &[u8]),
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
        let cut = inside.trim_start_matches(|c: char| c.is_ascii_digit());
        let list = inside[..inside.len() - cut.len()].parse().ok();
        let field = match cut {
            "#" if list.is_none() => Self::Number,
            "" => Self::Argument(list, |whole| whole),
            "." => Self::Argument(list, stem),
            "/" => Self::Argument(list, basename),
            "//" => Self::Argument(list, dirname),
            "/." => Self::Argument(list, |path| stem(basename(path))),
            _ => return None,
        };
        Some((field, inside.len() + 2))
    }

    pub(super) fn values(self, arguments: &[Vec<u8>], number: u64) -> Vec<Vec<u8>> {
        match self {
            Self::Number => vec![number.to_string().into()],
            Self::Argument(Some(list), cut) => vec![cut(&arguments[list - 1]).into()],
            Self::Argument(None, cut) => arguments.iter().map(|one| cut(one).into()).collect(),
        }
    }
}

impl Pattern {
    /// For tasks with so many arguments. A `{` after `$` is the shell's.
    pub(super) fn new(mut text: &[u8], width: usize) -> Result<Self> {
        let mut parts = Vec::new();
        while let Some(&byte) = text.first() {
            let is_ours = !matches!(parts.last(), Some(Part::Byte(b'$')));
            let is_foreign = text.starts_with(b"{%}")
                || text.starts_with(b"{=") && text.windows(2).any(|end| end == b"=}");
            ensure!(!(is_ours && is_foreign), "GNU parallel's {{%}} and {{= =}} are not supported");
            let field = Field::parse(text).filter(|_| is_ours);
            if let Some((Field::Argument(Some(list), _), _)) = field {
                ensure!(
                    (1..=width).contains(&list),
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

    /// One word, unless a field stands for several arguments.
    pub(super) fn words(&self, arguments: &[Vec<u8>], number: u64) -> Vec<Vec<u8>> {
        let (mut words, mut word) = (Vec::new(), Vec::new());
        for part in &self.0 {
            match part {
                Part::Byte(byte) => word.push(*byte),
                Part::Field(field) => {
                    for (value, place) in field.values(arguments, number).into_iter().zip(0..) {
                        words.extend((place > 0).then(|| std::mem::take(&mut word)));
                        word.extend(value);
                    }
                }
            }
        }
        words.push(word);
        words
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
            return Ok(Self::Words(patterns(&words)?));
        }
        let line = words.join(&b' ');
        let whole = Pattern::new(&line, width)?;
        if !is_plain(&whole.words(&vec![b"x".into(); width], 1).concat()) {
            return Ok(Self::Script(Script::new(whole.0)));
        }
        let words: Vec<_> =
            line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
        Ok(Self::Words(patterns(&words)?))
    }

    /// The task, and a line that would make a shell do the same.
    pub(super) fn task(&self, arguments: &[Vec<u8>], number: u64) -> Result<(Task, Vec<u8>)> {
        let (words, text) = match self {
            Self::Words(patterns) => {
                let words: Vec<_> =
                    patterns.iter().flat_map(|word| word.words(arguments, number)).collect();
                let text = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(&b' ');
                (words, text)
            }
            Self::Script(script) => script.fill(arguments, number)?,
        };
        Ok((Task::new(words.iter().map(|word| OsStr::from_bytes(word))), text))
    }
}
