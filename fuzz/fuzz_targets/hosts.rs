//! Hosts files. Whatever is read from one is fit for ssh's command line, and reads the same when printed.

#![no_main]

use convoke_farm::Host;
use convoke_fuzz::with_file;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for host in with_file(input, |path| Host::read_file(path)).unwrap_or_default() {
        let login = host.login();
        assert!(
            !login.starts_with('-') && !host.name().is_some_and(|name| name.starts_with('-')),
            "{login:?}"
        );
        assert!(
            !login.contains(|letter: char| letter.is_whitespace() || letter.is_control()),
            "{login:?}"
        );
        assert!((1..=Host::MAX_SLOTS).contains(&host.slots(1)));
        let again: Host = host.to_string().parse().expect("what is printed can be read");
        assert_eq!((again.login(), again.port()), (login, host.port()));
    }
});
