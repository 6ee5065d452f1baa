//! `pitfalls CASE`: the classic mistakes of message passing and what Convoke says of each, and the
//! safe forms beside them. `cargo test --example pitfalls` gives them all to the checker.

mod mistakes;
mod safe;

use std::process::ExitCode;

use convoke::{Error, Job};

/// More than any link buffers.
const LEN: usize = 1 << 20;

fn main() -> Result<ExitCode, Error> {
    let (job, arguments) = (Job::new().threads(2), std::env::args().skip(1).collect::<Vec<_>>());
    match &arguments[..] {
        [name] if mistakes::NAMES.contains(&name.as_str()) => {
            job.run(async |world| mistakes::make(world, name, LEN).await)?;
        }
        [name] if safe::NAMES.contains(&name.as_str()) => job.run(async |world| {
            let block = safe::shift(world, name, LEN).await?;
            println!("rank {} has the block of rank {}", world.rank(), block[0]);
            Ok::<_, Error>(())
        })?,
        _ => {
            let (mistakes, safe) = (mistakes::NAMES.join(" "), safe::NAMES.join(" "));
            eprintln!("usage: pitfalls CASE\nmistakes:   {mistakes}\nsafe forms: {safe}");
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use convoke_mem::{Checker, Fault, check};

    use super::*;

    #[test]
    fn every_mistake_is_found_even_with_short_messages() {
        for name in mistakes::NAMES {
            let verdict = check(2, async |world| mistakes::make(world, name, 1).await);
            let hangs = ["recv-recv", "send-send", "unreceived"].contains(&name);
            let expected = if hangs { Fault::Deadlock } else { Fault::Error };
            assert_eq!(verdict.failure().map(|failure| failure.fault), Some(expected), "{verdict}");
            println!("{name}: {verdict}\n");
        }
    }

    #[test]
    fn the_safe_forms_are_proved_for_one_to_six_ranks() {
        for (name, ranks) in
            safe::NAMES.into_iter().flat_map(|name| (1..=6).map(move |n| (name, n)))
        {
            let expected: Vec<_> =
                (0..ranks).map(|rank| vec![(rank + ranks - 1) % ranks; 3]).collect();
            Checker::new(ranks)
                .verify(
                    async |world| safe::shift(world, name, 3).await,
                    |blocks| assert_eq!(blocks, expected),
                )
                .assert_proved();
        }
    }
}
