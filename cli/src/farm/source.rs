//! Where the tasks come from. Only the first list of arguments is read as it is needed.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use convoke_farm::Task;
use itertools::Itertools;

use super::Arguments;
use super::lines::Lines;
use super::template::Template;

pub(super) struct Job {
    /// Counted from 1.
    pub(super) number: u64,
    /// As a shell would be given it.
    pub(super) text: Vec<u8>,
    pub(super) task: Task,
    /// One from each list. A task file's line is its own.
    pub(super) arguments: Vec<Vec<u8>>,
}

pub(super) enum Item {
    Job(Job),
    Wait,
}

type Stream<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

pub(super) struct Source {
    pub(super) items: Stream<Item>,
    /// How many jobs there are, unless that shows only at the end.
    pub(super) len: Option<u64>,
    /// How many arguments each has.
    pub(super) width: usize,
}

#[derive(Clone)]
enum List {
    Words(Vec<OsString>),
    File(OsString),
}

fn is_program(word: &OsStr) -> bool {
    which::which(word).is_ok()
}

/// Every format of executable has a NUL in its header, and a task file has none.
fn is_compiled(path: &Path) -> bool {
    let mut start = [1; 16];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start.contains(&0)
}

/// Whether `word` can only be a task file.
pub(super) fn is_task_file(word: &OsStr) -> bool {
    word == "-" || Path::new(word).exists() && !is_program(word)
}

impl List {
    fn open(&self, null: bool) -> Result<Stream<Vec<u8>>> {
        Ok(match self {
            Self::Words(words) => {
                Box::new(words.clone().into_iter().map(|word| Ok(word.into_encoded_bytes())))
            }
            Self::File(path) => Box::new(Lines::open(path, null)?),
        })
    }

    /// On macOS `/dev/stdin` and its kin go on where they were, even in a regular file.
    fn can_be_read_twice(&self) -> bool {
        let Self::File(path) = self else { return true };
        let (path, is_input) = (Path::new(path), path == "-" || path == "/dev/stdin");
        path.is_file() && !is_input && !path.starts_with("/dev/fd")
    }
}

/// The command, and the lists that follow it.
fn split(words: &[OsString]) -> Result<(&[OsString], Vec<List>)> {
    let is_mark =
        |word: &OsString| matches!(word.to_str(), Some(":::" | "::::" | ":::+" | "::::+"));
    let (command, rest) = words.split_at(words.iter().position(is_mark).unwrap_or(words.len()));
    let mut lists = Vec::new();
    for group in rest.chunk_by(|_, word| !is_mark(word)) {
        match (group[0].len(), &group[1..]) {
            _ if group[0].as_bytes().ends_with(b"+") => bail!("lists cannot be linked with :::+"),
            (3, words) => lists.push(List::Words(words.into())),
            (_, []) => bail!("a file must follow ::::"),
            (_, files) => lists.extend(files.iter().cloned().map(List::File)),
        }
    }
    Ok((command, lists))
}

impl Source {
    /// A file that can be read twice is read through first, so a bad line stops it before anything has run.
    pub(super) fn open(arguments: &Arguments) -> Result<Self> {
        let (mut command, mut lists) = split(&arguments.words)?;
        if let ([word], []) = (command, &lists[..]) {
            let (path, shown) = (Path::new(word), word.to_string_lossy());
            let is_executable = is_program(Path::new(".").join(word).as_os_str());
            if word == "-" || is_task_file(word) && !is_executable {
                (command, lists) = (&[], vec![List::File(word.clone())]);
            } else if path.is_file() && !(is_program(word) && is_compiled(path)) {
                let folder = if is_program(word) { "" } else { "./" };
                bail!(
                    "{word:?} may be a task file or a program: write `- < {shown}` or `{folder}{shown} {{}}`"
                );
            } else if !is_program(word) && !shown.contains([' ', '{']) {
                bail!(
                    "{word:?} is neither a task file nor a program on this machine; for one that only the hosts have, write `{shown} {{}}`"
                );
            }
        }
        if lists.is_empty() {
            ensure!(
                !is_task_file(&command[0]),
                "give one task file, and {:?} is not a program",
                command[0]
            );
            lists.push(List::File("-".into()));
        }
        let inputs = lists.iter().filter(|list| matches!(list, List::File(path) if path == "-"));
        ensure!(inputs.count() <= 1, "the standard input can be only one of the lists");
        let (null, width) = (arguments.null, lists.len());
        let template =
            (!command.is_empty()).then(|| Template::command(command, arguments.quote, width));
        let template = template.transpose()?;
        ensure!(template.is_some() || width == 1, "several lists need a command");
        let others: Vec<Vec<_>> =
            lists[1..].iter().map(|list| list.open(null)?.collect()).try_collect()?;
        let open = || match (&template, &lists[0]) {
            (Some(template), first) => {
                Ok(product(template.clone(), first.open(null)?, others.clone()))
            }
            (None, List::File(path)) => Ok(task_file(Lines::open(path, null)?)),
            (None, words) => words.open(null).map(|words| -> Stream<_> {
                Box::new(words.zip(1..).map(|(line, number)| Ok(shell_job(number, line?))))
            }),
        };
        let count = |mut items: Stream<Item>| {
            items
                .try_fold(0, |len, item| anyhow::Ok(len + u64::from(matches!(item?, Item::Job(_)))))
        };
        let len = lists[0].can_be_read_twice().then(|| count(open()?)).transpose()?;
        Ok(Self { items: open()?, len, width })
    }
}

fn shell_job(number: u64, text: Vec<u8>) -> Item {
    let task = Task::shell(OsStr::from_bytes(&text));
    Item::Job(Job { number, task, arguments: vec![text.clone()], text })
}

/// What a script may end a line with, and a task would get wrong without a word.
fn fault(line: &[u8]) -> Option<&'static str> {
    let escapes =
        |line: &[u8]| line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    if escapes(line) {
        return Some("it ends in \\, but a task is one line");
    }
    let command = line.trim_ascii_end().strip_suffix(b"&")?;
    (!escapes(command) && !command.ends_with(b"&"))
        .then_some("it ends in &, so it would count as done at once: leave that out")
}

fn task_file(mut lines: Lines) -> Stream<Item> {
    let mut number = 0;
    Box::new(std::iter::from_fn(move || {
        let line = match lines
            .find(|line| !line.as_ref().is_ok_and(|l| l.trim_ascii().starts_with(b"#")))?
        {
            Ok(line) => line,
            Err(error) => return Some(Err(error)),
        };
        let bare = line.split(|&byte| byte == b'#').next().unwrap_or_default().trim_ascii();
        if bare.strip_suffix(b";").unwrap_or(bare).eq_ignore_ascii_case(b"wait") {
            return Some(Ok(Item::Wait));
        } else if let Some(fault) = fault(&line) {
            return Some(Err(anyhow::anyhow!("{}: {fault}", lines.place())));
        }
        number += 1;
        Some(Ok(shell_job(number, line.trim_ascii_start().into())))
    }))
}

/// Every combination, with the last list changing fastest.
fn product(template: Template, first: Stream<Vec<u8>>, others: Vec<Vec<Vec<u8>>>) -> Stream<Item> {
    let combine = move |argument| {
        [vec![argument]].into_iter().chain(others.clone()).multi_cartesian_product()
    };
    Box::new(first.map_ok(combine).flatten_ok().zip(1..).map(move |(arguments, number)| {
        let arguments = arguments?;
        let (task, text) = template.task(&arguments, number)?;
        Ok(Item::Job(Job { number, text, task, arguments }))
    }))
}
