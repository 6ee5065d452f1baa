//! The names of hosts and users, and ranges of them.

use std::net::Ipv6Addr;

use super::MOST_HOSTS;

/// Enough of it to be recognised, with nothing that a terminal would act on.
pub(super) fn shown(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_ipv6(text: &str) -> bool {
    let (address, zone) = text.split_once('%').unwrap_or((text, "none"));
    address.parse::<Ipv6Addr>().is_ok() && check_word(zone, "").is_ok()
}

pub(super) fn check_word(word: &str, what: &str) -> Result<(), String> {
    if word.starts_with('-') {
        return Err(format!("ssh would take the {what} {} for an option", shown(word)));
    }
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
    match (1..256).contains(&word.len()) && word.chars().all(is_allowed) {
        true => Ok(()),
        false => Err(format!("{} is not a {what}", shown(word))),
    }
}

/// `name`, `name:slots`, `[address]`, `[address]:slots`, or an IPv6 address. A name may have ranges in it.
pub(super) fn split_slots(text: &str) -> Result<(Vec<String>, Option<&str>), String> {
    if text == ":" || is_ipv6(text) {
        return Ok((vec![text.into()], None));
    }
    let split = text.rsplit_once(':').filter(|_| !text.ends_with(']'));
    let (name, slots) = split.map_or((text, None), |(name, slots)| (name, Some(slots)));
    match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(address) if is_ipv6(address) => return Ok((vec![address.into()], slots)),
        _ if is_ipv6(name) => {
            return Err(format!("put the IPv6 address in {} in brackets", shown(text)));
        }
        _ => {}
    }
    let names = expand(name)?;
    match names.iter().find(|name| is_number(name)) {
        Some(name) => Err(format!("{} is a number, and not a host", shown(name))),
        None => Ok((names, slots)),
    }
}

/// Slurm's and pdsh's `n[01-04,7]`. A number has as many digits as the first of its range.
fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let malformed = || format!("{} is not a range of hosts, like n[01-04,7]", shown(pattern));
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((before, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').ok_or_else(malformed)?;
        let mut longer = Vec::new();
        for (name, range) in
            names.iter().flat_map(|name| ranges.split(',').map(move |it| (name, it)))
        {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let number = |text: &str| text.parse::<u32>().ok().filter(|_| is_number(text));
            let bounds = number(first).zip(number(last)).filter(|(first, last)| first <= last);
            let ((least, most), digits) = (bounds.ok_or_else(malformed)?, first.len());
            if longer.len() + (most - least) as usize >= MOST_HOSTS {
                return Err(format!("{} stands for more than {MOST_HOSTS} hosts", shown(pattern)));
            }
            // It bounds their length too.
            check_word(&format!("{name}{before}{first}"), "host name")?;
            longer.extend((least..=most).map(|number| format!("{name}{before}{number:0digits$}")));
        }
        (names, rest) = (longer, after);
    }
    names
        .into_iter()
        .map(|name| name + rest)
        .map(|name| check_word(&name, "host name").map(|()| name))
        .collect()
}
