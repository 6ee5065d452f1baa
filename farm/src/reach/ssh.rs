//! An agent on a host where nothing is installed, through one ssh connection.
//!
//! The login shell, which may be of any kind, only starts `sh`. That reads a script from the connection,
//! takes a copy of the `convoke` command unless it has this very one, and runs the agent. Each side
//! waits for the other's word, so nobody reads ahead into what is meant for the next program.

use std::io;

use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::{Connection, with_timeout};
use crate::files::CHUNK;
use crate::protocol::GREETING;
use crate::{Host, Settings};

const LACKING: &str = "convoke-lacking ";

/// `$copy` and `$length` are set first. The answer is `send`, or why there is nothing to send. A copy is
/// tried before it is trusted, since the host's C library may be older than ours. It never replaces another, which
/// a host with the same home may be running. The shell stays, so that the agent's death reaches us as a status.
const SCRIPT: &str = r#"
folder=${XDG_CACHE_HOME:-$HOME/.cache}/convoke
use_installed() {
  command -v convoke >/dev/null && { convoke agent --stdio; exit; }
  echo "$1: install convoke there" >&2
  exit 1
}
use_copy() {
  "$folder/$copy" --version </dev/null >/dev/null && { "$folder/$copy" agent --stdio; exit; }
  use_installed "a copy does not run"
}
[ -f "$folder/$copy" ] && use_copy
printf '\nconvoke-lacking %s\n' "$(uname -sm)"
read -r answer || exit
[ "$answer" = send ] || use_installed "$answer"
mkdir -p "$folder" && part=$(mktemp "$folder/part.XXXXXX") || use_installed "it cannot keep a copy"
printf '\nconvoke-lacking\n'
head -c "$length" >"$part" && [ "$(($(wc -c <"$part")))" = "$length" ] && chmod 700 "$part" &&
  { ln "$part" "$folder/$copy" 2>/dev/null || [ -f "$folder/$copy" ] || mv -n "$part" "$folder/$copy"; }
rm -f "$part"
[ -f "$folder/$copy" ] && use_copy
use_installed "it cannot keep a copy"
"#;

/// The `convoke` command and the name of its copies, read once for all hosts.
#[derive(Default)]
pub(crate) struct Payload(OnceCell<Option<(Vec<u8>, String)>>);

impl Payload {
    async fn get(&self, settings: &Settings) -> io::Result<Option<&(Vec<u8>, String)>> {
        let read = || async {
            let Some(path) = settings.command.clone().or_else(|| which::which("convoke").ok())
            else {
                return Ok(None);
            };
            let bytes = tokio::fs::read(&path).await;
            let bytes =
                bytes.map_err(|e| io::Error::other(format!("cannot read {path:?}: {e}")))?;
            let name = format!("convoke-{}", const_hex::encode(&Sha256::digest(&bytes)[..12]));
            io::Result::Ok(Some((bytes, name)))
        };
        Ok(self.0.get_or_try_init(read).await?.as_ref())
    }
}

pub(super) fn command(host: &Host, settings: &Settings) -> io::Result<Command> {
    let words = settings.ssh.split_first();
    let (own, own_options) = host.ssh.split_first().unzip();
    let (program, options) = words.ok_or(io::Error::other("the ssh command is empty"))?;
    let mut command =
        Command::new(own.filter(|own| *own != "ssh").map_or(&**program, AsRef::as_ref));
    command.args(options).args(own_options.unwrap_or_default()).args([&host.login(), "sh"]);
    Ok(command)
}

/// Gives the agent's greeting.
pub(super) async fn install(
    connection: &mut Connection,
    payload: &Payload,
    settings: &Settings,
) -> io::Result<String> {
    let uname = rustix::system::uname();
    let ours =
        format!("{} {}", uname.sysname().to_string_lossy(), uname.machine().to_string_lossy());
    let payload = payload.get(settings).await?;
    let (bytes, name) = payload.map_or((&[][..], "none"), |(bytes, name)| (bytes, name));
    // Hosts of different kinds may share a home directory.
    let copy = format!("{name}-$(uname -s)-$(uname -m)");
    let script = format!("{{ copy={copy} length={}{SCRIPT}}}\n", bytes.len());
    connection.writer.write_all(script.as_bytes()).await?;

    let line = connection.line(&[GREETING, LACKING]).await?;
    let Some(theirs) = line.strip_prefix(LACKING) else { return Ok(line) };
    let answer = match payload {
        None => "no convoke command is on the PATH here, to be copied".into(),
        Some(_) if theirs != ours => format!("it is {theirs}, so a copy from {ours} would not run"),
        Some(_) => "send".to_owned(),
    };
    connection.writer.write_all(format!("{answer}\n").as_bytes()).await?;
    let line = connection.line(&[GREETING, LACKING.trim_end()]).await?;
    if line.starts_with(GREETING) {
        return Ok(line);
    }
    for chunk in bytes.chunks(CHUNK) {
        with_timeout(connection.writer.write_all(chunk)).await?;
    }
    connection.line(&[GREETING]).await
}

/// Whether a `reason` is what ssh says when an sshd, or a jump host's, has too many logins in progress.
pub(crate) fn is_turned_away(reason: &str) -> bool {
    let says = |signs: &[&str]| signs.iter().any(|sign| reason.contains(sign));
    // The second are a jump host's own failures, which also end in a closed connection.
    says(&["exchange_identification", "Connection reset", "Connection closed by", "MaxStartups"])
        && !says(&[
            "open failed",
            "connect to host",
            "denied",
            "not resolve",
            "verification failed",
        ])
}
