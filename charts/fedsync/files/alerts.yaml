# Prometheus loads this file as it is, if the scrape job is called "fedsync". The chart makes its
# PrometheusRule from it.
#
# The rules drop the labels of the replica, so that an alert is the same one after a failover.
groups:
  - name: fedsync
    rules:
      - alert: FedsyncNoLeader
        expr: absent(fedsync_leader{job="fedsync"} == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No fedsync replica leads.
          description: Nothing is propagated, and no other fedsync alert about members can fire.
          runbook_url: docs/runbook.md#fedsyncnoleader

      - alert: FedsyncHostNotFollowed
        expr: min without (instance, pod) (fedsync_host_ready{job="fedsync"} and fedsync_leader{job="fedsync"} == 1) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: fedsync cannot follow its host.
          description: Edits of sources may reach no member. Copies are kept as they were last seen to be wanted.
          runbook_url: docs/runbook.md#fedsynchostnotfollowed

      - alert: FedsyncMemberDown
        expr: max without (instance, pod) (fedsync_member_ready{job="fedsync"}) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: fedsync cannot use a member cluster.
          description: "{{ $labels.member }} is not ready, so no change reaches it."
          runbook_url: docs/runbook.md#fedsyncmemberdown

      # A member that is down and deletions that are held have alerts of their own.
      - alert: FedsyncCopiesBlocked
        expr: |-
          max without (instance, pod) (fedsync_blocked_copies{job="fedsync", class="recoverable", reason!="DeletesHeld"}) > 0
          unless on (member) max by (member) (fedsync_member_ready{job="fedsync"}) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Copies have been blocked in a member for long.
          description: "{{ $labels.reason }} holds back {{ $value }} copies in {{ $labels.member }}."
          runbook_url: docs/runbook.md#fedsynccopiesblocked

      - alert: FedsyncTerminalFailures
        expr: max without (instance, pod) (fedsync_blocked_copies{job="fedsync", class="terminal"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Copies have failed and are not retried.
          description: "{{ $value }} copies in {{ $labels.member }} failed with {{ $labels.reason }}."
          runbook_url: docs/runbook.md#fedsyncterminalfailures

      # A missing template or a broken definition stops a source before any member sees it.
      - alert: FedsyncSourcesStuck
        expr: |-
          max without (instance, pod) (fedsync_sources{job="fedsync", state=~"Failed|Retrying"}) > 0
          unless on () fedsync_blocked_copies{job="fedsync"} > 0
          unless on () fedsync_held_deletes{job="fedsync"} > 0
          unless on () max by (member) (fedsync_member_ready{job="fedsync"}) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Sources fail for a cause on the host.
          description: "{{ $value }} sources of kind {{ $labels.kind }} are {{ $labels.state }}, though no member refuses them."
          runbook_url: docs/runbook.md#fedsyncsourcesstuck

      - alert: FedsyncRolloutFailed
        expr: max without (instance, pod) (fedsync_rollouts{job="fedsync", phase="failed"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A stage of a rollout has failed.
          description: "{{ $value }} sources have failed in stage {{ $labels.stage }}, and are held or rolled back."
          runbook_url: docs/runbook.md#fedsyncrolloutfailed

      - alert: FedsyncDeletesHeld
        expr: max without (instance, pod) (fedsync_held_deletes{job="fedsync"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Deletions wait for approval.
          description: "{{ $value }} copies in {{ $labels.member }} are deleted only if someone approves."
          runbook_url: docs/runbook.md#fedsyncdeletesheld

      - alert: FedsyncConfigReloadFailed
        expr: min without (instance, pod) (fedsync_config_last_reload_successful{job="fedsync"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: fedsync refused its config file.
          description: It runs on the last good config. A replica that restarts has none to fall back on.
          runbook_url: docs/runbook.md#fedsyncconfigreloadfailed
