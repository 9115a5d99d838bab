"""Whether two services hold the same rows."""

import json
from collections import Counter

from harness import Row, Service

TABLES = ["jobs", "attempts", "llm_calls", "spans"]
# When a span arrived, which differs between any two deliveries.
ARRIVAL_COLUMNS = {"observed_at", "reported_at"}


def canonical(rows: list[Row]) -> Counter[str]:
    """Sums of doubles depend on their order, so numbers count to nine digits."""

    def value(of: object) -> object:
        return float(f"{of:.9g}") if isinstance(of, float) else of

    return Counter(
        json.dumps({name: value(of) for name, of in row.items() if name not in ARRIVAL_COLUMNS}) for row in rows
    )


def assert_same_answer(node: Service, machine: Service, sql: str) -> int:
    """Returns the number of rows."""
    found, expected = canonical(node.sql(sql)), canonical(machine.sql(sql))
    extra, missing = sorted(found - expected), sorted(expected - found)
    assert not (extra or missing), f"{sql}\n{len(extra)} extra: {extra[:2]}\n{len(missing)} missing: {missing[:2]}"
    return expected.total()
