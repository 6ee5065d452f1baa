//! One line of a hosts file, as MPICH, Open MPI, Grid Engine, GNU parallel or ssh would have it.

use super::Host;
use super::names::{check_word, is_number, shown, split_slots};

/// A larger number after a colon is more likely a port.
const MOST_AFTER_COLON: u32 = 1024;
/// ssh's options that take a value.
const WITH_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";
const LONGEST_SSH: usize = 1024;

/// What a line says of its host, in whichever way. Each may be said once.
#[derive(Default)]
struct Keys<'a> {
    slots: Option<&'a str>,
    max_slots: Option<&'a str>,
    user: Option<&'a str>,
    port: Option<&'a str>,
}

impl<'a> Keys<'a> {
    fn set(&mut self, key: &str, value: &'a str) -> Result<(), String> {
        let (place, what) = match &*key.to_lowercase().replace('-', "_") {
            "slots" | "cpu" | "count" => (&mut self.slots, "the slots are"),
            "max_slots" | "slots_max" | "max_cpu" | "cpu_max" | "max_count" | "count_max" => {
                (&mut self.max_slots, "the most slots are")
            }
            "user" | "username" | "user_name" => (&mut self.user, "the user is"),
            "port" => (&mut self.port, "the port is"),
            // These describe the host's cores, which its agent and its ranks find out for themselves.
            "binding" | "boards" | "cores" | "cores_per_socket" | "sockets"
            | "sockets_per_board" => return Ok(()),
            "ifhn" => return Err("ifhn= is not read: name the network with --interface".into()),
            _ => {
                return Err(format!(
                    "the key {} is not slots, max_slots, user or port",
                    shown(key)
                ));
            }
        };
        match place.replace(value) {
            Some(_) => Err(format!("{what} given twice")),
            None => Ok(()),
        }
    }

    /// The words after the host.
    fn read(&mut self, words: &[&'a str], login: &str) -> Result<(), String> {
        // Grid Engine's PE_HOSTFILE has the slots, the queue and the processors.
        if let [slots, queue] | [slots, queue, _] = words
            && is_number(slots)
            && !is_number(queue)
            && (queue.contains('@') || words.len() == 3)
            && !words.contains(&"=")
        {
            return self.set("slots", slots);
        }
        for option in words.chunks(3) {
            match *option {
                [key, "=", value] => self.set(key, value)?,
                [key, "="] => return Err(format!("the key {} has no value", shown(key))),
                [word, ..] if is_number(word) => {
                    return Err(format!(
                        "{} alone may be slots or a port: write slots=N, or `ssh -p N {login}`",
                        shown(word)
                    ));
                }
                _ => {
                    return Err(format!(
                        "a line has one host and then keys like slots=N, but this has {}",
                        shown(option[0])
                    ));
                }
            }
        }
        Ok(())
    }
}

fn count(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| (1..=Host::MAX_SLOTS).contains(count));
    count.ok_or_else(|| {
        format!("{} is not a number of slots from 1 to {}", shown(text), Host::MAX_SLOTS)
    })
}

/// Takes GNU parallel's `ssh OPTION... HOST` apart, into the command with its options, and the other words.
fn split_ssh(line: &str) -> Result<(Vec<String>, String), String> {
    let is_ssh = |word: &str| word.rsplit('/').next() == Some("ssh");
    let mut words = line.split_whitespace();
    if !words.next().is_some_and(is_ssh)
        || words.next().is_none_or(|word| word.contains('=') && !word.starts_with('-'))
    {
        return Ok((Vec::new(), line.into()));
    } else if line.len() > LONGEST_SSH
        || line.contains(|letter: char| letter.is_control() && letter != '\t')
    {
        return Err(format!("an ssh command is text of at most {LONGEST_SSH} bytes"));
    }
    let mut words = shlex::split(line).ok_or("a quote is not closed")?.into_iter();
    let (mut ssh, mut rest) = (Vec::from_iter(words.next()), String::new());
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            rest += &(word + " ");
            continue;
        }
        let value = match word.find(|letter| WITH_VALUE.contains(letter)) == Some(word.len() - 1) {
            true => {
                Some(words.next().ok_or_else(|| format!("ssh's {} has no value", shown(&word)))?)
            }
            false => None,
        };
        ssh.extend([word].into_iter().chain(value));
    }
    match rest.trim() {
        "" => Err("the ssh command names no host".into()),
        _ if ssh == ["ssh"] => Ok((Vec::new(), rest)),
        _ => Ok((ssh, rest)),
    }
}

/// None if the line has only blanks or a comment, and several if it has a range.
pub(super) fn parse(line: &str) -> Result<Vec<Host>, String> {
    let line = line.split('#').next().unwrap_or_default().trim();
    let counted = line.split_once('/').filter(|(before, _)| is_number(before));
    let (before, line) = counted.map_or((None, line), |(slots, rest)| (Some(slots), rest));
    let (ssh, line) = split_ssh(line)?;
    let line = line.replace('=', " = ");
    let words: Vec<_> = line.split_whitespace().collect();
    let (login, options) = match words.split_first() {
        Some((&login, options)) => (login, options),
        None if before.is_some() => return Err("a host must follow the slots".into()),
        None => return Ok(Vec::new()),
    };
    if options.first() == Some(&"=") && !login.starts_with('-') {
        return Err("a line starts with a host, and blanks come between that and each key".into());
    } else if login.contains('/') {
        return Err(format!(
            "{} is not a host, N/host or `N/ssh OPTIONS host`; another command than ssh is given by --ssh",
            shown(login)
        ));
    }
    let (user, place) = login.rsplit_once('@').map_or((None, login), |(u, rest)| (Some(u), rest));
    let (names, after) = split_slots(place)?;
    let bare_login = after.map_or(login, |after| &login[..login.len() - after.len() - 1]);
    let mut keys = Keys { slots: before, user, ..Keys::default() };
    user.map(|user| check_word(user, "user name")).transpose()?;
    if let Some(after) = after {
        if let Some(number) =
            after.parse::<u32>().ok().filter(|&it| it == 22 || it > MOST_AFTER_COLON)
        {
            return Err(format!(
                "a number after a colon counts slots, and {number} looks like a port: write `ssh -p {number} {bare_login}` \
                 for ssh's, port={number} for an agent's, or slots={number}"
            ));
        }
        keys.set("slots", after)?;
    }
    keys.read(options, bare_login)?;
    keys.user.map(|user| check_word(user, "user name")).transpose()?;

    let (slots, most) =
        (keys.slots.map(count).transpose()?, keys.max_slots.map(count).transpose()?);
    if slots.zip(most).is_some_and(|(slots, most)| slots > most) {
        return Err("it has more slots than its max_slots".into());
    }
    let port = |text: &str| {
        text.parse()
            .ok()
            .filter(|&port| port > 0)
            .ok_or_else(|| format!("{} is not a port", shown(text)))
    };
    let (port, counted) = (keys.port.map(port).transpose()?, slots.or(most).unwrap_or(0));
    let host = |name: String| {
        let (name, user) = ((name != ":").then_some(name), keys.user.map(String::from));
        let host = Host {
            name,
            user,
            port,
            ssh: ssh.clone(),
            counted,
            bare: u32::from(counted == 0),
            most,
        };
        let is_by_ssh = host.user.is_some() || !host.ssh.is_empty();
        match host.name {
            None if is_by_ssh || port.is_some() => Err("this machine takes no user or port".into()),
            _ if is_by_ssh && port.is_some() => {
                Err(format!("a user and options are for ssh, but {}", host.port_advice()))
            }
            _ => Ok(host),
        }
    };
    names.into_iter().map(host).collect()
}
