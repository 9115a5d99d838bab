"""A real S3 server with one bucket."""

import json
import os
from pathlib import Path

import pyarrow.fs
import pyarrow.parquet
from harness import Program, eventually, free_port

KEY_ID, SECRET = "queuelens", "a-secret-for-tests"
BUCKET = "history"


class SeaweedFs(Program):
    def __init__(self, directory: Path) -> None:
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        (directory / "volumes").mkdir(parents=True)
        credentials = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        options = ports | {
            "dir": directory / "volumes",
            "ip": "127.0.0.1",
            "s3.config": directory / "s3.json",
            "s3.port.iceberg": 0,
            "master.volumeSizeLimitMB": 64,
            "master.telemetry": "false",
            "volume.max": 40,
        }
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        super().__init__(command, directory / "weed.log", port=ports["s3.port"])
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.files = pyarrow.fs.S3FileSystem(
            endpoint_override=self.endpoint,
            access_key=KEY_ID,
            secret_key=SECRET,
            region="us-east-1",
            allow_bucket_creation=True,
        )

    def start(self) -> None:
        super().start()
        eventually(lambda: self.files.create_dir(BUCKET) or True)

    def config(self, prefix: str, secret: str = SECRET) -> str:
        return f"""
            [storage]
            url = "s3://{BUCKET}/{prefix}"
            publish_interval = "1s"
            [storage.s3]
            endpoint = "{self.endpoint}"
            access_key_id = "{KEY_ID}"
            secret_access_key = "{secret}"
        """

    def span_ids(self, prefix: str) -> list[str]:
        table = pyarrow.parquet.read_table(
            f"{BUCKET}/{prefix}/tables/spans", filesystem=self.files, columns=["span_id"]
        )
        return sorted(table["span_id"].to_pylist())
