"""The program in benches/clock.rs."""

import functools
import json
import os
import subprocess
from pathlib import Path

from harness import REPO, binary


@functools.cache
def clock() -> str:
    if "CLOCK_BIN" in os.environ:
        return os.environ["CLOCK_BIN"]
    profile = "dev" if Path(binary()).parent.name == "debug" else "release"
    build = ["cargo", "build", "--profile", profile, "--bench", "clock", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=REPO).splitlines())
    return next(str(message["executable"]) for message in messages if message.get("target", {}).get("name") == "clock")


def cpu_seconds_to_settle(data_dir: Path) -> float:
    """A job's rows become Parquet 10 minutes to 3 days after it ends, which a stop does not hasten."""
    _, status, usage = os.wait4(os.posix_spawn(clock(), [clock(), "settle", str(data_dir)], os.environ), 0)
    if status != 0:
        raise RuntimeError(f"{data_dir} could not be settled")
    return usage.ru_utime + usage.ru_stime
