//! Holds the order of the layers of the core and of the C library, which is the table in each `src/lib.rs`, and that of
//! the crates.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Modules that only re-export, and so lie on top of all layers.
const FACADES: [&str; 3] = ["transport", "operation", "internals"];
/// What the endpoint hides from the layers above it.
const HIDDEN: [&str; 5] = ["connection", "peers", "matching", "service", "engine"];

/// The words and signs of a source, without its line comments.
fn tokens(source: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    for line in source.lines() {
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with("//")) {
            let len = match rest.find(|c| !is_word(c)) {
                _ if rest.starts_with("::") => 2,
                Some(0) => first.len_utf8(),
                end => end.unwrap_or(rest.len()),
            };
            tokens.push(&rest[..len]);
            rest = rest[len..].trim_start();
        }
    }
    tokens
}

/// The first name of the path that `tokens` begin with, or of each path in their braces.
fn heads<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
    let (mut heads, mut depth) = (Vec::new(), 0);
    for pair in tokens.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match (depth, pair[0]) {
            (0, "}") => break,
            (0, name) => return vec![name],
            (1, "{" | ",") if pair[1] != "}" => heads.push(pair[1]),
            _ => {}
        }
    }
    heads
}

/// What a source names at the crate's root, from a module that lies `depth` below that.
fn names_at_root(source: &str, depth: usize) -> Vec<&str> {
    let (tokens, up) = (tokens(source), ["super", "::"].repeat(depth));
    let after_root = |at| tokens[at..].strip_prefix(&["crate", "::"]);
    let paths =
        (0..tokens.len()).filter_map(|at| after_root(at).or(tokens[at..].strip_prefix(&*up)));
    paths.flat_map(heads).collect()
}

struct Layers<'a> {
    /// Each module's row in the table.
    levels: BTreeMap<&'a str, usize>,
    /// The module that defines each name which the root re-exports.
    homes: BTreeMap<&'a str, &'a str>,
}

impl<'a> Layers<'a> {
    fn of(lib: &'a str) -> Self {
        let rows = lib.lines().filter_map(|line| line.strip_prefix("//! |")?.split('|').next());
        let mut levels = BTreeMap::new();
        for (level, row) in rows.enumerate() {
            levels.extend(row.split('`').skip(1).step_by(2).map(|module| (module, level)));
        }
        let mut homes = BTreeMap::new();
        for statement in tokens(lib).split(|&token| token == ";") {
            if let Some(at) = statement.iter().position(|&token| token == "use") {
                homes.extend(statement[at + 2..].iter().map(|&name| (name, statement[at + 1])));
            }
        }
        Self { levels, homes }
    }

    fn of_core() -> Self {
        let mut own = Self::of(include_str!("../src/lib.rs"));
        own.levels.insert("view", own.levels["vocabulary"]);
        own.levels.extend(FACADES.map(|facade| (facade, usize::MAX)));
        own
    }

    /// What a source of `module` names, and must not.
    fn trespasses<'s>(&self, module: &str, depth: usize, source: &'s str) -> Vec<&'s str> {
        let own = *self.levels.get(module).unwrap_or_else(|| panic!("`{module}` is in no layer"));
        let sees_engine = self.levels.get("endpoint").is_none_or(|&endpoint| own <= endpoint)
            || module == "job"
            || FACADES.contains(&module);
        let is_barred = |&name: &&str| {
            let home =
                if self.levels.contains_key(name) { Some(&name) } else { self.homes.get(name) };
            home.is_some_and(|it| self.levels[it] > own || !sees_engine && HIDDEN.contains(it))
        };
        let names = names_at_root(source, depth).into_iter();
        // A glob of the root would hide any of them.
        names
            .filter(|name| is_barred(name) || *name == "*" && source.contains("crate::*"))
            .collect()
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match path.is_dir() {
        true => children(&path).flat_map(sources).collect(),
        false => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    }
}

#[test]
fn no_layer_of_the_core_names_a_later_one() {
    assert_layered(&Layers::of_core(), &root().join("src"));
}

#[test]
fn no_layer_of_the_c_library_names_a_later_one() {
    let folder = root().join("../mpi/src");
    assert_layered(&Layers::of(&fs::read_to_string(folder.join("lib.rs")).unwrap()), &folder);
}

fn assert_layered(layers: &Layers<'_>, folder: &Path) {
    let (mut files, mut faults) = (sources(folder.into()), Vec::new());
    files.retain(|file| *file != folder.join("lib.rs") && !file.starts_with(folder.join("bin")));
    assert!(files.len() > layers.levels.len());
    for file in &files {
        let path = file.strip_prefix(folder).unwrap().with_extension("");
        let modules: Vec<_> = path.iter().filter(|&part| part != "mod").collect();
        let source = fs::read_to_string(file).unwrap();
        for name in layers.trespasses(modules[0].to_str().unwrap(), modules.len(), &source) {
            faults.push(format!("{} names `crate::{name}`", file.display()));
        }
    }
    assert!(faults.is_empty(), "see the table in src/lib.rs:\n{}", faults.join("\n"));
}

#[test]
fn every_way_to_name_a_layer_is_seen() {
    let layers = Layers::of_core();
    for (module, source, expected) in [
        ("wire", "use crate::{Rank, View, vocabulary::{Key, link}};", &[][..]),
        ("wire", "use crate::{\n wire::{a, b},\n link::Link,\n Comm,\n};", &["link", "Comm"]),
        ("wire", "/// [`Link`](crate::link::Link)\nf(); // crate::link", &[]),
        ("link", "fn f() { $crate::transport::Config::new() }", &["transport"]),
        ("peers", "use super::super::matching::Phase; use super::engine;", &["matching"]),
        ("peers", "use crate::*;", &["*"]),
        ("comm", "use crate::{endpoint::Endpoint, engine::Machine, link::Link};", &["engine"]),
        ("job", "use crate::engine::Machine;", &[]),
    ] {
        assert_eq!(layers.trespasses(module, 2, source), expected, "{source}");
    }
}

/// A crate depends only on those of lower levels. Those that are here for tests and examples have none.
fn level(folder: &str) -> Option<u8> {
    Some(match folder {
        "core" | "fiber" | "matrix-market" => 0,
        "heap" | "farm" => 1,
        _ if folder.starts_with("transport-") => 2,
        "runtime" => 3,
        "host" => 4,
        "cli" | "mpi" => 5,
        "conformance" | "examples" | "fuzz" | "tests" => return None,
        _ => panic!("give the crate in `{folder}` a level"),
    })
}

/// Those of a manifest's dependencies that are Convoke's own, and not only for its tests.
fn dependencies(manifest: &str) -> Vec<&str> {
    let (mut section, mut names) = ("", Vec::new());
    for line in manifest.lines() {
        if line.starts_with('[') {
            section = line;
        }
        if section.contains("dependencies") && !section.contains("dev-dependencies") {
            let key = line.split('=').next().unwrap_or_default();
            names.extend(key.split(['.', ']', ' ']).find(|word| word.starts_with("convoke")));
        }
    }
    names
}

#[test]
fn no_crate_depends_on_one_beside_or_above_it() {
    let mut crates = BTreeMap::new();
    for folder in children(root().parent().unwrap()) {
        let Ok(manifest) = fs::read_to_string(folder.join("Cargo.toml")) else { continue };
        let name = manifest.lines().find_map(|line| line.strip_prefix("name = ")).unwrap();
        let level = level(folder.file_name().unwrap().to_str().unwrap());
        crates.insert(name.trim_matches('"').to_owned(), (level, manifest));
    }
    assert!(dependencies(&crates["convoke"].1).contains(&"convoke-runtime"));
    for (name, (level, manifest)) in crates.iter().filter(|(_, (level, _))| level.is_some()) {
        for other in dependencies(manifest) {
            let below = crates[other].0;
            assert!(below.is_some() && below < *level, "{name} must not depend on {other}");
        }
    }
}
