//! What a shell makes of words.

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
