//! A command with `{}` and its kin in it.
//!
//! An argument never becomes part of what a shell reads. The script refers to it as a variable,
//! in the way that suits the quotes around it, so if those are misjudged it can be split but never run.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};
use convoke::farm::Task;
use convoke::farm::internals::{is_plain, quote};

use crate::table::printable;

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
    Script(Vec<(Part, Place)>),
}

/// Where a part of a script stands.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The innermost quote, `+` for arithmetic, or 0.
    quote: u8,
    is_in_backticks: bool,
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

    fn values(self, arguments: &[Vec<u8>], number: u64) -> Vec<Vec<u8>> {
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

    /// Follows quotes, and the substitutions in which they begin afresh. Arithmetic is like double quotes.
    fn in_quotes(self) -> Vec<(Part, Place)> {
        let (mut open, mut last, mut is_escaped) = (Vec::new(), [0; 2], false);
        let follow = |part| {
            let (inner, byte) =
                (open.last().copied(), if let Part::Byte(byte) = part { byte } else { 0 });
            match (std::mem::take(&mut is_escaped), inner, byte) {
                (true, ..) => {}
                (_, Some(quote @ (b'\'' | b'"' | b'`')), _) if byte == quote => _ = open.pop(),
                (_, Some(b'\''), _) => {}
                (_, _, b'\\') => is_escaped = true,
                (_, _, b'(') if last == *b"$(" || inner == Some(b'+') && last[1] != b'$' => {
                    open.push(b'+')
                }
                (_, _, b'(') if last[1] == b'$' || inner != Some(b'"') => open.push(b'('),
                (_, Some(b'(' | b'+'), b')') => _ = open.pop(),
                (_, _, b'`' | b'"') => open.push(byte),
                (_, _, b'\'') if inner != Some(b'"') => open.push(byte),
                _ => {}
            }
            last = [last[1], byte];
            let quote = inner.filter(|inner| b"'\"+".contains(inner)).unwrap_or(0);
            (part, Place { quote, is_in_backticks: open.contains(&b'`') })
        };
        self.0.into_iter().map(follow).collect()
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
            words.push(b"{}");
        }
        if quoted {
            return Ok(Self::Words(patterns(&words)?));
        }
        let line = words.join(&b' ');
        let whole = Pattern::new(&line, width)?;
        if !is_plain(&whole.words(&vec![b"x".into(); width], 1).concat()) {
            return Ok(Self::Script(whole.in_quotes()));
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
            Self::Script(parts) => script(parts, arguments, number)?,
        };
        Ok((Task::new(words.iter().map(|word| OsStr::from_bytes(word))), text))
    }
}

fn script(
    parts: &[(Part, Place)],
    arguments: &[Vec<u8>],
    number: u64,
) -> Result<(Vec<Vec<u8>>, Vec<u8>)> {
    let (mut script, mut text, mut parameters) = (Vec::new(), Vec::new(), Vec::new());
    for &(ref part, Place { quote: around, is_in_backticks }) in parts {
        let values = match *part {
            Part::Field(field) => field.values(arguments, number),
            Part::Byte(byte) => {
                script.push(byte);
                text.push(byte);
                continue;
            }
        };
        for (value, place) in values.into_iter().zip(0..) {
            let (gap, quoted) = (if place > 0 { " " } else { "" }, quote(&value));
            // There bash evaluates a variable's value, and runs any substitution in it.
            ensure!(
                around != b'+'
                    || value.iter().all(|b| b.is_ascii_alphanumeric() || b"+- ".contains(b)),
                "the argument {} stands in $((...)), and is not a whole number",
                printable(&quoted)
            );
            let variable = format!("${{_convoke{}}}", parameters.len() + 1);
            script.extend(
                match around {
                    0 => format!("{gap}\"{variable}\""),
                    b'\'' => format!("{gap}'\"{variable}\"'"),
                    _ => format!("{gap}{variable}"),
                }
                .bytes(),
            );
            let quoted = if around == b'+' { value.clone() } else { quoted };
            let fence: &[u8] = if quoted == value || around == 0 { b"" } else { &[around] };
            for byte in [gap.as_bytes(), fence, &quoted, fence].concat() {
                // A shell looks for the closing backtick before it looks at any quotes.
                text.extend((is_in_backticks && b"`\\".contains(&byte)).then_some(b'\\'));
                text.push(byte);
            }
            parameters.push(value);
        }
    }
    // A function, `set` or `shift` would give the parameters another meaning.
    let names =
        (1..=parameters.len()).flat_map(|at| format!("_convoke{at}=${{{at}}}; ").into_bytes());
    let script = names.chain(script).collect();
    let shell = [b"/bin/sh".into(), b"-c".into(), b"--".into(), script, b"sh".into()];
    Ok((shell.into_iter().chain(parameters).collect(), text))
}
