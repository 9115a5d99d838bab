# queuelens -> this Collector -> a file. Put your backend's exporter in the file's place. In queuelens.toml:
#
#   [[forward]]
#   url = "http://127.0.0.1:14317"
#   protocol = "grpc"
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC:-127.0.0.1:14317}
      http:
        endpoint: ${env:COLLECTOR_HTTP:-127.0.0.1:14318}

exporters:
  file:
    path: kept-spans.jsonl
    append: true

service:
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [file]
