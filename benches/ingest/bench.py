"""What every part is given, and how it prints."""

import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Bench:
    scratch: Path
    scale: float
    repeat: int
    rows: list[str] | None
    alone: bool
    wrap: list[str]

    def new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def scaled(self, amount: float) -> int:
        return max(1, round(amount * self.scale))


def print_header(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*("---" for _ in columns))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
