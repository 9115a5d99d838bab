"""`queuelens import` reads what a real Collector's file exporter writes."""

import json

import pytest
from harness import RECORDINGS, Program, free_port, http, json_lines

RECORDING = "laravel/stock-default"  # Traces and metrics.
FACTS = "SELECT job_id, attempt, outcome, wait_ms, exec_ms FROM attempts WHERE application = $name ORDER BY 1, 2"


@pytest.mark.parametrize("native_compression", ["-", "+"])
def test_each_format_of_the_file_exporter_gives_the_rows_that_sending_does(service, tmp_path, native_compression):
    exporters = {
        f"file/{name}": {"path": str(tmp_path / name), **settings}
        for name, settings in {
            "json": {},
            "proto": {"format": "proto"},
            "json-zstd": {"compression": "zstd"},
            "proto-zstd": {"format": "proto", "compression": "zstd"},
        }.items()
    }
    port = free_port()
    pipeline = {"receivers": ["otlp"], "exporters": list(exporters)}
    config = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": f"127.0.0.1:{port}"}}}},
        "exporters": exporters,
        "service": {
            "pipelines": {"traces": pipeline, "metrics": pipeline},
            "telemetry": {"metrics": {"level": "none"}},
        },
    }
    (tmp_path / "collector.yaml").write_text(json.dumps(config))
    gate = f"--feature-gates={native_compression}exporter.file.nativeCompression"
    with Program(["otelcol", "--config=collector.yaml", gate], tmp_path / "collector.log", port=port) as collector:
        for arrival in json_lines(RECORDINGS / RECORDING / "arrivals.jsonl"):
            body = (RECORDINGS / RECORDING / arrival["file"]).read_bytes()
            http(f"http://127.0.0.1:{port}{arrival['path']}", body, {"Content-Type": arrival["content_type"]})
        assert collector.stop() == 0

    service.replay(RECORDING)
    sent = service.sql(FACTS, name="default")
    assert len(sent) > 50
    for name, exporter in exporters.items():
        result = service.cli("import", exporter["path"], "--application", name)
        assert result.returncode == 0, result.stderr
        assert "Passed over metrics" in result.stdout
        assert service.sql(FACTS, name=name) == sent, name
