# docs/guides/troubleshooting.md explains each alert.
groups:
  - name: trowel
    rules:
      - alert: TrowelServiceDown
        expr: absent(trowel_calls_in_flight)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Trowel's service is being scraped. Without one, no cloud work is done.

      - alert: TrowelNoLeader
        expr: max by (namespace) (trowel_shim_leader) == 0 or absent(trowel_shim_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No shim leads, so no cluster is created, changed or deleted.

      - alert: TrowelPolicyMissing
        expr: max by (namespace) (trowel_shim_policy_missing) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The admission policy is not in force, so the shim has stopped, and the Go extension may work on Trowel's Shoots.

      - alert: TrowelServiceUnreachable
        expr: sum by (namespace) (rate(trowel_shim_retries_total{cause="service"}[5m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The shim's calls keep failing to get through to the service.

      - alert: TrowelSeedUnreachable
        expr: sum by (namespace) (rate(trowel_shim_retries_total{cause="seed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The shim's requests to the seed's API server keep failing.

      # A failure is retried at least every 5 minutes, so one broken cluster alone stays below 10.
      - alert: TrowelOperationsFailing
        expr: |
          sum by (namespace, kind) (increase(trowel_shim_operations_total{result="failed"}[30m])) > 10
          and
          sum by (namespace, kind) (rate(trowel_shim_operations_total{result="failed"}[30m]))
            / sum by (namespace, kind) (rate(trowel_shim_operations_total[30m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Most operations on objects of the kind {{ $labels.kind }} fail.

      # A cluster's owner can make it fail, so this is no warning. A whole seed's failures are TrowelOperationsFailing.
      - alert: TrowelClustersFailing
        expr: max by (namespace, controller) (trowel_shim_clusters_in_state{state="failing",controller!="go"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Clusters have been failing for an hour. `trowel status` says why, and who must act.

      - alert: TrowelClustersStuck
        expr: max by (namespace, controller) (trowel_shim_clusters_in_state{state="stuck",controller!="go"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Clusters are making no progress. `trowel status` says what they wait for.

      # By default gardenlet gives up on a Shoot whose reconcile has not succeeded for 12 hours.
      - alert: TrowelPauseForgotten
        expr: max by (namespace) (trowel_shim_longest_pause_seconds) > 4 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A cluster has been paused for over 4 hours, and none of its changes is carried out.

      - alert: TrowelHoldForgotten
        expr: max by (namespace, controller) (trowel_shim_clusters_in_state{state="held"}) > 0
        for: 7d
        labels: {severity: info}
        annotations:
          summary: For a week there have been pools whose roll is held back.

      - alert: TrowelQueueBacklog
        expr: max by (namespace, kind) (trowel_shim_queue_length) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Objects of the kind {{ $labels.kind }} have been queueing for a slot for half an hour.

      - alert: TrowelServiceOverloaded
        expr: sum by (namespace) (rate(trowel_calls_refused_total{reason="full"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The service refuses calls because its replicas are full.

      - alert: TrowelCloudFailing
        expr: |
          sum by (namespace, service) (rate(trowel_cloud_requests_total{status=~"5..|timeout|no_answer"}[10m]))
            / sum by (namespace, service) (rate(trowel_cloud_requests_total[10m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the requests to {{ $labels.service }} get a server error, or no answer.

      - alert: TrowelCloudThrottling
        expr: |
          sum by (namespace, service) (rate(trowel_cloud_requests_total{status=~"429|throttled|held"}[10m]))
            / sum by (namespace, service) (rate(trowel_cloud_requests_total[10m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the requests to {{ $labels.service }} are throttled, or held back.

      - alert: TrowelCloudSlow
        expr: |
          histogram_quantile(0.9,
            sum by (namespace, service, le) (rate(trowel_cloud_request_duration_seconds_bucket[10m]))) > 10
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the requests to {{ $labels.service }} take more than 10 s.

      - alert: TrowelDrift
        expr: max by (namespace, kind) (trowel_shim_drifted) > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: A reconcile would change objects of the kind {{ $labels.kind }}.

      # cert-manager renews 30 days ahead.
      - alert: TrowelCertificateExpiring
        expr: min by (namespace) (trowel_tls_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A certificate between the shim and the service expires within 14 days.
