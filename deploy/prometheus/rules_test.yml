# promtool test rules rules_test.yml
# Each test lists everything that fires, so every other alert is shown to stay quiet.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy table
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="orders",state="missing"}'
        values: 0x900
      - series: 'cdc_reconciler_diff_percent{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_judging{pipeline="shop",table="orders"}'
        values: 1x900
      - series: 'cdc_reconciler_table_error{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_coverage_gap{pipeline="shop",table="orders",kind="no_events"}'
        values: 0x900
      - series: 'cdc_reconciler_table_silent{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_unverified_keys{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_lost_offsets_total{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_rejected_events_total{pipeline="shop",table="orders",reason="undecodable"}'
        values: 0x900
      - series: 'cdc_reconciler_sweep_failures_total{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_sweep_interval_seconds{pipeline="shop",table="orders"}'
        values: 21600x900
      - series: 'cdc_reconciler_sweep_success_timestamp_seconds{pipeline="shop",table="orders"}'
        values: 0x359 21600x359 43200x359
      - series: 'cdc_reconciler_connection_up{pipeline="shop",connection="kafka"}'
        values: 1x900
      - series: 'cdc_reconciler_pipeline_errors{pipeline="shop"}'
        values: 0x900
      - series: 'cdc_reconciler_healthy{job="cdc-reconciler"}'
        values: 1x900
    promql_expr_test:
      - {expr: &firing 'count without (alertstate) (ALERTS{alertstate="firing"})', eval_time: 1h, exp_samples: []}
      - {expr: *firing, eval_time: 13h, exp_samples: []}

  - name: 3 of 100,000 rows are lost, then loaded
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="orders",state="missing"}'
        values: 3x19 0x10
      - series: 'cdc_reconciler_diff_percent{pipeline="shop",table="orders"}'
        values: 0.003x19 0x10
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcFindingsStay",severity="warning",pipeline="shop",table="orders",new="0"}'}
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: rows that are three minutes late
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="orders",state="missing"}'
        values: 0 500x2 0x20
      - series: 'cdc_reconciler_diff_percent{pipeline="shop",table="orders"}'
        values: 0 50x2 0x20
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - {expr: *firing, eval_time: 6m, exp_samples: []}
      - {expr: *firing, eval_time: 16m, exp_samples: []}

  - name: a share that grows
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_diff_percent{pipeline="shop",table="orders"}'
        values: 0.09x9 0.1x9 1x9
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcDiffWarning",severity="warning",pipeline="shop",table="orders",new="0"}'}
      - expr: *firing
        eval_time: 24m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcDiffWarning",severity="warning",pipeline="shop",table="orders",new="0"}'}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcDiffWarning",severity="warning",pipeline="shop",table="orders",new="0"}'}
          - {value: 1, labels: '{alertname="CdcDiffCritical",severity="critical",pipeline="shop",table="orders",new="0"}'}

  - name: a new table is one level lower
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 1x30
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="orders",state="missing"}'
        values: 50x30
      - series: 'cdc_reconciler_diff_percent{pipeline="shop",table="orders"}'
        values: 50x30
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcDiffCritical",severity="warning",pipeline="shop",table="orders",new="1"}'}
          - {value: 1, labels: '{alertname="CdcDiffWarning",severity="info",pipeline="shop",table="orders",new="1"}'}
          - {value: 1, labels: '{alertname="CdcFindingsStay",severity="info",pipeline="shop",table="orders",new="1"}'}

  - name: findings fire while the table is not judged
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="orders",state="missing"}'
        values: 50x30
      - series: 'cdc_reconciler_diff_percent{pipeline="shop",table="orders"}'
        values: 5x30
      - series: 'cdc_reconciler_judging{pipeline="shop",table="orders"}'
        values: 0x30
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcDiffWarning",severity="warning",pipeline="shop",table="orders",new="0"}'}
          - {value: 1, labels: '{alertname="CdcDiffCritical",severity="critical",pipeline="shop",table="orders",new="0"}'}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcDiffWarning",severity="warning",pipeline="shop",table="orders",new="0"}'}
          - {value: 1, labels: '{alertname="CdcDiffCritical",severity="critical",pipeline="shop",table="orders",new="0"}'}
          - {value: 1, labels: '{alertname="CdcFindingsStay",severity="warning",pipeline="shop",table="orders",new="0"}'}
          - {value: 1, labels: '{alertname="CdcNotJudging",severity="warning",pipeline="shop",table="orders",new="0"}'}

  - name: a restart at another address resolves nothing, and healing does
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders",instance="a"}'
        values: 0x20 stale
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders",instance="b"}'
        values: _x24 0x20
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="orders",state="missing",instance="a"}'
        values: 3x20 stale
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="orders",state="missing",instance="b"}'
        values: _x24 3x2 0x10
    promql_expr_test:
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcFindingsStay",severity="warning",pipeline="shop",table="orders",new="0"}'}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcFindingsStay",severity="warning",pipeline="shop",table="orders",new="0"}'}
      - {expr: *firing, eval_time: 27m, exp_samples: []}

  - name: a dead loader
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="a"}'
        values: 0x60
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="a",state="missing"}'
        values: 0+1x9 0x10
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="b"}'
        values: 0x60
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="b",state="missing"}'
        values: 0+1x9 0x10
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="c"}'
        values: 0x60
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="c",state="missing"}'
        values: 0+1x9 0x10
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="d"}'
        values: 0x60
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="d",state="missing"}'
        values: 0+1x9 0x10
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="e"}'
        values: 0x60
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="e",state="missing"}'
        values: 0 0 0+1x7 0x10
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: []}
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcPipelineDiverging",severity="critical",pipeline="shop"}'}
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: old findings in five tables are no dead loader
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="a"}'
        values: 0x60
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="a",state="missing"}'
        values: 2x60
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="b"}'
        values: 0x60
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="b",state="missing"}'
        values: 2x60
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="c"}'
        values: 0x60
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="c",state="missing"}'
        values: 2x60
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="d"}'
        values: 0x60
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="d",state="missing"}'
        values: 2x60
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="e"}'
        values: 0x60
      - series: 'cdc_reconciler_divergent_keys{pipeline="shop",table="e",state="missing"}'
        values: 2x60
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}

  - name: keys with no evidence
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_unverified_keys{pipeline="shop",table="orders"}'
        values: 2x70
    promql_expr_test:
      - {expr: *firing, eval_time: 59m, exp_samples: []}
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {value: 1, labels: '{alertname="CdcKeysUnverified",severity="warning",pipeline="shop",table="orders",new="0"}'}

  - name: one gap stays, and another closes within ten minutes
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_coverage_gap{pipeline="shop",table="orders",kind="no_events"}'
        values: 1x19 0x10
      - series: 'cdc_reconciler_coverage_gap{pipeline="shop",table="orders",kind="rejected_events"}'
        values: 1x5 0x24
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcCoverageGap",severity="warning",pipeline="shop",table="orders",kind="no_events",new="0"}'}
      - {expr: *firing, eval_time: 20m, exp_samples: []}
    alert_rule_test:
      - eval_time: 10m
        alertname: CdcCoverageGap
        exp_alerts:
          - exp_labels: {severity: warning, pipeline: shop, table: orders, kind: no_events, new: "0"}
            exp_annotations:
              summary: "Loss in shop.orders could go unseen: no_events"
              description: "For what is not seen and how to close the gap, run: reconciler status shop.orders"
              runbook_url: docs/alerts.md#cdccoveragegap
              page_url: http://127.0.0.1:8642/?table=shop.orders

  - name: a silent source
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_table_silent{pipeline="shop",table="orders"}'
        values: 1x10
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcSourceSilent",severity="warning",pipeline="shop",table="orders",new="0"}'}

  - name: errors
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_table_error{pipeline="shop",table="orders"}'
        values: 1x20
      - series: 'cdc_reconciler_pipeline_errors{pipeline="shop"}'
        values: 1x20
      - series: 'cdc_reconciler_connection_up{pipeline="shop",connection="source"}'
        values: 0x20
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcConnectionDown",severity="warning",pipeline="shop",connection="source"}'}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcConnectionDown",severity="warning",pipeline="shop",connection="source"}'}
          - {value: 1, labels: '{alertname="CdcTableError",severity="warning",pipeline="shop",table="orders",new="0"}'}
          - {value: 1, labels: '{alertname="CdcPipelineError",severity="warning",pipeline="shop"}'}

  - name: one rejected event, under a known reason and under a new one
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_rejected_events_total{pipeline="shop",table="orders",reason="undecodable"}'
        values: 0x29 1x60
      - series: 'cdc_reconciler_rejected_events_total{pipeline="shop",reason="no_key"}'
        values: _x50 1x40
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcEventsRejected",severity="warning",pipeline="shop",reason="undecodable"}'}
      - expr: *firing
        eval_time: 51m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcEventsRejected",severity="warning",pipeline="shop",reason="no_key"}'}
      - {expr: *firing, eval_time: 70m, exp_samples: []}

  - name: offsets are lost while the daemon is down for long, and again while it runs
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_lost_offsets_total{pipeline="shop",table="orders"}'
        values: 0x9 stale _x489 40x99 45x99
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 501m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcOffsetsLost",severity="warning",pipeline="shop",table="orders",new="0"}'}
      - {expr: *firing, eval_time: 540m, exp_samples: []}
      - expr: *firing
        eval_time: 601m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcOffsetsLost",severity="warning",pipeline="shop",table="orders",new="0"}'}

  - name: sweeps fail, until one succeeds
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_sweep_failures_total{pipeline="shop",table="orders"}'
        values: 0x69 1+1x20 21x20
      - series: 'cdc_reconciler_sweep_success_timestamp_seconds{pipeline="shop",table="orders"}'
        values: 0x90 5460x20
    promql_expr_test:
      - {expr: *firing, eval_time: 84m, exp_samples: []}
      - expr: *firing
        eval_time: 85m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcSweepFailing",severity="warning",pipeline="shop",table="orders",new="0"}'}
      - {expr: *firing, eval_time: 92m, exp_samples: []}

  - name: a sweep is overdue
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_sweep_interval_seconds{pipeline="shop",table="orders"}'
        values: 3600x200
      - series: 'cdc_reconciler_sweep_success_timestamp_seconds{pipeline="shop",table="orders"}'
        values: 0x200
    promql_expr_test:
      - {expr: *firing, eval_time: 150m, exp_samples: []}
      - expr: *firing
        eval_time: 151m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcSweepOverdue",severity="warning",pipeline="shop",table="orders",new="0"}'}

  - name: a table is never swept, and another is not meant to be
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="orders"}'
        values: 0x900
      - series: 'cdc_reconciler_sweep_interval_seconds{pipeline="shop",table="orders"}'
        values: 3600x900
      - series: 'cdc_reconciler_table_new{pipeline="shop",table="unswept"}'
        values: 0x900
    promql_expr_test:
      - {expr: *firing, eval_time: 11h, exp_samples: []}
      - expr: *firing
        eval_time: 12h
        exp_samples:
          - {value: 1, labels: '{alertname="CdcNeverSwept",severity="warning",pipeline="shop",table="orders",new="0"}'}

  - name: the daemon restarts, and later stays down
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1 0x3 1x4 0x10
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcReconcilerDown",severity="critical",job="cdc-reconciler"}'}

  - name: the daemon answers but has stalled
    interval: 1m
    input_series:
      - series: 'up{job="cdc-reconciler"}'
        values: 1x900
      - series: 'cdc_reconciler_healthy{job="cdc-reconciler"}'
        values: 0x10
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcReconcilerDown",severity="critical",job="cdc-reconciler"}'}

  - name: the daemon is not scraped at all
    interval: 1m
    input_series:
      - series: 'up{job="other"}'
        values: 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: '{alertname="CdcReconcilerDown",severity="critical",job="cdc-reconciler"}'}
