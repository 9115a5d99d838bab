"""One broker and one bucket for all checks, and a cluster for each."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from seaweed import SeaweedFs
from servers import Cluster, Kafka


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kafka]:
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def s3(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SeaweedFs]:
    with SeaweedFs(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def new_cluster(tmp_path: Path, kafka: Kafka, s3: SeaweedFs) -> Iterator[Callable[..., Cluster]]:
    with ExitStack() as running:
        yield lambda *config: running.enter_context(Cluster(tmp_path / "cluster", kafka, s3, *config))
