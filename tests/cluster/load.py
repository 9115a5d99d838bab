"""Steady traffic into a cluster, and a reader that notes what each answer could have known."""

import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness import Service, binary
from servers import Cluster, export

SECONDS_BETWEEN_REQUESTS = 3
# Each attempt's own span adds one, and nothing takes one away.
COUNTS = "SELECT application, count(*) AS attempts FROM attempts WHERE NOT inferred GROUP BY 1"


@dataclass
class Answer:
    """By application: the requests acknowledged before the query, those begun by its end, and what it counted."""

    acknowledged: dict[str, int]
    begun: dict[str, int]
    attempts: dict[str, int]


class Load:
    def __init__(self, cluster: Cluster, applications: list[str], directory: Path) -> None:
        self.cluster = cluster
        self.requests: dict[str, list[Path]] = {}
        for seed, name in enumerate(applications):
            subprocess.run(
                [binary(), "simulate", "--out", directory / name, f"--seed={seed}", "--duration=40m"], check=True
            )
            self.requests[name] = sorted((directory / name).glob("*.pb"))
        self.acknowledged = dict.fromkeys(applications, 0)
        self.begun = dict.fromkeys(applications, 0)
        self.answers: list[Answer] = []
        self.refused_queries = 0
        self._stop = threading.Event()
        self._give_up = False

    def __enter__(self) -> Self:
        self._threads = ThreadPoolExecutor(len(self.requests) + 1)
        self._work = [self._threads.submit(self._send, name) for name in self.requests]
        self._work.append(self._threads.submit(self._read))
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._give_up = failure is not None
        self._stop.set()
        for work in self._work:
            work.result()

    def _send(self, application: str) -> None:
        """Repeats each request, to any node, until one acknowledges it."""
        for request in self.requests[application]:
            self.begun[application] += 1
            while True:
                try:
                    export(random.choice(self.cluster.nodes), application, request.read_bytes())
                    break
                except OSError:
                    if self._stop.wait(0.3) and self._give_up:
                        return
            self.acknowledged[application] += 1
            if self._stop.wait(SECONDS_BETWEEN_REQUESTS):
                return
        raise AssertionError("the traffic ran out before the faults did")

    def _read(self) -> None:
        while not self._stop.wait(0.5):
            try:
                self.ask(random.choice(self.cluster.nodes))
            except OSError:
                self.refused_queries += 1

    def ask(self, node: Service) -> None:
        acknowledged = dict(self.acknowledged)
        attempts = {row["application"]: row["attempts"] for row in node.sql(COUNTS)}
        self.answers.append(Answer(acknowledged, dict(self.begun), attempts))

    def check_answers_against(self, machine: Service) -> None:
        """Gives `machine` each acknowledged request once. Every answer must lie between two of its states."""
        counts: dict[str, list[int]] = {name: [0] for name in self.requests}
        for step in range(max(self.acknowledged.values())):
            for name, requests in self.requests.items():
                if step < self.acknowledged[name]:
                    export(machine, name, requests[step].read_bytes())
            found = {row["application"]: row["attempts"] for row in machine.sql(COUNTS)}
            for name, history in counts.items():
                history.append(found.get(name, 0))
        for answer in self.answers:
            for name, history in counts.items():
                least, most = history[answer.acknowledged[name]], history[answer.begun[name]]
                assert least <= answer.attempts.get(name, 0) <= most, (name, least, most, answer)
