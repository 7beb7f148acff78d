# Alerts for cdc-reconciler, which must be scraped as the job `cdc-reconciler`.
# Put the address of your copy of the runbook in place of docs/alerts.md, and your daemon's in place of 127.0.0.1:8642.
groups:
  # One group, so that each alert sees the series that were recorded a moment before.
  - name: cdc-reconciler
    rules:
      # These three keep their last value for 15 minutes without a scrape, so that a restart resolves no finding.
      - record: table:cdc_reconciler_findings:max
        expr: |
          max by (pipeline, table) (sum without (state) (cdc_reconciler_divergent_keys))
          or max by (pipeline, table) (sum without (state) (last_over_time(cdc_reconciler_divergent_keys[15m])))
      - record: table:cdc_reconciler_diff_percent:max
        expr: |
          max by (pipeline, table) (cdc_reconciler_diff_percent)
          or max by (pipeline, table) (last_over_time(cdc_reconciler_diff_percent[15m]))
      # Always 1, with the label `new`, from which each table's alerts take their severity.
      - record: table:cdc_reconciler_table:info
        expr: |
          count_values by (pipeline, table) ("new",
            max by (pipeline, table) (cdc_reconciler_table_new)
            or max by (pipeline, table) (last_over_time(cdc_reconciler_table_new[15m])))
      - record: table:cdc_reconciler_lost_offsets:max
        expr: max by (pipeline, table) (cdc_reconciler_lost_offsets_total)

      # Findings. None of these asks whether the table is being judged: a lost row stays lost during an outage.
      - alert: CdcPipelineDiverging
        expr: |
          count by (pipeline) (
            table:cdc_reconciler_findings:max > min_over_time(table:cdc_reconciler_findings:max[30m])
            and on (pipeline, table) table:cdc_reconciler_table:info{new="0"}
          ) >= 5
        for: 4m
        labels:
          severity: critical
        annotations:
          summary: "Findings have grown in {{ $value }} tables of {{ $labels.pipeline }}"
          description: "Its loader or its connector has probably stopped. Run: reconciler status"
          runbook_url: docs/alerts.md#cdcpipelinediverging
          page_url: "http://127.0.0.1:8642/?view=stuck"
      - alert: CdcDiffCritical
        expr: |
          (table:cdc_reconciler_diff_percent:max >= 1)
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        for: 5m
        labels:
          severity: '{{ if eq $labels.new "1" }}warning{{ else }}critical{{ end }}'
        annotations:
          summary: &diverged '{{ $value | printf "%.3g" }}% of {{ $labels.pipeline }}.{{ $labels.table }} has diverged'
          description: &stuck "To list the keys and their causes, run: reconciler stuck {{ $labels.pipeline }}.{{ $labels.table }}"
          runbook_url: docs/alerts.md#findings
          page_url: &page 'http://127.0.0.1:8642/?table={{ printf "%s.%s" $labels.pipeline $labels.table | urlquery }}'
      - alert: CdcDiffWarning
        expr: |
          (table:cdc_reconciler_diff_percent:max >= 0.1)
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        for: 5m
        labels: &warning
          severity: '{{ if eq $labels.new "1" }}info{{ else }}warning{{ end }}'
        annotations:
          summary: *diverged
          description: *stuck
          runbook_url: docs/alerts.md#findings
          page_url: *page
      - alert: CdcFindingsStay
        expr: |
          (table:cdc_reconciler_findings:max > 0)
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        for: 15m
        labels: *warning
        annotations:
          summary: '{{ $value | printf "%.0f" }} key(s) of {{ $labels.pipeline }}.{{ $labels.table }} are wrong in the warehouse'
          description: *stuck
          runbook_url: docs/alerts.md#findings
          page_url: *page

      # What is not known.
      - alert: CdcCoverageGap
        expr: |
          (max by (pipeline, table, kind) (cdc_reconciler_coverage_gap) == 1)
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        for: 10m
        labels: *warning
        annotations:
          summary: "Loss in {{ $labels.pipeline }}.{{ $labels.table }} could go unseen: {{ $labels.kind }}"
          description: "For what is not seen and how to close the gap, run: reconciler status {{ $labels.pipeline }}.{{ $labels.table }}"
          runbook_url: docs/alerts.md#cdccoveragegap
          page_url: *page
      - alert: CdcKeysUnverified
        expr: |
          (max by (pipeline, table) (cdc_reconciler_unverified_keys) > 0)
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        for: 1h
        labels: *warning
        annotations:
          summary: "Overdue keys of {{ $labels.pipeline }}.{{ $labels.table }} have no evidence either way"
          description: "Run: reconciler stuck {{ $labels.pipeline }}.{{ $labels.table }} --state unverified"
          runbook_url: docs/alerts.md#cdckeysunverified
      - alert: CdcNotJudging
        expr: |
          (max by (pipeline, table) (cdc_reconciler_judging) == 0)
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        for: 15m
        labels: *warning
        annotations:
          summary: "New loss in {{ $labels.pipeline }}.{{ $labels.table }} would not be noticed"
          description: "The daemon is catching up or cut off. For the reason, run: reconciler status"
          runbook_url: docs/alerts.md#cdcnotjudging
      - alert: CdcSourceSilent
        expr: |
          (max by (pipeline, table) (cdc_reconciler_table_silent) == 1)
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        for: 5m
        labels: *warning
        annotations:
          summary: "{{ $labels.pipeline }}.{{ $labels.table }} has sent no change and no heartbeat for longer than max_silence"
          description: "Check the connector, then run: reconciler recheck {{ $labels.pipeline }}.{{ $labels.table }} --wait"
          runbook_url: docs/alerts.md#cdcsourcesilent
      - alert: CdcTableError
        expr: |
          (max by (pipeline, table) (cdc_reconciler_table_error) == 1)
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        for: 10m
        labels: *warning
        annotations:
          summary: "{{ $labels.pipeline }}.{{ $labels.table }} cannot be checked"
          description: &error "For the error, run: reconciler status"
          runbook_url: docs/alerts.md#errors
      - alert: CdcPipelineError
        expr: max by (pipeline) (cdc_reconciler_pipeline_errors) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} has an error that concerns all its tables"
          description: *error
          runbook_url: docs/alerts.md#errors
      - alert: CdcConnectionDown
        expr: min by (pipeline, connection) (cdc_reconciler_connection_up) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.connection }} connection of {{ $labels.pipeline }} is down"
          description: *error
          runbook_url: docs/alerts.md#errors
      - alert: CdcEventsRejected
        # A reason's series begins with its first rejection, which increase() does not count.
        expr: |
          sum by (pipeline, reason) (
            increase(cdc_reconciler_rejected_events_total[15m]) > 0
            or (cdc_reconciler_rejected_events_total > 0
                unless last_over_time(cdc_reconciler_rejected_events_total[1h] offset 15m))
          )
        labels:
          severity: warning
        annotations:
          summary: "Messages of {{ $labels.pipeline }} were skipped as {{ $labels.reason }}"
          description: "The daemon's log gives the topic, partition and offset."
          runbook_url: docs/alerts.md#cdceventsrejected
      - alert: CdcOffsetsLost
        # Offsets are lost while the daemon is down, so the rise may have no sample before it.
        expr: |
          (table:cdc_reconciler_lost_offsets:max > (
            last_over_time(table:cdc_reconciler_lost_offsets:max[6h] offset 30m) or table:cdc_reconciler_lost_offsets:max * 0
          ))
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        labels: *warning
        annotations:
          summary: "Retention removed records of {{ $labels.pipeline }}.{{ $labels.table }} before they were read"
          description: "Only a sweep can say what they held. Run: reconciler recheck {{ $labels.pipeline }}.{{ $labels.table }} --wait"
          runbook_url: docs/alerts.md#cdcoffsetslost

      # Sweeps.
      - alert: CdcSweepFailing
        expr: |
          (sum by (pipeline, table) (increase(cdc_reconciler_sweep_failures_total[1h])) > 0
           unless time() - max by (pipeline, table) (cdc_reconciler_sweep_success_timestamp_seconds) < 3600)
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        for: 15m
        labels: *warning
        annotations:
          summary: "Sweeps of {{ $labels.pipeline }}.{{ $labels.table }} fail"
          description: &sweep "To try one now, run: reconciler recheck {{ $labels.pipeline }}.{{ $labels.table }} --wait"
          runbook_url: docs/alerts.md#sweeps
      - alert: CdcSweepOverdue
        expr: |
          (time() - max by (pipeline, table) (cdc_reconciler_sweep_success_timestamp_seconds)
           > 2 * max by (pipeline, table) (cdc_reconciler_sweep_interval_seconds))
          * on (pipeline, table) group_left (new) table:cdc_reconciler_table:info
        for: 30m
        labels: *warning
        annotations:
          summary: "{{ $labels.pipeline }}.{{ $labels.table }} was last swept {{ $value | humanizeDuration }} ago"
          description: *sweep
          runbook_url: docs/alerts.md#sweeps
      - alert: CdcNeverSwept
        expr: |
          table:cdc_reconciler_table:info
          and on (pipeline, table) cdc_reconciler_sweep_interval_seconds
          unless on (pipeline, table) cdc_reconciler_sweep_success_timestamp_seconds
        for: 12h
        labels: *warning
        annotations:
          summary: "{{ $labels.pipeline }}.{{ $labels.table }} has never been swept"
          description: *sweep
          runbook_url: docs/alerts.md#sweeps

      # The daemon.
      - alert: CdcReconcilerDown
        # By job alone: a pod that keeps being replaced has a new address each time.
        expr: |
          count by (job) (up{job="cdc-reconciler"} == 0 or cdc_reconciler_healthy == 0)
          or absent(up{job="cdc-reconciler"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "cdc-reconciler is down or stalled, and loss would not be noticed"
          description: "Read its log. It carries on from where it stopped."
          runbook_url: docs/alerts.md#cdcreconcilerdown
