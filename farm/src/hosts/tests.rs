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
        ("\ta\tSLOTS = 4  max-slots=9 cores=9# four", "a", 4),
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
        ("a cpu=2", "a", 2),
        ("a Count=2 username=me", "me@a", 2),
        ("a max_slots=3", "a", 3),
        ("a:4 user=me binding=user:0,1", "me@a", 4),
        ("a:1024", "a", 1024),
        ("a slots=22", "a", 22),
        ("2222/a", "a", 2222),
        ("a 4 all.q@a UNDEFINED", "a", 4),
        ("a 2 all.q@a 0,0:0,1", "a", 2),
        ("2/ssh -p 2222 a", "ssh -p 2222 a", 2),
        ("ssh me@a -4p 2222 slots=3", "ssh -4p 2222 me@a", 3),
        ("2//usr/bin/ssh -oPort=2 -i 'my key' a", "/usr/bin/ssh -oPort=2 -i 'my key' a", 2),
        ("ssh a", "a", 100),
        ("ssh slots=2", "ssh", 2),
    ] {
        assert_eq!(listed(line), [(host.into(), slots)], "{line}");
        assert_eq!(listed(host)[0].0, host);
    }
}

#[test]
fn a_range_stands_for_its_hosts() {
    for (line, hosts) in [
        ("n[01-03]:2", "n01 n02 n03"),
        ("2/me@n[9-10,012].lab", "me@n9.lab me@n10.lab me@n012.lab"),
        ("r[1-2]n[1,3] slots=2", "r1n1 r1n3 r2n1 r2n3"),
        ("192.0.2.[1-2]:2", "192.0.2.1 192.0.2.2"),
    ] {
        assert_eq!(listed(line), Vec::from_iter(hosts.split(' ').map(|host| (host.into(), 2))));
    }
    assert!("n[1-2]".parse::<Host>().is_err());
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
        ("a 4", "write slots=N"),
        ("a slots=", "\"slots\" has no value"),
        ("a b c", "this has \"b\""),
        ("ssh -p 22", "names no host"),
        ("ssh a -p", "has no value"),
        ("ssh a reboot", "one host"),
        ("rsh -l me a", "one host"),
        ("/bin/rsh a", "--ssh"),
        ("a:2,user=me", "blanks come between"),
        ("a ifhn=b", "--interface"),
        ("a:22", "`ssh -p 22 a`"),
        ("me@a:1025", "slots=1025"),
        ("a slots=2 cpu=4", "twice"),
        ("me@a user=you", "twice"),
        ("a user=-v", "for an option"),
        ("a:4 max_slots=2", "more slots than"),
        ("n[1-99999]", "more than 65536"),
        ("n[0-999][0-999]", "more than 65536"),
        ("n[1-4", "not a range"),
        ("[1-2]", "a number"),
        ("a,b", "not a host name"),
        ("a;reboot", "not a host name"),
        ("node[4-1]", "not a range"),
        ("4/", "must follow"),
        ("@a", "not a user name"),
        ("4", "a number"),
        ("1:2:3:4:5:6:7:8:4", "in brackets"),
        ("a:", "slots from 1"),
        ("a:0", "slots from 1"),
        ("a:7402", "port=7402"),
        ("x/a", "N/host"),
        ("a slots=-1", "slots from 1"),
        ("2/a:2", "twice"),
        ("a slot=2", "is not slots"),
        ("a port=70000", "not a port"),
        ("me@a port=1", "`ssh -p 1 me@a`"),
        (": port=1", "this machine"),
        ("first slots=4096", "more than 4096"),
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
