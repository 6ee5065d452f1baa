//! The stream protocol with no seal, before and after the handshake.

#![no_main]

use convoke_fuzz::editing::edit;
use convoke_fuzz::programs::messages;

libfuzzer_sys::fuzz_target!(|input: &[u8]| edit(input, false, messages));
