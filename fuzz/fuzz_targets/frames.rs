//! A whole endpoint under well-formed frames in hostile order, from peers that hold the key.

#![no_main]

use convoke_fuzz::hostile::attack;
use convoke_fuzz::programs::{groups, messages};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    attack(input, input.get(1).is_some_and(|variant| variant % 2 == 0), async |world, variant| {
        if variant % 2 == 0 { messages(world).await } else { groups(world).await }
    });
});
