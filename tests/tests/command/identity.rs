//! Which process is the rank, where one starts another.

use super::*;

#[test]
fn a_ranks_child_is_a_job_of_its_own_whenever_it_is_started() {
    let child = format!("CONVOKE_RANKS=3 '{TEST_RANK}' crowd");
    let words = [
        TEST_RANK, "outside", &child, "then", "shell", &child, "then", "outside", &child, "then",
        "crowd",
    ];
    assert_eq!(lines(&mut run(2, &words)), [vec!["sum 3"; 2], vec!["sum 6"; 18]].concat());
}

#[test]
fn the_same_under_another_launcher() {
    let (child, address) =
        (format!("CONVOKE_RANKS=3 '{TEST_RANK}' crowd"), launchers::free_address(79));
    let ranks = ["0", "1"].map(|rank| {
        let mut process = command(TEST_RANK);
        process.args(["outside", &child, "then", "shell", &child]);
        process.envs([("OMPI_COMM_WORLD_RANK", rank), ("OMPI_COMM_WORLD_SIZE", "2")]);
        process
            .env("CONVOKE_KEY", "1".repeat(64))
            .env("CONVOKE_COORDINATOR", &address)
            .spawn()
            .unwrap()
    });
    for rank in ranks {
        assert_eq!(rank.wait_with_output().unwrap().stdout, b"sum 6\n".repeat(6));
    }
}

#[test]
fn a_script_passes_its_rank_on_to_each_program_and_a_rank_can_launch_a_job() {
    let script = format!("'{TEST_RANK}' crowd; '{TEST_RANK}' crowd");
    assert_eq!(lines(&mut shell(2, &script)), ["sum 3"; 4]);
    let inner = format!("'{}' run -n 3 '{TEST_RANK}' crowd", PROGRAMS["convoke"]);
    assert_eq!(lines(&mut run(2, &[TEST_RANK, "shell", &inner])), ["sum 6"; 6]);
}
