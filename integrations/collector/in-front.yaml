# Applications -> this Collector -> queuelens.
# Put no sampler in this pipeline: queuelens counts every job first, and samples afterwards.
receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:COLLECTOR_HTTP:-127.0.0.1:14318}

processors:
  batch:

exporters:
  otlp_grpc:
    endpoint: ${env:QUEUELENS_GRPC:-127.0.0.1:4317}
    tls:
      insecure: true
    retry_on_failure:
      max_elapsed_time: 0s # never give up
  otlp_http:
    endpoint: ${env:QUEUELENS_HTTP:-http://127.0.0.1:4318}
    encoding: ${env:ENCODING:-proto}
    retry_on_failure:
      max_elapsed_time: 0s

service:
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters:
        - ${env:EXPORTER:-otlp_grpc}
