# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: each rule fires for the sick node or shard, and for no other
    interval: 1m
    input_series:
      - { series: 'up{job="roostdb", instance="sick"}', values: 0x20 }
      - { series: 'up{job="roostdb", instance="well"}', values: 1x20 }
      - { series: 'roostdb_shard_ready{instance="sick", shard="0"}', values: 0x20 }
      - { series: 'roostdb_shard_ready{instance="well", shard="0"}', values: 1x20 }
      - { series: 'roostdb_shard_ready{instance="sick", shard="1"}', values: 0x20 }
      - { series: 'roostdb_shard_lag_entries{shard="0", follower="well"}', values: 3x20 }
      - { series: 'roostdb_shard_lag_entries{shard="1", follower="sick"}', values: 20000x20 }
      - { series: 'roostdb_shard_silent_followers{shard="0"}', values: 0x20 }
      - { series: 'roostdb_shard_silent_followers{shard="2"}', values: 1x20 }
      - { series: 'roostdb_shard_term{shard="0"}', values: 40x10 42x9 }
      - { series: 'roostdb_shard_term{shard="1"}', values: 1+1x20 }
      - { series: 'roostdb_log_sync_seconds_bucket{instance="sick", le="0.131072"}', values: 0+90x20 }
      - { series: 'roostdb_log_sync_seconds_bucket{instance="sick", le="+Inf"}', values: 0+100x20 }
      - { series: 'roostdb_log_sync_seconds_bucket{instance="well", le="0.001024"}', values: 0+100x20 }
      - { series: 'roostdb_log_sync_seconds_bucket{instance="well", le="+Inf"}', values: 0+100x20 }
      - { series: 'roostdb_shard_outbox_bytes{shard="0"}', values: 4000x20 }
      - { series: 'roostdb_shard_outbox_bytes{shard="1"}', values: 40000000x20 }
      - { series: 'roostdb_fanout_lag_events{instance="sick"}', values: 50000x20 }
      - { series: 'roostdb_fanout_lag_events{instance="well"}', values: 0x18 50000x1 }
      - { series: 'roostdb_memory_limit_bytes{instance="sick"}', values: 100x20 }
      - { series: 'roostdb_memory_bytes{instance="sick", kind="tweets"}', values: 50x20 }
      - { series: 'roostdb_memory_bytes{instance="sick", kind="users"}', values: 45x20 }
      - { series: 'roostdb_memory_limit_bytes{instance="well"}', values: 100x20 }
      - { series: 'roostdb_memory_bytes{instance="well", kind="tweets"}', values: 50x20 }
      - { series: 'roostdb_memory_bytes{instance="well", kind="friend_lists"}', values: 45x20 }
    promql_expr_test:
      - expr: count by (alertname, instance, shard) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="RoostdbNodeDown", instance="sick"}', value: 1 }
          - { labels: '{alertname="RoostdbShardUnavailable", shard="1"}', value: 1 }
          - { labels: '{alertname="RoostdbFollowerBehind", shard="1"}', value: 1 }
          - { labels: '{alertname="RoostdbFollowerBehind", shard="2"}', value: 1 }
          - { labels: '{alertname="RoostdbLeadersChanging", shard="1"}', value: 1 }
          - { labels: '{alertname="RoostdbSlowDisk", instance="sick"}', value: 1 }
          - { labels: '{alertname="RoostdbOutboxBacklog", shard="1"}', value: 1 }
          - { labels: '{alertname="RoostdbFanoutLagging", instance="sick"}', value: 1 }
          - { labels: '{alertname="RoostdbMemoryNearLimit", instance="sick"}', value: 1 }
