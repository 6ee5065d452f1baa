//! A sensor on a NUCLEO-F429ZI, whose green LED goes on blinking while collectives run.
//!
//! It has not run on hardware.

#![no_std]
#![no_main]

#[path = "../../constants.rs"]
#[allow(dead_code, reason = "each link needs only some")]
mod constants;
#[cfg_attr(not(feature = "udp"), path = "over_tcp.rs")]
#[cfg_attr(feature = "udp", path = "over_udp.rs")]
mod link;
mod node;
mod timer;

use embassy_executor::Spawner;
use embassy_net::{Runner, StackResources};
use embassy_stm32::eth::{self, Ethernet, GenericPhy, PacketQueue, Sma};
use embassy_stm32::gpio::{Level, Output, Speed};
use embassy_stm32::peripherals::{ETH, ETH_SMA, RNG};
use embassy_stm32::rng::{self, Rng};
use embassy_stm32::time::mhz;
use embassy_stm32::{bind_interrupts, rcc};
use embassy_time::Timer;
use link::{SOCKETS, Sockets};
use node::Round;
use static_cell::StaticCell;
use {defmt_rtt as _, panic_probe as _};

/// The last byte of its IP and MAC addresses. Give each board its own.
const HOST: u8 = 21;

bind_interrupts!(struct Interrupts {
    ETH => eth::InterruptHandler;
    HASH_RNG => rng::InterruptHandler<RNG>;
});

/// 168 MHz from the 8 MHz that the board's ST-LINK gives, and 48 MHz for the random generator.
fn clocks() -> embassy_stm32::Config {
    let mut config = embassy_stm32::Config::default();
    config.rcc.hse = Some(rcc::Hse { freq: mhz(8), mode: rcc::HseMode::Bypass });
    config.rcc.pll_src = rcc::PllSource::HSE;
    config.rcc.pll = Some(rcc::Pll {
        prediv: rcc::PllPreDiv::DIV4,
        mul: rcc::PllMul::MUL168,
        divp: Some(rcc::PllPDiv::DIV2),
        divq: Some(rcc::PllQDiv::DIV7),
        divr: None,
    });
    config.rcc.sys = rcc::Sysclk::PLL1_P;
    config.rcc.apb1_pre = rcc::APBPrescaler::DIV4;
    config.rcc.apb2_pre = rcc::APBPrescaler::DIV2;
    config
}

#[embassy_executor::task]
async fn network(
    mut runner: Runner<'static, Ethernet<'static, ETH, GenericPhy<Sma<'static, ETH_SMA>>>>,
) -> ! {
    runner.run().await
}

#[embassy_executor::task]
async fn blink(mut led: Output<'static>) -> ! {
    loop {
        led.toggle();
        Timer::after_millis(250).await;
    }
}

fn report(Round { number, mean, hottest }: Round) {
    defmt::info!("round {}: mean {}, hottest {}", number, mean, hottest);
}

#[embassy_executor::main]
async fn main(spawner: Spawner) -> ! {
    static PACKETS: StaticCell<PacketQueue<4, 4>> = StaticCell::new();
    static RESOURCES: StaticCell<StackResources<SOCKETS>> = StaticCell::new();

    let chip = embassy_stm32::init(clocks());
    spawner.spawn(defmt::unwrap!(blink(Output::new(chip.PB0, Level::Low, Speed::Low)).ok()));
    let mut random = Rng::new(chip.RNG, Interrupts);
    let device = Ethernet::new(
        PACKETS.init_with(PacketQueue::new),
        chip.ETH,
        Interrupts,
        chip.PA1,  // reference clock
        chip.PA7,  // carrier sense
        chip.PC4,  // receive 0
        chip.PC5,  // receive 1
        chip.PG13, // transmit 0
        chip.PB13, // transmit 1
        chip.PG11, // transmit enable
        [2, 0, 0, 0, 0, HOST],
        chip.ETH_SMA,
        chip.PA2, // management data
        chip.PC1, // management clock
    );
    let resources = RESOURCES.init_with(StackResources::new);
    let (stack, runner) =
        embassy_net::new(device, node::addressed(HOST), resources, random.next_u64());
    spawner.spawn(defmt::unwrap!(network(runner).ok()));

    let mut sockets = Sockets::new(spawner, stack);
    loop {
        match sockets.take_part(random.next_u64(), report).await {
            Ok(checksum) => defmt::info!("checksum {=u32:08x}", checksum),
            Err(error) => defmt::error!("{}", defmt::Display2Format(&error)),
        }
        Timer::after_secs(1).await;
    }
}
