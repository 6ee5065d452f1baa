//! Where the tasks come from.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use convoke_farm::Task;

use super::Arguments;
use super::lines::Lines;
use super::lists::{List, Others, Stream, columns, split};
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

pub(super) struct Source {
    pub(super) items: Stream<Item>,
    /// How many jobs there are, unless that shows only at the end.
    pub(super) len: Option<u64>,
    /// How many arguments each has at most.
    pub(super) width: usize,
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

impl Source {
    /// A file that can be read twice is read through first, so a bad line stops it before anything has run.
    pub(super) fn open(arguments: &Arguments) -> Result<Self> {
        let (mut command, mut lists) = split(&arguments.words)?;
        if let ([word], []) = (command, &lists[..]) {
            let (path, shown) = (Path::new(word), word.to_string_lossy());
            let is_executable = is_program(Path::new(".").join(word).as_os_str());
            if word == "-" || is_task_file(word) && !is_executable {
                (command, lists) = (&[], vec![(List::File(word.clone()), false)]);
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
            lists.push((List::File("-".into()), false));
        }
        let inputs = lists.iter().filter(|list| matches!(&list.0, List::File(path) if path == "-"));
        ensure!(inputs.count() <= 1, "the standard input can be only one of the lists");
        let (null, colsep) = (arguments.null, &arguments.colsep);
        let width = if colsep.is_some() { usize::MAX } else { lists.len() };
        let template =
            (!command.is_empty()).then(|| Template::command(command, arguments.quote, width));
        let template = template.transpose()?;
        ensure!(template.is_some() || width == 1, "several lists or columns need a command");
        let (first, others) = (&lists[0].0, Others::read(&lists[1..], null)?);
        let open = || match (template.clone(), first) {
            (Some(template), _) => {
                let (rows, colsep) = (others.clone().combine(first, null)?, colsep.clone());
                let job = move |(row, number): (Result<_>, _)| {
                    let arguments = colsep.iter().fold(row?, |row, colsep| columns(&row, colsep));
                    let (task, text) = template.task(&arguments, number)?;
                    Ok(Item::Job(Job { number, text, task, arguments }))
                };
                Ok(Box::new(rows.zip(1..).map(job)) as Stream<_>)
            }
            (None, List::File(path)) => Ok(task_file(Lines::open(path, null)?)),
            (None, words) => words.open(null, false).map(|words| -> Stream<_> {
                Box::new(words.zip(1..).map(|(line, number)| Ok(shell_job(number, line?))))
            }),
        };
        let count = |mut items: Stream<Item>| {
            items
                .try_fold(0, |len, item| anyhow::Ok(len + u64::from(matches!(item?, Item::Job(_)))))
        };
        if let Some(colsep) = colsep.as_ref().filter(|_| first.can_be_read_twice())
            && let Some(Ok(row)) = others.clone().combine(first, null)?.next()
            && columns(&row, colsep).len() == row.len()
        {
            convoke_runtime::warn(format_args!(
                "--colsep {colsep} matches nothing in the first line, which has one column"
            ));
        }
        let len = first.can_be_read_twice().then(|| count(open()?)).transpose()?;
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
