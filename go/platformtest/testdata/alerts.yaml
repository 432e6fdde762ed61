# For `promtool test rules`. A sample stands for one minute.
rule_files: [../../../charts/trowel/files/alerts.yaml]
tests:
  - name: a healthy seed, with a standby shim and one broken cluster
    interval: 1m
    input_series:
      - {series: 'trowel_calls_in_flight', values: 3x180}
      - {series: 'trowel_shim_leader{pod="a"}', values: 1x180}
      - {series: 'trowel_shim_leader{pod="b"}', values: 0x180}
      - {series: 'trowel_shim_retries_total{cause="service"}', values: 0x160 4x20}
      - {series: 'trowel_shim_retries_total{cause="seed"}', values: 7x180}
      - {series: 'trowel_shim_retries_total{cause="conflict"}', values: 0+1x180}
      - {series: 'trowel_shim_operations_total{result="failed"}', values: 0+0.2x180}
      - {series: 'trowel_shim_queue_length', values: 0x160 50x20}
      - {series: 'trowel_shim_drifted', values: 0x120 1x60}
      - {series: 'trowel_shim_clusters_in_state{controller="trowel",state="failing"}', values: 0x130 1x50}
      - {series: 'trowel_shim_clusters_in_state{controller="trowel",state="held"}', values: 1x180}
      - {series: 'trowel_shim_clusters_in_state{controller="go",state="stuck"}', values: 1x180}
      - {series: 'trowel_shim_longest_pause_seconds', values: 0+60x180}
      - {series: 'trowel_calls_refused_total{reason="periodic"}', values: 0+9x180}
      - {series: 'trowel_cloud_requests_total{status="200"}', values: 0+50x180}
      - {series: 'trowel_cloud_requests_total{status="404"}', values: 0+40x180}
      - {series: 'trowel_cloud_requests_total{status="429"}', values: 0+5x180}
      - {series: 'trowel_cloud_requests_total{status="503"}', values: 0+5x180}
      - {series: 'trowel_cloud_request_duration_seconds_bucket{le="10"}', values: 0+95x180}
      - {series: 'trowel_cloud_request_duration_seconds_bucket{le="30"}', values: 0+100x180}
      - {series: 'trowel_cloud_request_duration_seconds_bucket{le="+Inf"}', values: 0+100x180}
      - {series: 'trowel_tls_certificate_expiry_timestamp_seconds', values: 2592000x180}
    promql_expr_test:
      - {eval_time: 3h, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}

  - name: nothing runs
    interval: 1m
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="TrowelServiceDown"}'}
          - {value: 1, labels: '{alertname="TrowelNoLeader"}'}

  - name: AWS throttles, which is no failure of the cloud
    interval: 1m
    input_series:
      - {series: 'trowel_calls_in_flight', values: 3x180}
      - {series: 'trowel_shim_leader', values: 1x180}
      - {series: 'trowel_cloud_requests_total{status="200"}', values: 0+50x180}
      - {series: 'trowel_cloud_requests_total{status="throttled"}', values: 0+50x180}
    promql_expr_test:
      - eval_time: 3h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="TrowelCloudThrottling"}'}

  - name: a hold lasts for over a week
    interval: 1m
    input_series:
      - {series: 'trowel_calls_in_flight', values: 3x10100}
      - {series: 'trowel_shim_leader', values: 1x10100}
      - {series: 'trowel_shim_clusters_in_state{controller="trowel",state="held"}', values: 1x10100}
    promql_expr_test:
      - eval_time: 7d10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="TrowelHoldForgotten"}'}

  - name: all that runs is in trouble
    interval: 1m
    input_series:
      - {series: 'trowel_calls_in_flight', values: 1024x180}
      - {series: 'trowel_shim_leader', values: 0x180}
      - {series: 'trowel_shim_retries_total{cause="service"}', values: 0+1x180}
      - {series: 'trowel_shim_retries_total{cause="seed"}', values: 0+1x180}
      - {series: 'trowel_shim_operations_total{result="failed"}', values: 0+2x180}
      - {series: 'trowel_shim_operations_total{result="succeeded"}', values: 0+1x180}
      - {series: 'trowel_shim_queue_length', values: 5x180}
      - {series: 'trowel_shim_drifted', values: 1x180}
      - {series: 'trowel_shim_policy_missing', values: 1x180}
      - {series: 'trowel_shim_clusters_in_state{controller="trowel",state="failing"}', values: 1x180}
      - {series: 'trowel_shim_clusters_in_state{controller="trowel",state="stuck"}', values: 1x180}
      - {series: 'trowel_shim_longest_pause_seconds', values: 7200+60x180}
      - {series: 'trowel_calls_refused_total{reason="full"}', values: 0+1x180}
      - {series: 'trowel_cloud_requests_total{status="200"}', values: 0+40x180}
      - {series: 'trowel_cloud_requests_total{status="held"}', values: 0+30x180}
      - {series: 'trowel_cloud_requests_total{status="timeout"}', values: 0+30x180}
      - {series: 'trowel_cloud_request_duration_seconds_bucket{le="10"}', values: 0+70x180}
      - {series: 'trowel_cloud_request_duration_seconds_bucket{le="30"}', values: 0+100x180}
      - {series: 'trowel_cloud_request_duration_seconds_bucket{le="+Inf"}', values: 0+100x180}
      - {series: 'trowel_tls_certificate_expiry_timestamp_seconds', values: 864000x180}
    promql_expr_test:
      - eval_time: 3h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="TrowelNoLeader"}'}
          - {value: 1, labels: '{alertname="TrowelPolicyMissing"}'}
          - {value: 1, labels: '{alertname="TrowelServiceUnreachable"}'}
          - {value: 1, labels: '{alertname="TrowelSeedUnreachable"}'}
          - {value: 1, labels: '{alertname="TrowelOperationsFailing"}'}
          - {value: 1, labels: '{alertname="TrowelClustersFailing"}'}
          - {value: 1, labels: '{alertname="TrowelClustersStuck"}'}
          - {value: 1, labels: '{alertname="TrowelPauseForgotten"}'}
          - {value: 1, labels: '{alertname="TrowelQueueBacklog"}'}
          - {value: 1, labels: '{alertname="TrowelServiceOverloaded"}'}
          - {value: 1, labels: '{alertname="TrowelCloudFailing"}'}
          - {value: 1, labels: '{alertname="TrowelCloudThrottling"}'}
          - {value: 1, labels: '{alertname="TrowelCloudSlow"}'}
          - {value: 1, labels: '{alertname="TrowelDrift"}'}
          - {value: 1, labels: '{alertname="TrowelCertificateExpiring"}'}
