"""The fixtures that every topic shares."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import Service, WebhookSink


@pytest.fixture
def start_service(tmp_path: Path) -> Iterator[Callable[..., Service]]:
    """Starts queuelens with a config's text, and stops it when the test ends."""
    with ExitStack() as running:
        started: list[Service] = []

        def start(config: str = "", **options) -> Service:
            started.append(running.enter_context(Service(tmp_path / f"service-{len(started)}", config, **options)))
            return started[-1]

        yield start


@pytest.fixture
def service(start_service: Callable[..., Service]) -> Service:
    return start_service()


@pytest.fixture
def webhook_sink() -> Iterator[WebhookSink]:
    with WebhookSink() as sink:
        yield sink
