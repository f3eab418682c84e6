# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a busy, healthy service raises nothing, even while it catches up
    interval: 1m
    input_series:
      - { series: 'up{job="unbait"}', values: 1x40 }
      - { series: 'unbait_up{job="unbait",part="redis"}', values: 1x20 0 1x18 }
      - { series: 'unbait_lag_records{job="unbait"}', values: 900000-10000x40 }
      - { series: 'unbait_events_total{job="unbait",outcome="counted"}', values: 0+10000x40 }
      - { series: 'unbait_events_total{job="unbait",outcome="rejected"}', values: 0+10x40 }
      - { series: 'unbait_events_total{job="unbait",outcome="missed"}', values: 7x40 }
      - { series: 'unbait_redis_memory_free_ratio{job="unbait"}', values: 0.6x40 }
      - { series: 'unbait_duplicate_window_seconds{job="unbait"}', values: 86400x40 }
      - { series: 'unbait_trainings_total{job="unbait",outcome="failed"}', values: 0x10 1x29 }
      - { series: 'unbait_requests_total{job="unbait",status="200"}', values: 0+1000x40 }
      - { series: 'unbait_requests_total{job="unbait",status="503"}', values: 0+1x40 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: [] }

  - name: an idle service raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="unbait"}', values: 1x40 }
      - { series: 'unbait_lag_records{job="unbait"}', values: 0x40 }
      - { series: 'unbait_events_total{job="unbait",outcome="rejected"}', values: 5x40 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS[40m])', eval_time: 40m, exp_samples: [] }

  - name: no target at all
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="UnbaitDown"}', value: 1 }]

  - name: an outage
    interval: 1m
    input_series:
      - { series: 'up{job="unbait",instance="a"}', values: 1x40 }
      - { series: 'up{job="unbait",instance="b"}', values: 0x40 }
      - { series: 'unbait_up{job="unbait",part="consumer"}', values: 0x40 }
      - { series: 'unbait_lag_records{job="unbait"}', values: 50x40 }
      - { series: 'unbait_events_total{job="unbait",outcome="counted"}', values: 900x40 }
      - { series: 'unbait_trainings_total{job="unbait",outcome="failed"}', values: 0x10 1x9 2x19 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="UnbaitDown"}', value: 1 }
          - { labels: '{alertname="UnbaitPartDown"}', value: 1 }
          - { labels: '{alertname="UnbaitCountingStalled"}', value: 1 }
          - { labels: '{alertname="UnbaitTrainingFails"}', value: 1 }

  - name: an overload, with each alert raised once for two processes
    interval: 1m
    input_series:
      - { series: 'up{job="unbait"}', values: 1x40 }
      - { series: 'unbait_lag_records{job="unbait",instance="a"}', values: 0+20000x40 }
      - { series: 'unbait_lag_records{job="unbait",instance="b"}', values: 0+20000x40 }
      - { series: 'unbait_events_total{job="unbait",outcome="counted"}', values: 0+10000x40 }
      - { series: 'unbait_events_total{job="unbait",outcome="rejected"}', values: 0+500x40 }
      - { series: 'unbait_events_total{job="unbait",outcome="missed"}', values: 0x20 3x19 }
      - { series: 'unbait_truncated_records_total{job="unbait"}', values: 0x20 50x19 }
      - { series: 'unbait_archive_dropped_facts_total{job="unbait"}', values: 0x20 16000x19 }
      - { series: 'unbait_redis_memory_free_ratio{job="unbait"}', values: 0.1x40 }
      - { series: 'unbait_duplicate_window_seconds{job="unbait"}', values: 600x40 }
      - { series: 'unbait_requests_total{job="unbait",status="200"}', values: 0+1000x40 }
      - { series: 'unbait_requests_total{job="unbait",status="429"}', values: 0+100x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="UnbaitFallingBehind"}', value: 1 }
          - { labels: '{alertname="UnbaitRecordsMissed"}', value: 1 }
          - { labels: '{alertname="UnbaitLogTruncated"}', value: 1 }
          - { labels: '{alertname="UnbaitManyRejects"}', value: 1 }
          - { labels: '{alertname="UnbaitRedisNearlyFull"}', value: 1 }
          - { labels: '{alertname="UnbaitDuplicateWindowShort"}', value: 1 }
          - { labels: '{alertname="UnbaitArchiveDropsFacts"}', value: 1 }
          - { labels: '{alertname="UnbaitRequestsFail"}', value: 1 }
