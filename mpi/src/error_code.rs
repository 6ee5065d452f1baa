//! Error codes and their words. The library's own codes are their classes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::{ERR_ARG, ERR_LASTCODE, ERR_UNKNOWN, ERROR_NAMES, MAX_ERROR_STRING};
use crate::argument::{Out, Text};
use crate::error::{Error, Result, ensure};
use crate::sync::lock;

struct Added {
    class: i32,
    words: Option<Vec<u8>>,
}

static ADDED: Mutex<BTreeMap<i32, Added>> = Mutex::new(BTreeMap::new());
/// The attribute `MPI_LASTUSEDCODE`.
pub(crate) static LAST_CLASS: AtomicI32 = AtomicI32::new(ERR_LASTCODE);

thread_local! {
    static LATEST: RefCell<Option<(i32, String)>> = const { RefCell::new(None) };
}

/// The thread's latest error, whose words `MPI_Error_string` adds to those of its class.
pub(crate) fn remember(code: i32, words: String) {
    let _ = LATEST.try_with(|latest| latest.replace(Some((code, words))));
}

fn predefined(code: i32) -> Option<&'static str> {
    ERROR_NAMES.iter().find(|(own, _)| *own == code).map(|(_, name)| *name)
}

pub(crate) fn name(code: i32) -> String {
    match (predefined(code), lock(&ADDED).get(&code).and_then(|it| it.words.as_ref())) {
        (Some(name), _) => name.into(),
        (_, Some(words)) => String::from_utf8_lossy(words).into(),
        _ => format!("error code {code}"),
    }
}

pub(crate) fn error_class(code: i32, class: Out<i32>) -> Result<()> {
    let added = || lock(&ADDED).get(&code).map(|it| it.class);
    class.set(predefined(code).map(|_| code).or_else(added).unwrap_or(ERR_UNKNOWN))
}

pub(crate) fn error_string(code: i32, string: Text, len: Out<i32>) -> Result<()> {
    let added = lock(&ADDED).get(&code).map(|it| it.words.clone().unwrap_or_default());
    let words = added.unwrap_or_else(|| {
        let latest = LATEST.try_with(|it| it.borrow().clone()).ok().flatten();
        let details = latest.filter(|it| it.0 == code).map(|it| format!(", last in {}", it.1));
        (name(code) + &details.unwrap_or_default()).into()
    });
    len.set(string.write(&words, MAX_ERROR_STRING as usize)?)
}

/// With no `class`, it is one.
fn add(class: Option<i32>, code: Out<i32>) -> Result<()> {
    let added = &mut *lock(&ADDED);
    let is_class = |class| {
        predefined(class).is_some() || added.get(&class).is_some_and(|it| it.class == class)
    };
    ensure!(class.is_none_or(is_class), ERR_ARG, "there is no such error class");
    let new = added.last_key_value().map_or(ERR_LASTCODE, |(code, _)| *code) + 1;
    added.insert(new, Added { class: class.unwrap_or(new), words: None });
    LAST_CLASS.fetch_max(if class.is_none() { new } else { 0 }, Relaxed);
    code.set(new)
}

pub(crate) fn add_error_class(class: Out<i32>) -> Result<()> {
    add(None, class)
}

pub(crate) fn add_error_code(class: i32, code: Out<i32>) -> Result<()> {
    add(Some(class), code)
}

fn not_added(code: i32) -> Error {
    Error::new(ERR_ARG, format!("the program has not added {code} as such"))
}

pub(crate) fn add_error_string(code: i32, string: Text) -> Result<()> {
    lock(&ADDED).get_mut(&code).ok_or_else(|| not_added(code))?.words = Some(string.read()?.into());
    Ok(())
}

pub(crate) fn remove_error_string(code: i32) -> Result<()> {
    lock(&ADDED)
        .get_mut(&code)
        .and_then(|it| it.words.take())
        .map(drop)
        .ok_or_else(|| not_added(code))
}

fn remove(code: i32, is_class: bool) -> Result<()> {
    let added = &mut *lock(&ADDED);
    let own = added
        .get(&code)
        .filter(|it| (it.class == code) == is_class)
        .ok_or_else(|| not_added(code))?;
    let has_codes = added.iter().any(|(other, it)| it.class == code && *other != code);
    ensure!(
        own.words.is_none() && !has_codes,
        ERR_ARG,
        "its string and its codes must be removed first"
    );
    added.remove(&code);
    let last = added.iter().rfind(|(code, it)| it.class == **code);
    LAST_CLASS.store(last.map_or(ERR_LASTCODE, |(code, _)| *code), Relaxed);
    Ok(())
}

pub(crate) fn remove_error_class(class: i32) -> Result<()> {
    remove(class, true)
}

pub(crate) fn remove_error_code(code: i32) -> Result<()> {
    remove(code, false)
}
