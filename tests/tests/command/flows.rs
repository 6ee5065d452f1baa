//! Dataflow in processes, and `convoke flow`.

use std::fs;
use std::process::Child;

use serde_json::Value;
use tempfile::TempDir;

use super::*;

/// A `pipeline` that does not end by itself. Its address is known, so nothing is broadcast.
struct Job {
    process: Child,
    folder: TempDir,
    address: String,
}

impl Job {
    fn start() -> Self {
        let (folder, address) = (TempDir::new().unwrap(), launchers::free_address(79));
        fs::write(folder.path().join("key"), "12".repeat(32)).unwrap();
        fs::write(folder.path().join("other"), "21".repeat(32)).unwrap();
        let options = [
            "--job",
            "test",
            "--key-file",
            "key",
            "--control",
            &address,
            &PROGRAMS["pipeline"],
            "--seconds",
            "600",
            "--manual",
        ];
        let job = Self {
            process: run(6, &options).current_dir(&folder).spawn().unwrap(),
            folder,
            address,
        };
        eventually(|| job.flow("status").1.contains("balancing: off"));
        job
    }

    fn flow(&self, words: &str) -> (i32, String, String) {
        let mut command = program("convoke");
        command.args(["flow", "--at", &self.address, "--key-file", "key"]).args(words.split(' '));
        outcome(command.current_dir(&self.folder))
    }

    #[track_caller]
    fn change(&self, words: &str) {
        assert_eq!(self.flow(words), (0, String::new(), String::new()));
    }

    /// One field of the rows of a table that have a `name` in their field `key`.
    fn column(&self, table: &str, (key, name): (&str, &str), field: &str) -> Value {
        let status: Value = serde_json::from_str(&self.flow("status --json").1).unwrap();
        status[table]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row[key] == name)
            .map(|row| row[field].clone())
            .collect()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

#[test]
fn each_request_has_its_effect() {
    let job = Job::start();
    let ranks = || job.column("copies", ("stage", "test"), "rank").to_string();
    job.change("move test 0");
    job.change("replicate test 5");
    assert_eq!(ranks(), "[0,5]");
    job.change("retire test 0");
    assert_eq!(ranks(), "[5]");

    let channel = |field| job.column("channels", ("from", "source"), field).to_string();
    job.change("limit source smooth 2.5");
    job.change("redirect source smooth refine");
    assert_eq!([channel("limit"), channel("to")], ["[2.5]", "[\"refine\"]"]);
    job.change("limit source refine off");
    job.change("disconnect source refine");
    eventually(|| {
        job.flow("status --svg picture")
            .1
            .contains("bottleneck: the channel source > refine, disconnected")
    });
    let picture = fs::read_to_string(job.folder.path().join("picture")).unwrap();
    assert_eq!((picture.matches("BOTTLENECK").count(), picture.matches("on rank").count()), (1, 6));
    job.change("connect source smooth");
    assert_eq!([channel("limit"), channel("is_connected")], ["[null]", "[true]"]);

    job.change("connect smooth log");
    eventually(|| job.column("stages", ("name", "log"), "items")[0] != 0);
    job.change("remove smooth log");
    assert_eq!(job.column("channels", ("to", "log"), "from").to_string(), "[]");
    let ends = || job.column("channels", ("from", "source"), "to").to_string();
    job.change("connect source refine");
    assert_eq!(ends(), r#"["smooth","refine"]"#);
    job.change("remove source smooth");
    assert_eq!(ends(), r#"["refine"]"#);

    for (words, part) in [
        ("remove source refine", "the last channel of its output"),
        ("connect source sink", "does not take its type"),
        ("replicate sink", "stage `sink`: it keeps state"),
        ("retire nobody", "no such stage"),
        ("redirect test sink refine", "does not take its type"),
        ("limit source smooth 0", "a positive number"),
        ("status --key-file other", "holds another key"),
    ] {
        let (status, _, error) = job.flow(words);
        assert!(status != 0 && error.contains(part), "{words}: {error}");
    }
    std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| job.change("balance on")))
            .map(|caller| caller.join().unwrap())
    });
    assert!(job.flow("status").1.contains("balancing: on"));
    job.change("balance off");
    assert!(job.flow("status").1.contains("balancing: off"));
}

#[test]
fn the_pipeline_gives_every_item_in_order() {
    let printed = lines(&mut run(8, &[&PROGRAMS["pipeline"], "--seconds", "4", "--json"]));
    let figures: Value = serde_json::from_str(&printed[0]).unwrap();
    assert!(
        figures["in_order"] == true
            && figures["items_in"] == figures["items_out"]
            && figures["items_in"] != 0,
        "{figures}"
    );
    assert_eq!((figures["ideal_rate"].as_f64().unwrap() * 12.0).round(), 1000.0);
}

#[test]
fn wordcount_agrees_with_sort_and_uniq() {
    let (folder, root) = (TempDir::new().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    // No final newline, bytes that are not UTF-8, every kind of space, and a line of many blocks.
    let long: String = (0..150_000).map(|number| format!("w{} ", number % 9973)).collect();
    let odd = b"caf\xe9 a\tb\r\n\n \x0bc\x0cd \xff";
    let made =
        [("empty", &b""[..]), ("odd", odd), ("long", long.as_bytes())].map(|(name, bytes)| {
            fs::write(folder.path().join(name), bytes).unwrap();
            folder.path().join(name).to_str().unwrap().to_owned()
        });
    let real = ["README.md", "LICENSE-APACHE", "Cargo.lock", "docs/flow.md"]
        .map(|name| format!("{root}/{name}"));
    let files: Vec<&str> = made.iter().chain(&real).map(String::as_str).collect();
    let script = r#"for file; do cat "$file"; echo; done | tr -s '[:space:]' '\n' | grep -a . | sort | uniq -c"#;
    let mut shell = command("sh");
    let expected =
        shell.args(["-c", script, "sh"]).args(&files).env("LC_ALL", "C").output().unwrap();
    assert!(expected.status.success() && expected.stdout.len() > 100_000);
    let counts = |text: &[u8]| -> Vec<Vec<u8>> {
        text.split(|&byte| byte == b'\n').map(|line| line.trim_ascii_start().to_vec()).collect()
    };
    let wordcount = &PROGRAMS["wordcount"];
    for ranks in 1..=8 {
        let output = run(ranks, &[wordcount]).args(&files).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert!(counts(&output.stdout) == counts(&expected.stdout), "on {ranks} ranks");
    }
    let (status, printed, error) = outcome(&mut run(2, &[wordcount, files[3], "missing"]));
    assert!(status == 1 && printed.is_empty() && error.contains("cannot read missing"), "{error}");
}

#[test]
fn rowfarm_multiplies_even_if_a_worker_is_killed() {
    let folder = TempDir::new().unwrap();
    let write = |name, shape, elements: Vec<u32>| {
        let lines: String = elements.iter().map(|element| format!("{element}\n")).collect();
        fs::write(
            folder.path().join(name),
            format!("%%MatrixMarket matrix array real general\n{shape}\n{lines}"),
        )
        .unwrap();
    };
    write("a", "100 2", (0..200).collect());
    write("b", "2 2", vec![1, 2, 0, 3]);
    let expected: Vec<_> = (0..100)
        .map(|row| 3 * row + 200)
        .chain((100..200).map(|element| 3 * element))
        .map(f64::from)
        .collect();
    let product = || {
        let text = fs::read_to_string(folder.path().join("c")).unwrap();
        fs::remove_file(folder.path().join("c")).unwrap();
        text.lines().skip(2).map(|line| line.parse().unwrap()).collect::<Vec<f64>>()
    };
    let rowfarm = &PROGRAMS["rowfarm"];
    for ranks in [1, 2, 4] {
        assert!(lines(run(ranks, &[rowfarm, "a", "b", "c"]).current_dir(&folder)).is_empty());
        assert_eq!(product(), expected);
    }
    let (status, _, error) = outcome(run(2, &[rowfarm, "b", "a", "c"]).current_dir(&folder));
    assert!(status == 1 && error.contains("the shapes do not match"), "{error}");

    // The rows take over 4 s, so the death comes in their midst.
    let script = "[ $CONVOKE_RANK != 2 ] || (sleep 2; kill -9 $$) & exec \"$0\" a b c --uneven 300";
    let (status, _, error) =
        outcome(run(4, &["--keep-going", "sh", "-c", script, rowfarm]).current_dir(&folder));
    assert!(status == 137 && error.contains("rank 2 was the first to fail"), "{error}");
    assert_eq!(product(), expected);
}
