//! The channel to a resident agent: Noise's NNpsk0, so only holders of the key get in, and what was
//! recorded stays secret even if the key leaks later. Each Noise message follows its length, as 2 bytes.

use std::io;
use std::sync::Arc;

use convoke_core::Key;
use sha2::{Digest, Sha256};
use snow::StatelessTransportState;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, duplex};
use tokio::net::TcpStream;

use crate::protocol::{Reader, Writer};

const PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";
const LONGEST: usize = u16::MAX as usize;
const TAG: usize = 16;
/// Either message of the handshake: a public key and a tag.
const HANDSHAKE: usize = 32 + TAG;

async fn read<'b>(from: &mut (impl AsyncRead + Unpin), room: &'b mut [u8]) -> io::Result<&'b [u8]> {
    let message = room.get_mut(..from.read_u16().await?.into());
    let foreign = || io::Error::new(io::ErrorKind::InvalidData, "it is not a Convoke agent");
    let message = message.ok_or_else(foreign)?;
    from.read_exact(message).await?;
    Ok(message)
}

/// `seal` fills in the message, and gives its length.
async fn write(
    to: &mut (impl AsyncWrite + Unpin),
    room: &mut [u8],
    seal: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>,
) -> io::Result<()> {
    let len = seal(&mut room[2..]).map_err(noise)?;
    room[..2].copy_from_slice(&(len as u16).to_be_bytes());
    to.write_all(&room[..2 + len]).await
}

fn noise(error: snow::Error) -> io::Error {
    io::Error::other(error.to_string())
}

/// Holds the handshake. An agent answers another key with an empty message.
pub(crate) async fn advance_handshake(
    stream: &mut TcpStream,
    key: &Key,
    is_client: bool,
) -> io::Result<StatelessTransportState> {
    stream.set_nodelay(true)?;
    // Jobs use the key itself.
    let psk =
        Sha256::new().chain_update("convoke agent").chain_update(key.reveal()).finalize().into();
    let builder =
        snow::Builder::new(PATTERN.parse().map_err(noise)?).psk(0, &psk).map_err(noise)?;
    let state = if is_client { builder.build_initiator() } else { builder.build_responder() };
    let (mut state, mut room) = (state.map_err(noise)?, [0; 2 + HANDSHAKE + TAG]);
    while !state.is_handshake_finished() {
        if state.is_my_turn() {
            write(stream, &mut room, |room| state.write_message(&[], room)).await?;
        } else if state.read_message(read(stream, &mut room).await?, &mut []).is_err() {
            write(stream, &mut room, |_| Ok(0)).await?;
            return Err(io::Error::other("its agent holds another key"));
        }
    }
    state.into_stateless_transport_mode().map_err(noise)
}

/// The two ends for plain bytes. A message that fails its check ends the reading, as a closed stream does.
pub(crate) fn open(stream: TcpStream, state: StatelessTransportState) -> (Reader, Writer) {
    let ((from, mut to), state) = (stream.into_split(), Arc::new(state));
    let ((reader, mut opened), (writer, mut unsealed)) = (duplex(LONGEST), duplex(LONGEST));
    let (mut from, same_state) = (BufReader::new(from), state.clone());
    tokio::spawn(async move {
        let (mut room, mut plain) = (vec![0; LONGEST], vec![0; LONGEST]);
        for nonce in 0.. {
            let message = tokio::select! {
                message = read(&mut from, &mut room) => message?,
                // Nothing comes from there, but the reader's end. A peer that is cut off never closes.
                _ = opened.read_u8() => break,
            };
            let len = same_state.read_message(nonce, message, &mut plain).map_err(noise)?;
            opened.write_all(&plain[..len]).await?;
        }
        io::Result::Ok(())
    });
    tokio::spawn(async move {
        let (mut room, mut plain) = (vec![0; 2 + LONGEST], vec![0; LONGEST - TAG]);
        for nonce in 0.. {
            let len @ 1.. = unsealed.read(&mut plain).await? else { break };
            write(&mut to, &mut room, |room| state.write_message(nonce, &plain[..len], room))
                .await?;
        }
        io::Result::Ok(())
    });
    (Box::pin(BufReader::new(reader)), Box::pin(writer))
}
