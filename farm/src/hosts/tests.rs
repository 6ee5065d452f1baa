use super::*;

/// With 100 for a bare line.
fn listed(text: &str) -> Vec<(String, u32)> {
    parse_all(text).unwrap().iter().map(|host| (host.to_string(), host.slots(100))).collect()
}

#[test]
fn every_form_of_a_line() {
    for (line, host, slots) in [
        ("node-1.lab", "node-1.lab", 100),
        ("a:4", "a", 4),
        ("a slots=4", "a", 4),
        ("\ta\tSLOTS = 4  max-slots=9 max_slots=9# four", "a", 4),
        ("4/a", "a", 4),
        ("4/me@a", "me@a", 4),
        ("me@corp.example@a:2", "me@corp.example@a", 2),
        ("192.0.2.1:3", "192.0.2.1", 3),
        ("2001:db8::1:4", "2001:db8::1:4", 100),
        ("[2001:db8::1]:4", "2001:db8::1", 4),
        ("me@[::1]", "me@::1", 100),
        ("2/fe80::1%eth0", "fe80::1%eth0", 2),
        (":", ":", 100),
        ("2/:", ":", 2),
        (": slots=3", ":", 3),
        ("a port=7402 slots=2", "a port=7402", 2),
    ] {
        assert_eq!(listed(line), [(host.into(), slots)], "{line}");
    }
}

#[test]
fn a_repeated_host_adds_slots_at_its_first_place() {
    let hosts = listed("# lab\r\na:2\r\n\r\nb\rA slots=3\nb port=1\nme@a\na");
    let expected = [("a", 105), ("b", 100), ("b port=1", 100), ("me@a", 100)];
    assert_eq!(hosts, expected.map(|(host, slots)| (host.into(), slots)));
}

#[test]
fn anything_else_is_an_error_with_its_line() {
    for (line, part) in [
        ("-oProxyCommand=x", "for an option"),
        ("2/-v", "for an option"),
        ("-l@a", "for an option"),
        ("me@-v", "for an option"),
        ("a b", "one host"),
        ("a 4", "one host"),
        ("a slots=", "one host"),
        ("4/ssh -p 22 a", "one host"),
        ("a,b", "not a host name"),
        ("a;reboot", "not a host name"),
        ("node[1-4]", "not a host name"),
        ("4/", "not a host name"),
        ("@a", "not a user name"),
        ("4", "a number"),
        ("1:2:3:4:5:6:7:8:4", "in brackets"),
        ("a:", "slots from 1"),
        ("a:0", "slots from 1"),
        ("a:7402", "port=N"),
        ("x/a", "slots from 1"),
        ("a slots=-1", "slots from 1"),
        ("2/a:2", "twice"),
        ("a slot=2", "is not slots"),
        ("a port=70000", "not a port"),
        ("me@a port=1", "give one"),
        (": port=1", "this machine"),
        ("first:4096", "more than 4096"),
    ] {
        let (number, reason) = parse_all(&format!("first\r\n\r\n{line}\n")).unwrap_err();
        assert!(number == 3 && reason.contains(part), "{line}: {number}: {reason}");
    }
}

#[test]
fn a_file_is_read_as_editors_save_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        Host::read_file(&file).map_err(|error| error.to_string())
    };
    let text = "\u{feff}a:2\r\nb # caf\u{e9}";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16, b"a:2\nb # caf\xe9\n"] {
        assert_eq!(read(bytes), Ok(parse_all("a:2\nb").unwrap()));
    }
    assert!(read(b"# none\n").unwrap_err().ends_with("it lists no host"));
    assert!(read(b"a\n-b").unwrap_err().starts_with(&format!("{}:2: ", file.path().display())));
    assert!(Host::read_file("/dev/zero").unwrap_err().to_string().ends_with("than 16 MiB"));
}
