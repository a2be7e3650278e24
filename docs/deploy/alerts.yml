groups:
  - name: roostdb
    rules:
      - alert: RoostdbNodeDown
        expr: up{job="roostdb"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The node does not answer. Bring it back before another fails.

      - alert: RoostdbShardUnavailable
        expr: max without (instance, pod) (roostdb_shard_ready) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No replica of the shard can serve a strong read. Bring back a majority of its nodes.

      - alert: RoostdbFollowerBehind
        expr: max without (follower) (roostdb_shard_lag_entries) > 10000 or roostdb_shard_silent_followers > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A follower is silent or far behind, so the shard cannot lose another replica.

      - alert: RoostdbLeadersChanging
        expr: increase(roostdb_shard_term[15m]) > 8
        labels: { severity: warning }
        annotations:
          summary: The shard keeps electing. Look for a starved node, or raise --heartbeat-ms.

      - alert: RoostdbSlowDisk
        expr: histogram_quantile(0.99, rate(roostdb_log_sync_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One log sync in a hundred takes over 100 ms, and writes wait for it.

      - alert: RoostdbOutboxBacklog
        # Half of what makes a shard refuse posts.
        expr: roostdb_shard_outbox_bytes > 32 * 2^20
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The shard cannot deliver to another. Find the shard or cluster that is down.

      - alert: RoostdbFanoutLagging
        expr: roostdb_fanout_lag_events > 10000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Friend lists are behind, so pages are merged, which is exact but slower.

      - alert: RoostdbMemoryNearLimit
        # Friend lists give way by themselves.
        expr: sum without (kind) (roostdb_memory_bytes{kind!="friend_lists"}) / roostdb_memory_limit_bytes > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The data is near --max-memory. Raise it, or add nodes.
