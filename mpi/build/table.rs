//! Reading `interface.txt`, whose head explains it. A mistake in it panics.

use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Abi {
    Mpich,
    Standard,
}

/// The types whose values are handles, but for a file's.
pub(crate) const HANDLES: [&str; 10] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];

pub(crate) struct Constant {
    pub(crate) name: String,
    /// As C has it, or `errors`.
    pub(crate) kind: String,
    values: [String; 2],
}

impl Constant {
    pub(crate) fn value(&self, abi: Abi) -> Option<&str> {
        Some(&*self.values[abi as usize]).filter(|value| *value != "-")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Plain,
    Blocking,
    Nonblocking,
    Persistent,
}

#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) name: String,
    /// Names and types.
    pub(crate) parameters: Vec<(String, String)>,
    pub(crate) is_variadic: bool,
    /// Unless that is an error code.
    pub(crate) returns: Option<String>,
    /// The path of what implements it, if anything does, and how many of the parameters that takes.
    pub(crate) body: Option<(String, usize)>,
    pub(crate) form: Form,
    pub(crate) is_standard: bool,
}

#[derive(Default)]
pub(crate) struct Table {
    pub(crate) constants: Vec<Constant>,
    pub(crate) callbacks: Vec<Function>,
    pub(crate) functions: Vec<Function>,
}

pub(crate) fn prefixed(name: &str) -> String {
    if name.starts_with("MPIX_") { name.into() } else { format!("MPI_{name}") }
}

impl Table {
    pub(crate) fn parse(text: &str) -> Self {
        let (mut rows, mut section) = (Vec::new(), ("", ""));
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) {
                Some(head) => section = head.split_once(' ').unwrap_or((head, "")),
                None => rows.push((section, line.split_whitespace().collect::<Vec<_>>())),
            }
        }
        let usual: HashMap<_, _> = (rows.iter())
            .filter(|((section, _), _)| *section == "parameters")
            .flat_map(|(_, words)| words[1..].iter().map(|name| (*name, words[0])))
            .collect();
        let mut table = Self::default();
        for ((section, argument), words) in &rows {
            match *section {
                "constants" => table.constants.push(Constant {
                    name: words[0].into(),
                    kind: argument.to_string(),
                    values: [words[1].into(), words[2].into()],
                }),
                "callbacks" => table.callbacks.extend(forms("absent", words, &usual)),
                "functions" => table.functions.extend(forms(argument, words, &usual)),
                other => assert_eq!(other, "parameters"),
            }
        }
        table
    }
}

/// All the functions that one row stands for.
fn forms(module: &str, words: &[&str], usual: &HashMap<&str, &str>) -> Vec<Function> {
    let (name, rest) = (words[0], &words[1..]);
    let option = |sign| rest.iter().find_map(|word| word.strip_prefix(sign)).map(String::from);
    let parameter = |word: &str| {
        let (name, kind) = word.split_once(':').unwrap_or_else(|| (word, usual[word]));
        (name.to_owned(), kind.to_owned())
    };
    let parameters: Vec<_> = rest
        .iter()
        .filter(|word| word.starts_with(char::is_alphabetic))
        .map(|it| parameter(it))
        .collect();
    let path = format!("{module}::{}", option("=").unwrap_or(name.to_lowercase()));
    let plain = Function {
        name: prefixed(name),
        is_variadic: rest.contains(&"..."),
        returns: option("->"),
        body: (module != "absent").then_some((path, parameters.len())),
        parameters,
        form: Form::Plain,
        is_standard: !rest.contains(&"+mpich"),
    };
    let with = |form, name: String, more: &[&str]| {
        let mut function = Function { name: prefixed(&name), form, ..plain.clone() };
        function.parameters.extend(more.iter().map(|word| parameter(word)));
        function
    };
    let three = |last: &[&str]| {
        vec![
            with(Form::Blocking, name.into(), &[]),
            with(Form::Nonblocking, format!("I{}", name.to_lowercase()), &["request"]),
            with(Form::Persistent, format!("{name}_init"), last),
        ]
    };
    let functions = match option("+").as_deref() {
        Some("send") => three(&["request"]),
        Some("collective") => three(&["info", "request"]),
        _ => vec![plain.clone()],
    };
    functions.into_iter().flat_map(widths).collect()
}

/// The function, and its large-count form if it has one.
fn widths(function: Function) -> Vec<Function> {
    let mut forms = [("", ["int", "int", "Aint"]), ("_c", ["Count", "Aint", "Count"])]
        .map(|(suffix, [count, displ, span])| {
            let mut form = function.clone();
            form.name += suffix;
            for (_, kind) in &mut form.parameters {
                *kind = kind.replace("count", count).replace("displ", displ).replace("span", span);
                *kind = kind.replace('?', suffix);
            }
            form
        })
        .to_vec();
    forms.dedup_by(|large, small| large.parameters == small.parameters);
    forms
}
