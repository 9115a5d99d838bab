# The Collector's nearest job: metrics from every span, then the same rates and all trouble kept, then a file.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:GRPC_ADDRESS}
      http:
        endpoint: ${env:HTTP_ADDRESS}

connectors:
  span_metrics:
    dimensions:
      - name: messaging.destination.name
      - name: messaging.message.job_name
    # Otherwise each PHP process gets series of its own.
    resource_metrics_key_attributes: [service.name]

processors:
  batch:
  tail_sampling:
    decision_wait: ${env:DECISION_WAIT}
    num_traces: 500000
    decision_cache:
      sampled_cache_size: 500000
      non_sampled_cache_size: 500000
    sample_on_first_match: true
    policies:
      - name: errors
        type: status_code
        status_code: {status_codes: [ERROR]}
      - name: unsampled-queues
        type: string_attribute
        string_attribute: {key: messaging.destination.name, values: [ai, bulk]}
      - name: high
        type: and
        and:
          and_sub_policy:
            - name: queue
              type: string_attribute
              string_attribute: {key: messaging.destination.name, values: [high]}
            - name: rate
              type: probabilistic
              probabilistic:
                sampling_percentage: ${env:HIGH_PERCENT}
      - name: default
        type: and
        and:
          and_sub_policy:
            - name: queue
              type: string_attribute
              string_attribute: {key: messaging.destination.name, values: [default]}
            - name: rate
              type: probabilistic
              probabilistic:
                sampling_percentage: ${env:DEFAULT_PERCENT}

exporters:
  file/spans: {path: spans.pb, format: proto}
  file/metrics: {path: metrics.pb, format: proto}

service:
  telemetry:
    logs: {level: warn}
    metrics: {level: none}
  pipelines:
    traces/metrics:
      receivers: [otlp]
      exporters: [span_metrics]
    traces/sampled:
      receivers: [otlp]
      processors: [tail_sampling, batch]
      exporters: [file/spans]
    metrics:
      receivers: [span_metrics]
      exporters: [file/metrics]
