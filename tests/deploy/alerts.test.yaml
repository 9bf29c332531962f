# For `promtool test rules`.
rule_files: [../../deploy/monitoring/alerts.yaml]

tests:
  - name: workers that vanish, and one that remains
    interval: 1m
    input_series:
      - {series: 'weakstream_worker_ready{pipeline="gone", instance="a"}', values: 1 1 stale}
      - {series: 'weakstream_worker_ready{pipeline="fine", instance="a"}', values: 1 1 stale}
      - {series: 'weakstream_worker_ready{pipeline="fine", instance="b"}', values: 1x20}
    alert_rule_test:
      - {alertname: WeakstreamDown, eval_time: 4m}
      - alertname: WeakstreamDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {pipeline: gone, severity: critical}
            exp_annotations:
              summary: No worker of gone is processing
              description: Read the workers' logs, and run `weakstream check`.

  - name: a backlog that grows, one that shrinks, and dead letters that two workers report
    interval: 1m
    input_series:
      - {series: 'weakstream_worker_lag{pipeline="slow", role="features"}', values: 200000+99x30}
      - {series: 'weakstream_worker_lag{pipeline="fine", role="features"}', values: 900000-99x30}
      - {series: 'weakstream_events_total{pipeline="fine", instance="a"}', values: 0+1000x30}
      - {series: 'weakstream_dead_letters_total{pipeline="fine", instance="a"}', values: 0+7x30}
      - {series: 'weakstream_dead_letters_total{pipeline="fine", instance="b"}', values: 0+7x30}
      - {series: 'weakstream_events_total{pipeline="bad", instance="a"}', values: 0x30}
      - {series: 'weakstream_dead_letters_total{pipeline="bad", instance="a"}', values: 0+7x30}
    promql_expr_test:
      - expr: count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="WeakstreamFallingBehind", pipeline="slow"}', value: 1}
          - {labels: '{alertname="WeakstreamDeadLetters", pipeline="bad"}', value: 1}
          - {labels: '{alertname="WeakstreamNoEvents", pipeline="bad"}', value: 1}
