//! One line of a hosts file, as MPICH, Open MPI, GNU parallel or ssh would have it.

use std::net::Ipv6Addr;

use super::Host;

/// Open MPI's other keys, in which `-` and `_` are alike.
const IGNORED: &str = "boards cores cores_per_socket count count_max cpu cpu_max max_count max_cpu \
    max_slots slots_max sockets sockets_per_board user_name username";

/// Enough of it to be recognised, with nothing that a terminal would act on.
fn shown(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_ipv6(text: &str) -> bool {
    let (address, zone) = text.split_once('%').unwrap_or((text, "none"));
    address.parse::<Ipv6Addr>().is_ok() && check_word(zone, "").is_ok()
}

fn check_word(word: &str, what: &str) -> Result<(), String> {
    if word.starts_with('-') {
        return Err(format!("ssh would take the {what} {} for an option", shown(word)));
    }
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
    match (1..256).contains(&word.len()) && word.chars().all(is_allowed) {
        true => Ok(()),
        false => Err(format!("{} is not a {what}", shown(word))),
    }
}

/// `name`, `name:slots`, `[address]`, `[address]:slots`, or an IPv6 address.
fn split_slots(text: &str) -> Result<(&str, Option<&str>), String> {
    if text == ":" || is_ipv6(text) {
        return Ok((text, None));
    }
    let split = text.rsplit_once(':').filter(|_| !text.ends_with(']'));
    let (name, slots) = split.map_or((text, None), |(name, slots)| (name, Some(slots)));
    match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(address) if is_ipv6(address) => Ok((address, slots)),
        _ if is_ipv6(name) => Err(format!("put the IPv6 address in {} in brackets", shown(text))),
        _ if is_number(name) => Err(format!("{} is a number, and not a host", shown(name))),
        _ => check_word(name, "host name").map(|()| (name, slots)),
    }
}

/// `None` if the line has only blanks or a comment.
pub(super) fn parse(line: &str) -> Result<Option<Host>, String> {
    let line = line.split('#').next().unwrap_or_default().replace('=', " = ");
    let words: Vec<_> = line.split_whitespace().collect();
    let Some((&first, options)) = words.split_first() else { return Ok(None) };
    let (before, login) = first.split_once('/').map_or((None, first), |(n, rest)| (Some(n), rest));
    let (user, place) = login.rsplit_once('@').map_or((None, login), |(u, rest)| (Some(u), rest));
    user.map(|user| check_word(user, "user name")).transpose()?;
    let (name, after) = split_slots(place)?;

    let (mut slots, mut port) = (Vec::from_iter(before.into_iter().chain(after)), None);
    for option in options.chunks(3) {
        let &[key, "=", value] = option else {
            return Err(format!(
                "a line has one host and then only slots=N or port=N, but this has {}",
                shown(&option.concat())
            ));
        };
        match &*key.to_lowercase().replace('-', "_") {
            "slots" => slots.push(value),
            "port" if port.is_some() => return Err("the port is given twice".into()),
            "port" => {
                let number = value.parse().ok().filter(|&port| port > 0);
                port = Some(number.ok_or_else(|| format!("{} is not a port", shown(value)))?);
            }
            key if IGNORED.split(' ').any(|known| known == key) => {}
            _ => return Err(format!("the key {} is not slots, port or Open MPI's", shown(key))),
        }
    }
    let counted = match slots[..] {
        [] => 0,
        [text] => {
            (text.parse().ok().filter(|n| (1..=Host::MAX_SLOTS).contains(n))).ok_or_else(|| {
                let (text, most) = (shown(text), Host::MAX_SLOTS);
                format!(
                    "{text} is not a number of slots from 1 to {most}; an agent's port is port=N"
                )
            })?
        }
        _ => return Err("the slots are given twice".into()),
    };
    match (name, user, port) {
        (":", Some(_), _) | (":", _, Some(_)) => Err("this machine takes no user or port".into()),
        (_, Some(_), Some(_)) => Err("port= is for an agent, and a user for ssh: give one".into()),
        _ => Ok(Some(Host {
            name: (name != ":").then(|| name.into()),
            user: user.map(String::from),
            port,
            counted,
            bare: u32::from(counted == 0),
        })),
    }
}
