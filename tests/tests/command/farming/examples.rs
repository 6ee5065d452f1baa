//! The examples `cbuild` and `cramer`.

use super::*;

/// A source is a script, and its output the object. Linking joins the objects.
const CC: &str = r#"#!/bin/sh
if [ "$1" = -c ]; then sh "$2" >"$4"; exit; fi
touch linked
while [ "$1" != -o ]; do cat "$1" || exit; shift; done >joined && mv joined "$2"
"#;

impl Lab {
    /// With so many agents of one slot, after a host that is not there.
    fn example(&self, name: &str, agents: u8, words: &[&str]) -> (i32, String, String) {
        let gone = self.agent(9).1;
        let agents: Vec<_> = (1..=agents).map(|number| self.agent(number)).collect();
        let lines = agents.iter().map(|agent| format!("\n{} slots=1", agent.1));
        self.write("hosts", gone + &lines.collect::<String>());
        let options = ["--hosts", "hosts", "--key-file", "key"];
        outcome(program(name).current_dir(&self.0).args(options).args(words))
    }

    /// The output, and the solution.
    fn cramer(&self, agents: u8, a: &[Vec<f64>], b: &[f64]) -> Result<(String, Vec<f64>), String> {
        let file = |columns: usize, values: Vec<f64>| {
            let values: String = values.iter().map(|value| format!("{value:e}\n")).collect();
            format!("%%MatrixMarket matrix array real general\n{} {columns}\n{values}", b.len())
        };
        let columns = (0..a[0].len()).flat_map(|j| a.iter().map(move |row| row[j]));
        self.write("A", file(a[0].len(), columns.collect()));
        self.write("b", file(1, b.into()));
        match self.example("cramer", agents, &["A", "b", "x"]) {
            (0, out, _) => {
                Ok((out, self.read("x").lines().skip(2).map(|x| x.parse().unwrap()).collect()))
            }
            (_, _, error) => Err(error),
        }
    }
}

#[test]
fn cbuild_waits_for_a_slow_first_compile() {
    let (lab, odd) = (Lab::new(), "it's $(touch hit) *.c");
    lab.write_program("cc", CC);
    // It goes on for a while after the last has ended.
    lab.write("slow.c", "until [ -s sub/slow.o ]; do sleep 0.01; done; sleep 0.5; echo first");
    lab.write(odd, "echo $CONVOKE_HOST");
    lab.write("sub/slow.c", "cat last.h");
    lab.write("last.h", "last\n");
    let words = ["--cc", "./cc", "-o", "program", "slow.c", odd, "last.h", "sub/slow.c"];
    let (status, _, error) = lab.example("cbuild", 2, &words);
    assert!(status == 0 && error.contains(" is left out: "), "{error}");
    assert_eq!(lab.read("program"), "first\n127.0.0.2\nlast\n");
    assert!(!lab.path("hit").exists());
}

#[test]
fn cbuild_reports_a_failed_compile_and_links_nothing() {
    let lab = Lab::new();
    lab.write_program("cc", CC);
    lab.write("bad.c", "echo 'expected a semicolon' >&2; exit 4");
    lab.write("good.c", "echo good");
    let (status, _, error) = lab.example("cbuild", 1, &["--cc", "./cc", "bad.c", "good.c"]);
    assert!(status == 1 && error.contains("\"./bad.c\" failed on 127.0.0.1"), "{error}");
    assert!(error.contains("(exit status 4)\nexpected a semicolon\n"), "{error}");
    assert!(lab.read("good.o") == "good\n" && !lab.path("linked").exists());
}

fn random(n: usize, scale: f64) -> Vec<Vec<f64>> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..n).map(|_| (0..n).map(|_| f64::from(random.i32(-99..100)) * scale).collect()).collect()
}

#[test]
fn cramer_solves_on_each_number_of_hosts_whatever_the_determinants_size() {
    let x = [3.0, -1.0, 0.0, 2.5, 7.0, -4.0];
    for (agents, scale) in [(3, 1.0), (1, 1e300), (1, 1e-300)] {
        let a = random(x.len(), scale);
        let b: Vec<_> = a.iter().map(|row| row.iter().zip(x).map(|(a, x)| a * x).sum()).collect();
        let (out, found) = Lab::new().cramer(agents, &a, &b).unwrap();
        let is_near = found.iter().zip(x).all(|(found, x)| (found - x).abs() < 1e-9);
        assert!(found.len() == x.len() && is_near, "{found:?}");

        let row = |line: &str| line.split_whitespace().map(|word| word.parse().unwrap()).collect();
        let rows: Vec<Vec<f64>> = out.lines().skip(1).map(row).collect();
        assert_eq!(rows.len(), usize::from(agents));
        for (row, count) in rows.iter().zip(1..) {
            // The speed-up is that of the times shown, but for their rounding.
            let slack = 0.005 * row[2] + 0.001 * (1.0 + row[3]);
            assert!(row[..2] == [f64::from(count); 2], "{out}");
            assert!((row[3] * row[2] - rows[0][2]).abs() <= slack, "{out}");
        }
    }
}

#[test]
fn cramer_refuses_what_has_no_single_solution() {
    let mut dependent = random(12, 0.1);
    dependent[11] = (0..12).map(|j| dependent[0][j] / 3.0 - dependent[5][j]).collect();
    for (a, part) in [
        (dependent, "singular"),
        (vec![vec![1.0, 2.0, 3.0], vec![4.0, 5.0, 6.0], vec![7.0, 8.0, 9.0]], "singular"),
        (vec![vec![0.0]], "singular"),
        (vec![vec![1e-300]], "too large"),
        (vec![vec![f64::NAN]], "NaN"),
        (vec![vec![1.0, 2.0]], "they are 1×2 and 1×1"),
    ] {
        let lab = Lab::new();
        let error = lab.cramer(1, &a, &vec![1e100; a.len()]).unwrap_err();
        assert!(error.contains(part) && !lab.path("x").exists(), "{error}");
    }
}
