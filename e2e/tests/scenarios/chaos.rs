//! A short run of what `make chaos` does at length.

#[test]
fn random_faults_and_edits_end_in_what_the_sources_ask_for() {
    let tally = fedsync_e2e::chaos::Arena::start().run(0, 30);
    assert!(tally.followed > 0, "{tally}");
}
