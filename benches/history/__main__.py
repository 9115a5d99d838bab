"""Prints a Markdown table for each part."""

import argparse
import tempfile
from pathlib import Path

from . import pages, peers

PARTS = {"pages": pages.run, "peers": peers.run}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/history/run", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="default: both")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of jobs")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keeps the histories here, and uses them again")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="queuelens-bench-") as scratch:
        for part in [args.part] if args.part else PARTS:
            PARTS[part]((args.keep or Path(scratch)).resolve() / part, args.scale)


main()
