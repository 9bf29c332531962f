# Every worker reports the whole pipeline's series alike, so those are taken with max.
groups:
  - name: weakstream
    rules:
      - alert: WeakstreamDown
        expr: >-
          max by (pipeline) (last_over_time(weakstream_worker_ready[1d])) >= 0
          unless max by (pipeline) (weakstream_worker_ready) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker of {{ $labels.pipeline }} is processing"
          description: Read the workers' logs, and run `weakstream check`.

      - alert: WeakstreamWorkerStuck
        expr: weakstream_worker_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A worker of {{ $labels.pipeline }} is stuck"
          description: Restart it. Another worker takes over from its last commit.

      - alert: WeakstreamKafkaUnreachable
        expr: min by (pipeline) (weakstream_worker_reads_kafka) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A worker of {{ $labels.pipeline }} cannot read Kafka"
          description: Its dashboard names the broker and the cause.

      - alert: WeakstreamPartDown
        expr: >-
          max by (pipeline, kind)
          (weakstream_problem{kind=~"broker_down|worker_silent|no_worker"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Part of {{ $labels.pipeline }} is down: {{ $labels.kind }}"
          description: "`weakstream status` names it."

      - alert: WeakstreamInputInDoubt
        expr: >-
          max by (pipeline, kind)
          (weakstream_problem{kind=~"input_broken|labels_stopped|labeller_stuck|dead_letters"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A producer of {{ $labels.pipeline }} may be broken: {{ $labels.kind }}"
          description: "`weakstream status` says what has changed."

      - alert: WeakstreamNotLearning
        expr: >-
          max by (pipeline, kind)
          (weakstream_problem{kind=~"nothing_learned|learning_paused|near_twins"}) == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.pipeline }} does not learn as it could: {{ $labels.kind }}"
          description: "`weakstream status` says what to try."

      - alert: WeakstreamStreamFell
        expr: max by (pipeline) (weakstream_problem{kind="stream_fell"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Accuracy has fallen in some streams of {{ $labels.pipeline }}"
          description: The dashboard lists them first, each with its chart.

      - alert: WeakstreamFallingBehind
        expr: >-
          sum by (pipeline) (weakstream_worker_lag{role="features"}) > 100000
          and sum by (pipeline) (delta(weakstream_worker_lag{role="features"}[10m])) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has a backlog that is not shrinking"
          description: Add workers, or look in their logs for a registry that is down.

      - alert: WeakstreamNoEvents
        expr: max by (pipeline) (increase(weakstream_events_total[30m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has read no event for half an hour"
          description: Look at the producers, and in the workers' logs for a registry that is down.

      - alert: WeakstreamDeadLetters
        expr: >-
          max by (pipeline) (rate(weakstream_dead_letters_total[10m]))
          > 0.01 * max by (pipeline) (rate(weakstream_events_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} refuses over 1% of its input"
          description: "`weakstream tail dead-letters` gives each cause."

      - alert: WeakstreamLabelsNotJoining
        expr: >-
          max by (pipeline, kind)
          (weakstream_problem{kind=~"no_label_joins|window_too_short|labels_unmatched"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Labels of {{ $labels.pipeline }} miss their events: {{ $labels.kind }}"
          description: "`weakstream check` compares their ids and delays with the settings."

      - alert: WeakstreamAccuracyFell
        expr: max by (pipeline) (weakstream_problem{kind="accuracy_fell"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The rolling accuracy of {{ $labels.pipeline }} is well below its usual level"
          description: The stream may have drifted. More labels, or a larger budget, speed recovery.

      - alert: WeakstreamClassesInDoubt
        expr: max by (pipeline, kind) (weakstream_problem{kind=~"class_missed|one_class"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} cannot tell its classes apart: {{ $labels.kind }}"
          description: "`weakstream status` gives each class's figures, and what to try."

      - alert: WeakstreamQueriesUnanswered
        expr: max by (pipeline) (weakstream_problem{kind="queries_unanswered"}) == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Nobody answers the queries of {{ $labels.pipeline }}"
          description: "`weakstream annotate` serves them to annotators."
