//! A sample of the scenarios that `make agents` runs: the same code, with an agent in each member.

macro_rules! with_agents {
    ($($module:ident::$scenario:ident,)*) => {$(
        #[test]
        fn $scenario() {
            fedsync_e2e::with_agents(crate::$module::$scenario);
        }
    )*};
}

with_agents! {
    recovery_signals::a_quota_raised_in_steps_lands_what_fits_each_time,
    recovery_signals::granted_rights_wake_the_watch_and_then_the_writes,
    recovery_signals::a_terminal_failure_is_tried_again_after_a_manual_retry_or_a_changed_crd,
    ownership_drift::a_suspended_copy_or_member_keeps_its_hotfix,
    ownership_handover::an_object_passes_to_the_second_source_when_the_first_lets_go,
    safety_deletions::a_relabelled_member_keeps_its_copies_until_approved_also_across_a_restart,
    cli_holds::whoever_may_edit_a_source_may_approve_what_it_holds,
    fleet_rollout::a_definition_rolls_out_by_stages_splits_and_waits_for_its_dependency,
    freezes::a_freeze_by_hand_holds_revisions_and_removals_and_lets_a_hotfix_through_once,
    history_rollback::a_chart_is_rolled_back_with_its_registry_down_and_runs_no_hook_for_it,
}
