//! The link and the harness that the manual shows.

include!("../../manual/pipes.rs");
include!("../../manual/harness.rs");

#[test]
fn the_manual_shows_this_link_and_this_harness() {
    let page = include_str!("../../../docs/transports.md");
    assert!(page.contains(include_str!("../../manual/pipes.rs")));
    assert!(page.contains(include_str!("../../manual/harness.rs")));
    main();
}
