"""The benchmark still runs, with both peers. Its figures mean nothing at this size."""

import subprocess

from harness import REPO


def test_each_transport_gives_a_figure_for_all_three_servers():
    rows = ["grpc-gzip", "json", "recordings"]
    command = [REPO / "benches" / "run", "--scale", "0.03", *(f"--row={row}" for row in rows)]
    table = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    cells = [line.replace(",", "").split(" | ") for line in table.splitlines() if line.startswith("| `")]
    assert [row[0].strip("|` ") for row in cells] == rows
    assert all(int(speed) > 0 for row in cells for speed in row[1:4])


def test_every_named_query_and_other_feature_is_timed():
    command = [REPO / "benches" / "run", "features", "--scale", "0.05"]
    table = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert f"Median of the {len(list((REPO / 'queries').rglob('*.sql')))} named queries" in table
    assert "`import`" in table
