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

  - name: a source that fails with no blocker fires, and one that waits does not
    interval: 1m
    input_series:
      - series: 'fedsync_sources{job="fedsync", kind="WebApp", state="Retrying"}'
        values: 4x20
      - series: 'fedsync_sources{job="fedsync", kind="WebApp", state="Waiting"}'
        values: 2x20
      - series: 'fedsync_sources{job="fedsync", kind="WebApp", state="Failed"}'
        values: 0x20
      - series: 'fedsync_member_ready{job="fedsync", member="us"}'
        values: 1x17 0x3
    alert_rule_test:
      - {alertname: FedsyncSourcesStuck, eval_time: 14m, exp_alerts: []}
      - alertname: FedsyncSourcesStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: fedsync, kind: WebApp, state: Retrying, severity: warning}
            exp_annotations:
              summary: Sources fail for a cause on the host.
              description: 4 sources of kind WebApp are Retrying, though no member refuses them.
              runbook_url: docs/runbook.md#fedsyncsourcesstuck
      - {alertname: FedsyncSourcesStuck, eval_time: 18m, exp_alerts: []}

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
