# For any job with "tidegate" in its name. The chart narrows that to its own release. docs/runbook.md has each alert.
groups:
  - name: tidegate
    rules:
      - alert: TidegateDown
        expr: max by (namespace, job) (up{job=~".*tidegate.*"}) == 0 or absent(up{job=~".*tidegate.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is running.
          runbook: docs/runbook.md#tidegatedown

      - alert: TidegateStalled
        # By worker, so that the others cannot hide one. A delivery that hangs also stops the lag from moving.
        expr: |
          rate(tidegate_latency_seconds_count{job=~".*tidegate.*"}[3m]) == 0
          and on (namespace, job, instance) (
            min_over_time(tidegate_consumer_lag{job=~".*tidegate.*"}[3m]) > 0
            or min_over_time(tidegate_queue_depth{job=~".*tidegate.*", queue="delivery"}[3m]) > 0
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker has posts waiting and delivers none.
          runbook: docs/runbook.md#tidegatestalled

      - alert: TidegatePostsExpired
        expr: |
          sum by (namespace, job) (
            increase(tidegate_expired_records_total{job=~".*tidegate.*"}[30m]) > 0
            or (tidegate_expired_records_total{job=~".*tidegate.*"} > 0
                unless tidegate_expired_records_total{job=~".*tidegate.*"} offset 30m)
          )
        labels: {severity: critical}
        annotations:
          summary: Retention removed posts before they were read.
          runbook: docs/runbook.md#tidegatepostsexpired

      - alert: TidegateLagGrowing
        expr: |
          sum by (namespace, job) (tidegate_consumer_lag{job=~".*tidegate.*"}) > 10000
          and deriv(sum by (namespace, job) (tidegate_consumer_lag{job=~".*tidegate.*"})[10m:1m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Posts arrive faster than they are labelled.
          runbook: docs/runbook.md#tidegatelaggrowing

      - alert: TidegateLatencyHigh
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, job, le) (rate(tidegate_latency_seconds_bucket{job=~".*tidegate.*"}[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of labels are more than 5 s late.
          runbook: docs/runbook.md#tidegatelatencyhigh

      - alert: TidegateDeadLetters
        expr: |
          sum by (namespace, job) (rate(tidegate_dead_letters_total{job=~".*tidegate.*"}[10m]))
          > 0.001 * sum by (namespace, job) (rate(tidegate_latency_seconds_count{job=~".*tidegate.*"}[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 0.1% of records cannot be labelled.
          runbook: docs/runbook.md#tidegatedeadletters

      - record: job:tidegate_alerts:rate5m
        expr: sum by (namespace, job) (rate(tidegate_alerts_total{job=~".*tidegate.*"}[5m]))
      - record: job:tidegate_posts:rate5m
        expr: sum by (namespace, job) (rate(tidegate_posts_total{job=~".*tidegate.*"}[5m]))
      # Alerts in half an hour: as they were, and as the day before that would have had them for as many posts.
      - record: job:tidegate_alerts:seen30m
        expr: 1800 * avg_over_time(job:tidegate_alerts:rate5m{job=~".*tidegate.*"}[30m])
      - record: job:tidegate_alerts:expected30m
        expr: |
          1800 * avg_over_time(job:tidegate_posts:rate5m{job=~".*tidegate.*"}[30m])
          * avg_over_time(job:tidegate_alerts:rate5m{job=~".*tidegate.*"}[1d] offset 1h)
          / (avg_over_time(job:tidegate_posts:rate5m{job=~".*tidegate.*"}[1d] offset 1h) > 0)
      - alert: TidegateAlertRateOff
        expr: |
          job:tidegate_alerts:seen30m{job=~".*tidegate.*"} > 3 * job:tidegate_alerts:expected30m + 20
          or job:tidegate_alerts:expected30m{job=~".*tidegate.*"} > 3 * job:tidegate_alerts:seen30m + 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The share of posts that alert is over three times, or under a third of, what it was.
          runbook: docs/runbook.md#tidegatealertrateoff

      - alert: TidegateGateMisses
        # One cleared post in a hundred is audited, so each miss that is found stands for a hundred.
        expr: |
          100 * (sum by (namespace, job) (increase(tidegate_gate_audits_total{job=~".*tidegate.*", label="hate"}[6h])) >= 10)
          > 0.15 * sum by (namespace, job) (increase(tidegate_posts_total{job=~".*tidegate.*", label="hate"}[6h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The gate clears much that the transformer would call hate.
          runbook: docs/runbook.md#tidegategatemisses

      - alert: TidegateOnCpu
        expr: |
          tidegate_model_info{job=~".*tidegate.*", device="cpu"}
          and on (namespace, job, instance) tidegate_gpu_wanted{job=~".*tidegate.*"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker that should have a GPU runs on the CPU.
          runbook: docs/runbook.md#tidegateoncpu
