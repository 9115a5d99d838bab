"""`queuelens sql` at a terminal."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import pexpect
import pytest
from harness import Service, binary, eventually, without_alerts

PROMPT = "queuelens> "
ENDLESS = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000);"


@pytest.fixture
def service(start_service) -> Service:
    return start_service(without_alerts())


@pytest.fixture
def open_prompt(service: Service, tmp_path) -> Iterator[Callable[[], pexpect.spawn]]:
    with ExitStack() as terminals:

        def start() -> pexpect.spawn:
            env = {**os.environ, "HOME": str(tmp_path), "TERM": "xterm"}
            terminal = pexpect.spawn(binary(), ["sql", "--url", service.web_url], env=env, encoding="utf-8", timeout=60)
            terminals.enter_context(closing(terminal)).expect_exact(PROMPT)
            return terminal

        yield start


def enter(terminal: pexpect.spawn, line: str, *expected: str) -> None:
    terminal.sendline(line)
    for text in [*expected, PROMPT]:
        terminal.expect_exact(text)


def test_statements_span_lines_and_are_remembered(open_prompt):
    terminal = open_prompt()
    terminal.sendline("SELECT 6 *")
    terminal.expect_exact("-> ")
    enter(terminal, "7 AS answer;", "    42", "(1 row)")
    enter(terminal, "SELECT nothing;", "No field named nothing", "^")
    enter(terminal, r"\d attempts", "wait_ms")
    enter(terminal, r"\n wait_or_run since=6 hours queue=ai", "p95_wait_ms", "(0 rows)")
    terminal.sendeof()
    terminal.expect(pexpect.EOF)

    enter(open_prompt(), "\x1b[A" * 4, "    42", "(1 row)")


def test_no_format_passes_a_control_character(open_prompt):
    terminal = open_prompt()
    for name in ["table", "csv", "json"]:
        enter(terminal, rf"\f {name}", "\n")
        enter(terminal, "SELECT chr(27) || chr(155) || chr(8238) AS text;", r"\u001b\u009b\u202e")


def test_ctrl_c_stops_the_query_and_not_the_prompt(service, open_prompt):
    terminal = open_prompt()
    terminal.sendline(ENDLESS)
    eventually(lambda: service.metrics()["queuelens_queries_running"])
    terminal.sendintr()
    terminal.expect_exact("stopped")
    terminal.expect_exact(PROMPT)
    eventually(lambda: service.metrics().get('queuelens_queries_total{outcome="cancelled"}'), timeout=20)
    enter(terminal, "SELECT 6 * 7 AS answer;", "    42")


def test_ctrl_c_right_after_the_first_statement_leaves_the_prompt_open(open_prompt):
    terminal = open_prompt()
    terminal.delaybeforesend = None
    terminal.sendline(ENDLESS)
    terminal.expect_exact("\n")
    terminal.sendintr()
    if terminal.expect_exact(["stopped", pexpect.TIMEOUT], timeout=10):
        # It came while the line editor still had the terminal, and so was no signal.
        terminal.sendintr()
        terminal.expect_exact("stopped")
    enter(terminal, "SELECT 6 * 7 AS answer;", "    42")
