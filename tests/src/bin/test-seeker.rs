//! `test-seeker NAME` prints the address of everyone who answers to the name, under `CONVOKE_KEY`.

use std::env;
use std::time::Duration;

use convoke_core::internals::Name;
use convoke_core::{Key, Result};

fn main() -> Result<()> {
    let key = env::var("CONVOKE_KEY").ok().and_then(|text| Key::parse(&text)).expect("a key");
    let name = Name::new(&key, &env::args().nth(1).expect("a name"));
    for found in convoke_runtime::seek(&name, Duration::from_secs(1))? {
        println!("{}", found.address);
    }
    Ok(())
}
