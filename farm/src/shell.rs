//! What a shell makes of words.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

/// The variable in which a task finds the number of its slot. The name is GNU parallel's.
pub const SLOT: &str = "PARALLEL_JOBSLOT";

/// The variable in which a script finds its value with this `number`, from 1.
pub fn variable(number: usize) -> String {
    format!("CONVOKE_{number}")
}

fn is_ordinary(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-./,:+=@%".contains(byte)
}

/// Whether all that a shell would do with `line` is to split it at blanks.
pub fn is_plain(line: &[u8]) -> bool {
    let first = line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty());
    line.iter().all(|byte| is_ordinary(byte) || b" \t".contains(byte))
        && first.is_some_and(|program| !program.contains(&b'='))
}

/// `word` as a shell must be given it.
pub fn quote(word: &[u8]) -> Vec<u8> {
    if !word.is_empty() && word.iter().all(is_ordinary) {
        return word.into();
    }
    let inside = word.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&b"'\\''"[..]);
    [b"'", &inside[..], b"'"].concat()
}

/// Whether a shell's own command may do something else than the program of the same name.
pub(crate) fn is_builtin(words: &[OsString]) -> bool {
    let is_special = |word: &OsString| word.as_bytes().iter().any(|byte| b"-\\".contains(byte));
    match words.first().and_then(|name| name.to_str()) {
        Some("kill" | "printf" | "pwd" | "test" | "time") => true,
        Some("echo" | "false" | "true") => words.iter().any(is_special),
        _ => false,
    }
}

/// A script that runs the `words` in a shell of any family, and the variables that it needs.
pub(crate) fn script(words: &[OsString]) -> (String, Vec<(OsString, OsString)>) {
    let (mut script, mut env) = (String::new(), Vec::new());
    for word in words {
        match word.to_str().filter(|word| is_plain(word.as_bytes()) && !word.contains([' ', '\t']))
        {
            Some(word) => script += &format!(" {word}"),
            None => {
                let name = variable(env.len() + 1);
                script += &format!(" \"${name}\"");
                env.push((name.into(), word.clone()));
            }
        }
    }
    (script, env)
}
