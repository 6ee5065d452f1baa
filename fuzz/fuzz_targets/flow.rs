//! The messages of a dataflow, from hostile workers and a hostile conductor.

#![no_main]

use convoke_fuzz::hostile::attack;
use convoke_fuzz::programs::flow;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    attack(input, false, flow);
});
