//! The messages of one-sided operations and locks, from hostile peers.

#![no_main]

use convoke_fuzz::hostile::attack;
use convoke_fuzz::programs::window;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    attack(input, false, async |world, _| window(world).await);
});
