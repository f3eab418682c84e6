# Every process reports the shared state, so these take the maximum over a job's processes, not the sum.
groups:
  - name: unbait
    rules:
      - alert: UnbaitDown
        expr: up{job="unbait"} == 0 or absent(up{job="unbait"})
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Prometheus cannot scrape unbait. Check the process, and the scrape's key." }

      - alert: UnbaitPartDown
        expr: min by (job, part) (unbait_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "A component is down. /readyz says why." }

      - alert: UnbaitCountingStalled
        expr: max by (job) (min_over_time(unbait_lag_records[5m])) > 0 and sum by (job) (increase(unbait_events_total[5m])) == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Records wait and none is counted. Read the consumer's log." }

      - alert: UnbaitFallingBehind
        expr: max by (job) (unbait_lag_records) > 100000 and max by (job) (deriv(unbait_lag_records[10m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The lag is large and growing. Add consumers, or set kafka_client to confluent." }

      - alert: UnbaitRecordsMissed
        expr: max by (job) (increase(unbait_events_total{outcome="missed"}[1h])) > 0
        labels: { severity: critical }
        annotations: { summary: "The log dropped records before they were counted. Lengthen its retention." }

      - alert: UnbaitLogTruncated
        expr: max by (job) (increase(unbait_truncated_records_total[1h])) > 0
        labels: { severity: warning }
        annotations: { summary: "A Kafka partition lost its tail. Check the topic's replication." }

      - alert: UnbaitManyRejects
        expr: sum by (job) (rate(unbait_events_total{outcome="rejected"}[10m])) / sum by (job) (rate(unbait_events_total[10m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Over 1% of records are rejected. Run unbait rejects." }

      - alert: UnbaitRedisNearlyFull
        expr: min by (job) (unbait_redis_memory_free_ratio) < 0.25
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Under a quarter of Redis's memory is free. Raise maxmemory." }

      - alert: UnbaitDuplicateWindowShort
        expr: max by (job) (unbait_duplicate_window_seconds) < 3600
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "A resend after an hour would count twice. Raise window_keys." }

      - alert: UnbaitTrainingFails
        expr: max by (job) (increase(unbait_trainings_total{outcome="failed"}[1h])) > 1.5
        labels: { severity: warning }
        annotations: { summary: "Trainings fail, and the last model is still served. Run unbait train." }

      - alert: UnbaitArchiveDropsFacts
        expr: max by (job) (increase(unbait_archive_dropped_facts_total[1h])) > 0
        labels: { severity: warning }
        annotations: { summary: "Facts leave the history unarchived. Check that a trainer runs, and read its log." }

      - alert: UnbaitRequestsFail
        expr: sum by (job) (rate(unbait_requests_total{status=~"429|5..", route!="/readyz"}[5m])) / sum by (job) (rate(unbait_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Over 5% of requests get 429 or 5xx. Run unbait doctor." }
