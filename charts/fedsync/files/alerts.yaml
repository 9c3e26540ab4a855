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
        expr: max without (instance, pod) (fedsync_source_problems{job="fedsync", reason!="DeletesHeld"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Sources fail for a cause on the host.
          description: "{{ $labels.reason }} holds back {{ $value }} sources."
          runbook_url: docs/runbook.md#fedsyncsourcesstuck

      - alert: FedsyncDefinitionsStuck
        expr: max without (instance, pod) (fedsync_definition_problems{job="fedsync"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Definitions are not in effect, or cannot be deleted.
          description: "{{ $labels.reason }} holds back {{ $value }} definitions."
          runbook_url: docs/runbook.md#fedsyncdefinitionsstuck

      - alert: FedsyncStatusNotWritten
        expr: sum without (instance, pod) (rate(fedsync_status_write_failures_total{job="fedsync"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The host refuses statuses.
          description: "Some statuses are out of date, and so are the alerts that go by them."
          runbook_url: docs/runbook.md#fedsyncstatusnotwritten

      # These go by the age of the oldest wait, since in a busy fleet some source always waits.
      # The chart's `age` replaces the seconds after `time() -`.
      - alert: FedsyncSourcesUnhealthy
        expr: |-
          min without (instance, pod, member, state) (
            fedsync_unready_since_timestamp_seconds{job="fedsync", state=~"Synced|Waiting", reason=~"NotReady|QuotaExceeded"}
          ) < time() - 1800
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Copies are written, and have been unhealthy for long.
          description: "A source has been {{ $labels.reason }} in a member since {{ $value | humanizeTimestamp }}."
          runbook_url: docs/runbook.md#fedsyncsourcesunhealthy

      - alert: FedsyncSourcesWaiting
        expr: |-
          min without (instance, pod, member, state) (
            fedsync_unready_since_timestamp_seconds{job="fedsync", state="Waiting", reason=~"InputsPending|DependencyNotReady"}
            unless on (member) max by (member) (fedsync_member_ready{job="fedsync"}) == 0
          ) < time() - 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Sources have waited long for an input or a dependency.
          description: "A source has waited with {{ $labels.reason }} since {{ $value | humanizeTimestamp }}."
          runbook_url: docs/runbook.md#fedsyncsourceswaiting

      - alert: FedsyncSourcesPending
        expr: |-
          min without (instance, pod, member, state) (
            fedsync_unready_since_timestamp_seconds{job="fedsync", state=~"Pending|Retrying"}
            unless on (member) max by (member) (fedsync_member_ready{job="fedsync"}) == 0
            unless on (member, reason) fedsync_blocked_copies{job="fedsync"} > 0
          ) < time() - 1800
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Sources are not written, though no copy is refused.
          description: "A source has been {{ $labels.reason }} since {{ $value | humanizeTimestamp }}."
          runbook_url: docs/runbook.md#fedsyncsourcespending

      - alert: FedsyncRemovalStuck
        expr: |-
          min without (instance, pod, member, state) (
            fedsync_unready_since_timestamp_seconds{job="fedsync", state="Removing", reason!~"Suspended|Frozen"}
            unless on (member) max by (member) (fedsync_member_ready{job="fedsync"}) == 0
            unless on (member, reason) fedsync_blocked_copies{job="fedsync"} > 0
          ) < time() - 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The removal of a source does not finish.
          description: "A removal has stood at {{ $labels.reason }} since {{ $value | humanizeTimestamp }}."
          runbook_url: docs/runbook.md#fedsyncremovalstuck

      # The series is absent whenever a flapping stage is unhealthy.
      - alert: FedsyncRolloutStalled
        expr: |-
          min without (instance, pod, member, state) (
            min_over_time(fedsync_unready_since_timestamp_seconds{job="fedsync", reason="RolloutPending"}[15m])
          ) < time() - 86400
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A rollout has not reached a member for long.
          description: "A member has waited for its turn since {{ $value | humanizeTimestamp }}."
          runbook_url: docs/runbook.md#fedsyncrolloutstalled

      - alert: FedsyncApprovalPending
        expr: |-
          min without (instance, pod, member, state) (
            fedsync_unready_since_timestamp_seconds{job="fedsync", reason="ApprovalPending"}
          ) < time() - 86400
        for: 5m
        labels:
          severity: info
        annotations:
          summary: A rollout has waited long for approval.
          description: "A stage has waited for approval since {{ $value | humanizeTimestamp }}."
          runbook_url: docs/runbook.md#fedsyncapprovalpending

      - alert: FedsyncRollbackStanding
        expr: |-
          min without (instance, pod, member, state) (
            fedsync_unready_since_timestamp_seconds{job="fedsync", reason="RolledBack"}
          ) < time() - 86400
        for: 5m
        labels:
          severity: info
        annotations:
          summary: A rollback by hand has stood for long.
          description: "A source has run an earlier revision than its spec since {{ $value | humanizeTimestamp }}."
          runbook_url: docs/runbook.md#fedsyncrollbackstanding

      - alert: FedsyncSourcesPaused
        expr: |-
          min without (instance, pod, member, state) (
            fedsync_unready_since_timestamp_seconds{job="fedsync", reason=~"Suspended|Frozen"}
          ) < time() - 604800
        for: 5m
        labels:
          severity: info
        annotations:
          summary: A suspension or a freeze has held sources for long.
          description: "A source has been {{ $labels.reason }} since {{ $value | humanizeTimestamp }}."
          runbook_url: docs/runbook.md#fedsyncsourcespaused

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
        expr: |-
          max without (instance, pod) (fedsync_held_deletes{job="fedsync"}) > 0
          or max without (instance, pod) (fedsync_source_problems{job="fedsync", reason="DeletesHeld"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Deletions wait for approval.
          description: >-
            {{ if $labels.member }}{{ $value }} copies in {{ $labels.member }}{{ else }}Copies of {{ $value }} sources{{ end }}
            are deleted only if someone approves.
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

      - alert: FedsyncInventoryDown
        expr: min without (instance, pod) (fedsync_inventory_ready{job="fedsync"}) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: fedsync cannot follow the inventory {{ $labels.inventory }}.
          description: Its members stay, but none joins or leaves, and new credentials are missed. `fedsync status` has the cause.
          runbook_url: docs/runbook.md#fedsyncinventorydown

      - alert: FedsyncEntriesRefused
        expr: max without (instance, pod) (fedsync_inventory_refused_entries{job="fedsync"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Entries of the inventory {{ $labels.inventory }} are refused.
          description: Those clusters get nothing. `fedsync status` names each, with the cause.
          runbook_url: docs/runbook.md#fedsyncentriesrefused

      - alert: FedsyncTokenRenewalFailing
        expr: max without (instance, pod) (fedsync_token_renewal_failing{job="fedsync"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The token for {{ $labels.member }} cannot be renewed.
          description: Once it has expired, the member must be joined again. The log has the cause and the time.
          runbook_url: docs/runbook.md#fedsynctokenrenewalfailing
