//! The Stellaris Ethernet controller, as a smoltcp device.

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use cortex_m_rt::exception;
use smoltcp::phy::{self, DeviceCapabilities};
use smoltcp::time::Instant;

const BASE: usize = 0x4004_8000;
const HEADER: usize = 14;
const LONGEST_FRAME: usize = 1514;

#[derive(Clone, Copy)]
enum Register {
    Acknowledge = 0x00,
    InterruptMask = 0x04,
    ReceiveControl = 0x08,
    TransmitControl = 0x0c,
    Data = 0x10,
    AddressLow = 0x14,
    AddressHigh = 0x18,
    FramesWaiting = 0x34,
    Transmit = 0x38,
}

/// In `Acknowledge` and `InterruptMask`. Acknowledging any other bit drops frames.
const RECEIVED: u32 = 1;

impl Register {
    fn read(self) -> u32 {
        // SAFETY: it is one of the controller's registers, and none of those touches memory.
        unsafe { ((BASE + self as usize) as *const u32).read_volatile() }
    }

    fn write(self, value: u32) {
        // SAFETY: as for reading.
        unsafe { ((BASE + self as usize) as *mut u32).write_volatile(value) }
    }
}

#[derive(Clone, Copy)]
struct Interrupt;

// SAFETY: it always gives the same number, which is the controller's.
unsafe impl InterruptNumber for Interrupt {
    fn number(self) -> u16 {
        42
    }
}

/// Ours is the only interrupt that is enabled, and its one job is to end a `wfi`.
#[exception]
unsafe fn DefaultHandler(_: i16) {
    Register::Acknowledge.write(RECEIVED);
}

pub(crate) fn has_frame() -> bool {
    Register::FramesWaiting.read() != 0
}

pub(crate) fn mac_address() -> [u8; 6] {
    let ([a, b, c, d], [e, f, ..]) =
        (Register::AddressLow.read().to_le_bytes(), Register::AddressHigh.read().to_le_bytes());
    [a, b, c, d, e, f]
}

/// A frame as it lies in the controller's queue: two bytes of length, the frame, a checksum.
type Queued = [[u8; 4]; (2 + LONGEST_FRAME + 4) / 4];

pub struct Ethernet {
    incoming: Queued,
    outgoing: Queued,
}

impl Ethernet {
    pub(crate) const fn new() -> Self {
        Self { incoming: [[0; 4]; _], outgoing: [[0; 4]; _] }
    }

    pub(crate) fn start(&mut self) {
        Register::InterruptMask.write(RECEIVED);
        // On, with padding and checksums; on, with multicast and without bad checksums.
        Register::TransmitControl.write(0x0f);
        Register::ReceiveControl.write(0x0b);
        // SAFETY: no critical section relies on this interrupt's mask.
        unsafe { NVIC::unmask(Interrupt) };
    }
}

pub struct Incoming<'a>(&'a [u8]);

impl phy::RxToken for Incoming<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

pub struct Outgoing<'a>(&'a mut Queued);

impl phy::TxToken for Outgoing<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        let bytes = self.0.as_flattened_mut();
        bytes[..2].copy_from_slice(&((len - HEADER) as u16).to_le_bytes());
        let result = write(&mut bytes[2..2 + len]);
        for &word in &self.0[..(2 + len).div_ceil(4)] {
            Register::Data.write(u32::from_le_bytes(word));
        }
        Register::Transmit.write(1);
        result
    }
}

impl phy::Device for &mut Ethernet {
    type RxToken<'a>
        = Incoming<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = Outgoing<'a>
    where
        Self: 'a;

    fn receive(&mut self, _: Instant) -> Option<(Incoming<'_>, Outgoing<'_>)> {
        let first = has_frame().then(|| Register::Data.read())?;
        let len = usize::from(first as u16);
        self.incoming[0] = first.to_le_bytes();
        for index in 1..len.div_ceil(4) {
            // A frame that is too long is still read to its end, and passed on as an empty one.
            let word = Register::Data.read().to_le_bytes();
            self.incoming.get_mut(index).into_iter().for_each(|place| *place = word);
        }
        let frame = self.incoming.as_flattened().get(2..len.saturating_sub(4)).unwrap_or_default();
        Some((Incoming(frame), Outgoing(&mut self.outgoing)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Outgoing<'_>> {
        (Register::Transmit.read() & 1 == 0).then_some(Outgoing(&mut self.outgoing))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.max_transmission_unit = LONGEST_FRAME;
        capabilities
    }
}
