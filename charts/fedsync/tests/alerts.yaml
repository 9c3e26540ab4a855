# Run with `promtool test rules charts/fedsync/tests/alerts.yaml`.
rule_files: [../files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a failover is quiet; standbys alone, or no replica at all, are not
    interval: 1m
    input_series:
      - series: 'fedsync_leader{job="fedsync", pod="a"}'
        values: 1x4 stale
      - series: 'fedsync_leader{job="fedsync", pod="b"}'
        values: 0x5 1x3 0x4 stale
      - series: 'fedsync_leader{job="other"}'
        values: 1x30
    alert_rule_test:
      - {alertname: FedsyncNoLeader, eval_time: 6m, exp_alerts: []}
      - {alertname: FedsyncNoLeader, eval_time: 11m, exp_alerts: []}
      - alertname: FedsyncNoLeader
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No fedsync replica leads.
              description: Nothing is propagated, and no other fedsync alert about members can fire.
              runbook_url: docs/runbook.md#fedsyncnoleader
      - alertname: FedsyncNoLeader
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No fedsync replica leads.
              description: Nothing is propagated, and no other fedsync alert about members can fire.
              runbook_url: docs/runbook.md#fedsyncnoleader

  - name: only the leader's view of the host counts
    interval: 1m
    input_series:
      - series: 'fedsync_leader{job="fedsync", pod="a"}'
        values: 1x15
      - series: 'fedsync_host_ready{job="fedsync", pod="a"}'
        values: 1x5 0x10
      - series: 'fedsync_leader{job="fedsync", pod="b"}'
        values: 0x15
      - series: 'fedsync_host_ready{job="fedsync", pod="b"}'
        values: 0x15
    alert_rule_test:
      - {alertname: FedsyncHostNotFollowed, eval_time: 7m, exp_alerts: []}
      - alertname: FedsyncHostNotFollowed
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, job: fedsync}
            exp_annotations:
              summary: fedsync cannot follow its host.
              description: Edits of sources may reach no member. Copies are kept as they were last seen to be wanted.
              runbook_url: docs/runbook.md#fedsynchostnotfollowed

  - name: a member is down only if no replica reaches it
    interval: 1m
    input_series:
      - series: 'fedsync_member_ready{job="fedsync", pod="a", member="us"}'
        values: 0x9 1x5
      - series: 'fedsync_member_ready{job="fedsync", pod="a", member="eu"}'
        values: 1x15
      - series: 'fedsync_member_ready{job="fedsync", pod="b", member="eu"}'
        values: 0x15
    alert_rule_test:
      - {alertname: FedsyncMemberDown, eval_time: 4m, exp_alerts: []}
      - alertname: FedsyncMemberDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: fedsync, member: us, severity: critical}
            exp_annotations:
              summary: fedsync cannot use a member cluster.
              description: us is not ready, so no change reaches it.
              runbook_url: docs/runbook.md#fedsyncmemberdown
      - {alertname: FedsyncMemberDown, eval_time: 10m, exp_alerts: []}

  - name: a blocker keeps its alert across a failover, and a member that is down raises no second one
    interval: 1m
    input_series:
      - series: 'fedsync_blocked_copies{job="fedsync", pod="a", member="us", class="recoverable", reason="QuotaExceeded"}'
        values: 3x9 stale
      - series: 'fedsync_blocked_copies{job="fedsync", pod="b", member="us", class="recoverable", reason="QuotaExceeded"}'
        values: _x10 3x9 stale
      - series: 'fedsync_member_ready{job="fedsync", member="us"}'
        values: 1x25
      - series: 'fedsync_blocked_copies{job="fedsync", member="us", class="recoverable", reason="DeletesHeld"}'
        values: 9x25
      - series: 'fedsync_blocked_copies{job="fedsync", member="eu", class="recoverable", reason="Unreachable"}'
        values: 7x25
      - series: 'fedsync_member_ready{job="fedsync", member="eu"}'
        values: 0x25
    alert_rule_test:
      - {alertname: FedsyncCopiesBlocked, eval_time: 14m, exp_alerts: []}
      - alertname: FedsyncCopiesBlocked
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: fedsync, member: us, class: recoverable, reason: QuotaExceeded, severity: warning}
            exp_annotations:
              summary: Copies have been blocked in a member for long.
              description: QuotaExceeded holds back 3 copies in us.
              runbook_url: docs/runbook.md#fedsynccopiesblocked
      - {alertname: FedsyncCopiesBlocked, eval_time: 20m, exp_alerts: []}
      - {alertname: FedsyncTerminalFailures, eval_time: 15m, exp_alerts: []}

  - name: a terminal failure fires until it is fixed
    interval: 1m
    input_series:
      - series: 'fedsync_blocked_copies{job="fedsync", member="us", class="terminal", reason="Invalid"}'
        values: 2x19 0x5
      - series: 'fedsync_sources{job="fedsync", kind="FederatedResource", state="Failed"}'
        values: 1x19 0x5
    alert_rule_test:
      - {alertname: FedsyncTerminalFailures, eval_time: 4m, exp_alerts: []}
      - alertname: FedsyncTerminalFailures
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: fedsync, member: us, class: terminal, reason: Invalid, severity: warning}
            exp_annotations:
              summary: Copies have failed and are not retried.
              description: 2 copies in us failed with Invalid.
              runbook_url: docs/runbook.md#fedsyncterminalfailures
      - {alertname: FedsyncTerminalFailures, eval_time: 20m, exp_alerts: []}
      - {alertname: FedsyncCopiesBlocked, eval_time: 16m, exp_alerts: []}
      - {alertname: FedsyncSourcesStuck, eval_time: 16m, exp_alerts: []}

  - name: a cause on the host fires whatever else is blocked, held or down
    interval: 1m
    input_series:
      - series: 'fedsync_source_problems{job="fedsync", reason="TemplateMissing"}'
        values: 4x17 stale
      - series: 'fedsync_source_problems{job="fedsync", reason="Forbidden"}'
        values: 1x17 stale
      - series: 'fedsync_source_problems{job="fedsync", reason="DeletesHeld"}'
        values: 1x20
      - series: 'fedsync_blocked_copies{job="fedsync", member="us", class="recoverable", reason="Forbidden"}'
        values: 1x20
      - series: 'fedsync_held_deletes{job="fedsync", member="us"}'
        values: 30x20
      - series: 'fedsync_member_ready{job="fedsync", member="eu"}'
        values: 0x20
    alert_rule_test:
      - {alertname: FedsyncSourcesStuck, eval_time: 14m, exp_alerts: []}
      - alertname: FedsyncSourcesStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: TemplateMissing, severity: warning}
            exp_annotations:
              summary: Sources fail for a cause on the host.
              description: TemplateMissing holds back 4 sources.
              runbook_url: docs/runbook.md#fedsyncsourcesstuck
          - exp_labels: {job: fedsync, reason: Forbidden, severity: warning}
            exp_annotations:
              summary: Sources fail for a cause on the host.
              description: Forbidden holds back 1 sources.
              runbook_url: docs/runbook.md#fedsyncsourcesstuck
      - {alertname: FedsyncSourcesStuck, eval_time: 18m, exp_alerts: []}

  - name: a definition fires without any source
    interval: 1m
    input_series:
      - series: 'fedsync_definition_problems{job="fedsync", reason="DefinitionInvalid"}'
        values: 1x17 stale
    alert_rule_test:
      - {alertname: FedsyncDefinitionsStuck, eval_time: 14m, exp_alerts: []}
      - alertname: FedsyncDefinitionsStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: DefinitionInvalid, severity: warning}
            exp_annotations:
              summary: Definitions are not in effect, or cannot be deleted.
              description: DefinitionInvalid holds back 1 definitions.
              runbook_url: docs/runbook.md#fedsyncdefinitionsstuck
      - {alertname: FedsyncDefinitionsStuck, eval_time: 18m, exp_alerts: []}

  - name: statuses that keep being refused fire, and a short outage does not
    interval: 1m
    input_series:
      - series: 'fedsync_status_write_failures_total{job="fedsync", pod="a"}'
        values: 0 9x19 10+7x20 150x10
    alert_rule_test:
      - {alertname: FedsyncStatusNotWritten, eval_time: 17m, exp_alerts: []}
      - alertname: FedsyncStatusNotWritten
        eval_time: 36m
        exp_alerts:
          - exp_labels: {job: fedsync, severity: warning}
            exp_annotations:
              summary: The host refuses statuses.
              description: Some statuses are out of date, and so are the alerts that go by them.
              runbook_url: docs/runbook.md#fedsyncstatusnotwritten
      - {alertname: FedsyncStatusNotWritten, eval_time: 48m, exp_alerts: []}

  - name: an unhealthy source is one alert for all members and across a failover, and a stream of short waits is none
    interval: 1m
    input_series:
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", pod="a", member="us", state="Synced", reason="NotReady"}'
        values: 60x19 stale
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", pod="b", member="us", state="Synced", reason="NotReady"}'
        values: _x22 60x20 stale
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", pod="b", member="eu", state="Waiting", reason="NotReady"}'
        values: _x22 120x20 stale
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="ap", state="Synced", reason="QuotaExceeded"}'
        values: 1+60x60
    alert_rule_test:
      - {alertname: FedsyncSourcesUnhealthy, eval_time: 35m, exp_alerts: []}
      - alertname: FedsyncSourcesUnhealthy
        eval_time: 38m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: NotReady, severity: warning}
            exp_annotations:
              summary: Copies are written, and have been unhealthy for long.
              description: A source has been NotReady in a member since 1970-01-01 00:01:00 +0000 UTC.
              runbook_url: docs/runbook.md#fedsyncsourcesunhealthy
      - {alertname: FedsyncSourcesWaiting, eval_time: 38m, exp_alerts: []}
      - {alertname: FedsyncSourcesUnhealthy, eval_time: 55m, exp_alerts: []}

  - name: a long wait for an input fires, and one in a member that is down does not
    interval: 1m
    input_series:
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="us", state="Waiting", reason="InputsPending"}'
        values: 60x70 stale
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="eu", state="Waiting", reason="DependencyNotReady"}'
        values: 60x80
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="us", state="Waiting", reason="ApprovalPending"}'
        values: 60x80
      - series: 'fedsync_member_ready{job="fedsync", member="eu"}'
        values: 0x80
    alert_rule_test:
      - {alertname: FedsyncSourcesWaiting, eval_time: 65m, exp_alerts: []}
      - alertname: FedsyncSourcesWaiting
        eval_time: 68m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: InputsPending, severity: warning}
            exp_annotations:
              summary: Sources have waited long for an input or a dependency.
              description: A source has waited with InputsPending since 1970-01-01 00:01:00 +0000 UTC.
              runbook_url: docs/runbook.md#fedsyncsourceswaiting
      - {alertname: FedsyncSourcesWaiting, eval_time: 72m, exp_alerts: []}

  - name: a source that stays Pending fires, unless its member is down or has that blocker
    interval: 1m
    input_series:
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", state="Pending", reason="Pending"}'
        values: 60x40 stale
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="us", state="Retrying", reason="ServerError"}'
        values: 60x40 stale
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="eu", state="Retrying", reason="Unreachable"}'
        values: 60x50
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="us", state="Retrying", reason="Forbidden"}'
        values: 60x50
      - series: 'fedsync_blocked_copies{job="fedsync", member="us", class="recoverable", reason="Forbidden"}'
        values: 1x50
      - series: 'fedsync_member_ready{job="fedsync", member="eu"}'
        values: 0x50
    alert_rule_test:
      - {alertname: FedsyncSourcesPending, eval_time: 35m, exp_alerts: []}
      - alertname: FedsyncSourcesPending
        eval_time: 38m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: Pending, severity: warning}
            exp_annotations:
              summary: Sources are not written, though no copy is refused.
              description: A source has been Pending since 1970-01-01 00:01:00 +0000 UTC.
              runbook_url: docs/runbook.md#fedsyncsourcespending
          - exp_labels: {job: fedsync, reason: ServerError, severity: warning}
            exp_annotations:
              summary: Sources are not written, though no copy is refused.
              description: A source has been ServerError since 1970-01-01 00:01:00 +0000 UTC.
              runbook_url: docs/runbook.md#fedsyncsourcespending
      - {alertname: FedsyncSourcesPending, eval_time: 42m, exp_alerts: []}

  - name: a removal that hangs fires, unless its member is down or frozen
    interval: 1m
    input_series:
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="us", state="Removing", reason="Terminating"}'
        values: 60x70 stale
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="eu", state="Removing", reason="Unreachable"}'
        values: 60x80
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="ap", state="Removing", reason="Frozen"}'
        values: 60x80
      - series: 'fedsync_member_ready{job="fedsync", member="eu"}'
        values: 0x80
    alert_rule_test:
      - {alertname: FedsyncRemovalStuck, eval_time: 65m, exp_alerts: []}
      - alertname: FedsyncRemovalStuck
        eval_time: 68m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: Terminating, severity: warning}
            exp_annotations:
              summary: The removal of a source does not finish.
              description: A removal has stood at Terminating since 1970-01-01 00:01:00 +0000 UTC.
              runbook_url: docs/runbook.md#fedsyncremovalstuck
      - {alertname: FedsyncRemovalStuck, eval_time: 72m, exp_alerts: []}

  - name: a rollout, an approval and a rollback fire after a day, the rollout even if its stage flaps
    interval: 5m
    input_series:
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="us", state="Waiting", reason="RolloutPending"}'
        values: 60x288 stale 60 stale 60 stale
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="us", state="Waiting", reason="ApprovalPending"}'
        values: 60x292 stale
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", state="Failed", reason="RolledBack"}'
        values: 60x292 stale
    alert_rule_test:
      - {alertname: FedsyncRolloutStalled, eval_time: 24h, exp_alerts: []}
      - alertname: FedsyncRolloutStalled
        eval_time: 24h15m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: RolloutPending, severity: warning}
            exp_annotations:
              summary: A rollout has not reached a member for long.
              description: A member has waited for its turn since 1970-01-01 00:01:00 +0000 UTC.
              runbook_url: docs/runbook.md#fedsyncrolloutstalled
      - {alertname: FedsyncRolloutStalled, eval_time: 25h, exp_alerts: []}
      - {alertname: FedsyncApprovalPending, eval_time: 24h, exp_alerts: []}
      - alertname: FedsyncApprovalPending
        eval_time: 24h15m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: ApprovalPending, severity: info}
            exp_annotations:
              summary: A rollout has waited long for approval.
              description: A stage has waited for approval since 1970-01-01 00:01:00 +0000 UTC.
              runbook_url: docs/runbook.md#fedsyncapprovalpending
      - {alertname: FedsyncApprovalPending, eval_time: 25h, exp_alerts: []}
      - {alertname: FedsyncRollbackStanding, eval_time: 24h, exp_alerts: []}
      - alertname: FedsyncRollbackStanding
        eval_time: 24h15m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: RolledBack, severity: info}
            exp_annotations:
              summary: A rollback by hand has stood for long.
              description: A source has run an earlier revision than its spec since 1970-01-01 00:01:00 +0000 UTC.
              runbook_url: docs/runbook.md#fedsyncrollbackstanding
      - {alertname: FedsyncRollbackStanding, eval_time: 25h, exp_alerts: []}

  - name: a suspension or a freeze fires after a week
    interval: 5m
    input_series:
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="us", state="Suspended", reason="Suspended"}'
        values: 60x2020 stale
      - series: 'fedsync_unready_since_timestamp_seconds{job="fedsync", member="us", state="Waiting", reason="Frozen"}'
        values: 60x2020 stale
    alert_rule_test:
      - {alertname: FedsyncSourcesPaused, eval_time: 7d, exp_alerts: []}
      - alertname: FedsyncSourcesPaused
        eval_time: 7d15m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: Suspended, severity: info}
            exp_annotations:
              summary: A suspension or a freeze has held sources for long.
              description: A source has been Suspended since 1970-01-01 00:01:00 +0000 UTC.
              runbook_url: docs/runbook.md#fedsyncsourcespaused
          - exp_labels: {job: fedsync, reason: Frozen, severity: info}
            exp_annotations:
              summary: A suspension or a freeze has held sources for long.
              description: A source has been Frozen since 1970-01-01 00:01:00 +0000 UTC.
              runbook_url: docs/runbook.md#fedsyncsourcespaused
      - {alertname: FedsyncSourcesPaused, eval_time: 7d30m, exp_alerts: []}

  - name: a failed stage fires, and one that waits for approval does not
    interval: 1m
    input_series:
      - series: 'fedsync_rollouts{job="fedsync", stage="canary", phase="failed"}'
        values: 2x4 stale
      - series: 'fedsync_rollouts{job="fedsync", stage="prod", phase="approval"}'
        values: 1x15
    alert_rule_test:
      - {alertname: FedsyncRolloutFailed, eval_time: 0m, exp_alerts: []}
      - alertname: FedsyncRolloutFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: fedsync, stage: canary, phase: failed, severity: warning}
            exp_annotations:
              summary: A stage of a rollout has failed.
              description: 2 sources have failed in stage canary, and are held or rolled back.
              runbook_url: docs/runbook.md#fedsyncrolloutfailed
      - {alertname: FedsyncRolloutFailed, eval_time: 6m, exp_alerts: []}

  - name: held deletions fire until they are approved
    interval: 1m
    input_series:
      - series: 'fedsync_held_deletes{job="fedsync", member="us"}'
        values: 30x9 0x5
      - series: 'fedsync_held_deletes{job="fedsync", member="eu"}'
        values: 0x15
    alert_rule_test:
      - {alertname: FedsyncDeletesHeld, eval_time: 4m, exp_alerts: []}
      - alertname: FedsyncDeletesHeld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: fedsync, member: us, severity: warning}
            exp_annotations:
              summary: Deletions wait for approval.
              description: 30 copies in us are deleted only if someone approves.
              runbook_url: docs/runbook.md#fedsyncdeletesheld
      - {alertname: FedsyncDeletesHeld, eval_time: 10m, exp_alerts: []}

  - name: a source's own hold fires as a member's does
    interval: 1m
    input_series:
      - series: 'fedsync_source_problems{job="fedsync", reason="DeletesHeld"}'
        values: 2x9 stale
      - series: 'fedsync_source_problems{job="fedsync", reason="NoClusters"}'
        values: 1x15
    alert_rule_test:
      - alertname: FedsyncDeletesHeld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: fedsync, reason: DeletesHeld, severity: warning}
            exp_annotations:
              summary: Deletions wait for approval.
              description: Copies of 2 sources are deleted only if someone approves.
              runbook_url: docs/runbook.md#fedsyncdeletesheld
      - {alertname: FedsyncDeletesHeld, eval_time: 10m, exp_alerts: []}

  - name: one replica that refuses the config is enough
    interval: 1m
    input_series:
      - series: 'fedsync_config_last_reload_successful{job="fedsync", pod="a"}'
        values: 1x15
      - series: 'fedsync_config_last_reload_successful{job="fedsync", pod="b"}'
        values: 1 0x8 1x5
    alert_rule_test:
      - {alertname: FedsyncConfigReloadFailed, eval_time: 5m, exp_alerts: []}
      - alertname: FedsyncConfigReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: fedsync, severity: warning}
            exp_annotations:
              summary: fedsync refused its config file.
              description: It runs on the last good config. A replica that restarts has none to fall back on.
              runbook_url: docs/runbook.md#fedsyncconfigreloadfailed
      - {alertname: FedsyncConfigReloadFailed, eval_time: 10m, exp_alerts: []}

  - name: FedsyncInventoryDown fires only while it lasts
    interval: 1m
    input_series:
      - series: 'fedsync_inventory_ready{job="fedsync", pod="a", inventory="capi"}'
        values: 1 0x12 1x5
    alert_rule_test:
      - {alertname: FedsyncInventoryDown, eval_time: 10m, exp_alerts: []}
      - alertname: FedsyncInventoryDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: fedsync, inventory: capi, severity: warning}
            exp_annotations:
              summary: fedsync cannot follow the inventory capi.
              description: Its members stay, but none joins or leaves, and new credentials are missed. `fedsync status` has the cause.
              runbook_url: docs/runbook.md#fedsyncinventorydown
      - {alertname: FedsyncInventoryDown, eval_time: 15m, exp_alerts: []}

  - name: FedsyncEntriesRefused fires only while it lasts
    interval: 1m
    input_series:
      - series: 'fedsync_inventory_refused_entries{job="fedsync", pod="a", inventory="capi"}'
        values: 0 2x32 0x5
    alert_rule_test:
      - {alertname: FedsyncEntriesRefused, eval_time: 30m, exp_alerts: []}
      - alertname: FedsyncEntriesRefused
        eval_time: 31m
        exp_alerts:
          - exp_labels: {job: fedsync, inventory: capi, severity: warning}
            exp_annotations:
              summary: Entries of the inventory capi are refused.
              description: Those clusters get nothing. `fedsync status` names each, with the cause.
              runbook_url: docs/runbook.md#fedsyncentriesrefused
      - {alertname: FedsyncEntriesRefused, eval_time: 35m, exp_alerts: []}

  - name: FedsyncTokenRenewalFailing fires only while it lasts
    interval: 1m
    input_series:
      - series: 'fedsync_token_renewal_failing{job="fedsync", pod="a", member="a"}'
        values: _ 1x4 stale _x5
    alert_rule_test:
      - {alertname: FedsyncTokenRenewalFailing, eval_time: 2m, exp_alerts: []}
      - alertname: FedsyncTokenRenewalFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: fedsync, member: a, severity: warning}
            exp_annotations:
              summary: The token for a cannot be renewed.
              description: Once it has expired, the member must be joined again. The log has the cause and the time.
              runbook_url: docs/runbook.md#fedsynctokenrenewalfailing
      - {alertname: FedsyncTokenRenewalFailing, eval_time: 7m, exp_alerts: []}
