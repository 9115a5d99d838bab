"""Drives the dashboard in Chromium, and checks what it shows against the simulator's truth."""

import csv
import json
import math
import re
import shutil
import statistics
import subprocess
import time
from collections import Counter
from datetime import datetime, timedelta
from urllib.parse import parse_qs, quote, urlencode, urlsplit

import pytest
from harness import Service, WebhookSink, binary, eventually, http, json_lines
from playwright.sync_api import expect, sync_playwright

PAGES = ["/", "/queues/ai", "/jobs", "/llm", "/alerts", "/sampling", "/sql", "/connect"]
UNITS_MS = {"ms": 1, "s": 1e3, "m": 60e3, "h": 3600e3}

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def refusals():
    """The statuses that a test provokes on purpose, each of which Chromium logs."""
    return []


@pytest.fixture
def page(browser, refusals):
    """Fails the test on any error in the console, where the security policy also reports. Name it after the server."""
    errors = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        yield page
    assert [error for error in errors if not any(f"status of {status}" in error for status in refusals)] == []


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    """A server that has seen four troubled minutes of `ai`, with their truth and the webhook that it told."""
    folder = tmp_path_factory.mktemp("incident")
    with WebhookSink() as sink:
        config = f'[queues.ai]\nmax_wait = "2m"\n[alerts]\ninterval = "1s"\n[[webhooks]]\nurl = "{sink.url}"'
        with Service(folder, config) as service:
            traffic = ["--queues", "ai", "--rate", "3", "--duration", "4m", "--truth", folder / "truth.jsonl"]
            subprocess.run([binary(), "simulate", "--to", service.otlp_url, *traffic], check=True, capture_output=True)
            yield service, json_lines(folder / "truth.jsonl"), sink


def settle(page):
    expect(page.locator("main h1")).to_be_visible()
    expect(page.locator("[aria-busy], .plot:not(.js-plotly-plot)")).to_have_count(0)
    assert page.locator(".failure").all_inner_texts() == []


def visit(page, url):
    page.goto(url)
    settle(page)


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def column(within, label):
    return within.locator(f'td[data-column="{label}"]').all_inner_texts()


def figure(page, label):
    return page.locator(f'.tile[data-figure="{label}"] strong').inner_text()


def number(text):
    return int(re.sub(r"\D", "", text))


def shown_ms(text):
    return sum(float(amount) * UNITS_MS[unit] for amount, unit in re.findall(r"([\d.]+)(ms|s|m|h)", text))


def rounded(ms):
    """Pages give a duration to two or three digits."""
    return pytest.approx(ms, rel=0.03, abs=1 if ms < 1000 else 51)


def run_ms(attempt):
    return (attempt["end_unix_nano"] - attempt["start_unix_nano"]) / 1e6


def range_in_view(page):
    query = parse_qs(urlsplit(page.url).query)
    return [datetime.fromisoformat(query[name][0]) for name in ("from", "to")]


def attempts_in_view(page, truth):
    """Each (job, attempt) that ended within the range in the page's address."""
    start, end = (moment.timestamp() * 1e9 for moment in range_in_view(page))
    return [(job, run) for job in truth for run in job["attempts"] if start <= run["end_unix_nano"] < end]


def job_spans(queue, name, *, job_id="job-1", error=None, environment="production"):
    """One job's producer and consumer spans, as OTLP/JSON."""

    def attributes(values):
        return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]

    now = time.time_ns()
    trace_id = f"{now:032x}"
    job = {"messaging.system": "rabbitmq", "messaging.destination.name": queue, "messaging.message.id": job_id}
    common = {"traceId": trace_id, "name": name, "attributes": attributes({**job, "messaging.message.job_name": name})}
    producer = {"spanId": "01" * 8, "kind": 4, "startTimeUnixNano": now - 10**10, "endTimeUnixNano": now - 9 * 10**9}
    consumer = {"spanId": "02" * 8, "kind": 5, "startTimeUnixNano": now - 5 * 10**9, "endTimeUnixNano": now - 10**9}
    consumer |= {"parentSpanId": "01" * 8, "status": {"code": 2, "message": error} if error else {}}
    resource = {"attributes": attributes({"service.name": "shop", "deployment.environment.name": environment})}
    spans = [common | producer, common | consumer]
    return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}).encode()


def test_an_alerts_link_leads_to_the_failing_attempt_by_true_figures(page, incident):
    _, truth, sink = incident
    [alert, *_] = eventually(
        lambda: [
            alert
            for delivery in sink.deliveries
            for alert in delivery.json()["alerts"]
            if alert["labels"]["alertname"] == "EmptyLlmResponse"
        ]
    )

    visit(page, alert["generatorURL"])
    attempts = attempts_in_view(page, truth)
    empty = [job["uuid"] for job, run in attempts if run["llm_empty"]]
    assert empty
    assert sorted(page.locator("td small.id").all_inner_texts()) == sorted(empty)

    page.get_by_role("link", name="ai", exact=True).first.click()
    expect(page.locator("h1")).to_have_text("ai")
    settle(page)
    expect(page.locator(".notice", has_text="EmptyLlmResponse on ai")).to_be_visible()
    failed = [run for _, run in attempts if run["outcome"] not in ("succeeded", "released")]
    call_timeouts = [job for job, run in attempts if run["llm_error"] == "http_timeout"]
    assert number(figure(page, "Attempts")) == len(attempts)
    assert number(figure(page, "Failed attempts")) == len(failed)
    assert number(figure(page, "Empty replies")) == len(empty)
    assert number(figure(page, "Timeouts")) == len(call_timeouts) + sum(run["outcome"] == "timeout" for run in failed)
    ran = [run for _, run in attempts if run["handler_ran"]]
    for half, values in [("Waiting", [run["wait_ms"] for run in ran]), ("Running", [run_ms(run) for run in ran])]:
        percentiles = statistics.quantiles(values, n=100, method="inclusive")
        for rank in (50, 95, 99):
            shown = page.locator(f'[data-figure="{half}"] [data-figure="p{rank}"]').inner_text()
            assert shown_ms(shown) == rounded(percentiles[rank - 1]), f"{half} p{rank}"
    bars = panel(page, "Distribution").locator(".plot").evaluate("plot => plot.data.map((trace) => trace.y)")
    bands = Counter(int(4 * math.log10(max(1, run_ms(run)))) for run in ran)
    assert [count for count in bars[1] if count] == [bands[band] for band in sorted(bands)]
    assert sum(bars[0]) == len(ran)

    panel(page, "Causes of failure").get_by_role("link", name="Call timeout").click()
    expect(page.locator("td small.id")).to_have_count(len(call_timeouts))
    job = call_timeouts[0]
    page.locator("td", has_text=job["uuid"]).first.get_by_role("link").click()
    expect(page.locator("h1")).to_contain_text(job["class"].rpartition("\\")[2])
    settle(page)
    table = panel(page, "Attempts")
    assert [shown_ms(text) for text in column(table, "Run time")] == [rounded(run_ms(run)) for run in job["attempts"]]
    assert [shown_ms(text) for text in column(table, "Wait")] == [rounded(run["wait_ms"]) for run in job["attempts"]]
    failing = next(run for run in job["attempts"] if run["llm_error"] == "http_timeout")
    row = table.locator("tbody tr").nth(failing["attempt"] - 1)
    expect(row).to_contain_text("FailedCall timeout")
    expect(row).to_contain_text(failing["exception"])
    expect(panel(page, "Timeline").locator(".lane", has_text="Backoff")).to_have_count(len(job["attempts"]) - 1)
    expect(panel(page, "Spans")).to_contain_text(f"Attempt {failing['attempt']}")


def test_every_page_fits_a_phone_in_the_dark_theme(page, incident):
    service, truth, _ = incident
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    key = service.value("SELECT job_key FROM jobs ORDER BY attempts DESC LIMIT 1")
    for path in [*PAGES, f"/jobs/{key}", f"/traces/{truth[0]['trace_id']}"]:
        visit(page, service.web_url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path


def test_a_job_is_found_by_keyboard_from_its_id_or_its_trace(page, incident):
    service, truth, _ = incident
    visit(page, service.web_url + "/sampling")
    for job, wanted in [(truth[3], truth[3]["uuid"]), (truth[40], truth[40]["trace_id"].upper())]:
        page.keyboard.press("/")
        page.keyboard.type(wanted)
        page.keyboard.press("Enter")
        expect(panel(page, "Found by id")).to_contain_text(job["uuid"])


def test_the_llm_page_counts_the_true_calls_and_a_panel_opens_its_sql(page, incident):
    service, truth, _ = incident
    visit(page, service.web_url + "/llm?from=2020-01-01T00:00:00Z&to=2100-01-01T00:00:00Z")
    runs = [run for job in truth for run in job["attempts"]]
    silent = sum(run["llm_empty"] is True and run["outcome"] == "succeeded" for run in runs)
    assert number(figure(page, "Empty, but passed")) == silent

    panel(page, "By model").get_by_role("link", name="SQL").click()
    result = panel(page, "Result")
    expect(result).to_contain_text("3 rows")
    for model, tokens in zip(column(result, "name"), column(result, "output_tokens"), strict=True):
        assert int(tokens) == sum(run["llm_output_tokens"] or 0 for run in runs if run["llm_model"] == model)


def test_an_alert_is_silenced_from_its_notice(page, incident):
    service, _, _ = incident
    page.goto(service.web_url)
    page.locator(".notice", has_text="EmptyLlmResponse on ai").get_by_role("link", name="Silence").click()
    page.get_by_role("button", name="Silence").click()
    expect(panel(page, "Silences")).to_contain_text("alertname = EmptyLlmResponse")
    [silence] = json.loads(http(service.web_url + "/api/alerts/silences"))
    assert silence["matchers"] == {"alertname": "EmptyLlmResponse", "queue": "ai"}
    page.get_by_role("button", name="End", exact=True).click()
    expect(panel(page, "Silences").locator("table")).to_have_count(0)


def test_an_empty_server_shows_how_to_connect_and_notices_the_first_job(service, page):
    for path in reversed(PAGES):
        visit(page, service.web_url + path)
    expect(page.locator("main")).to_contain_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={service.otlp_url}")
    service.export(job_spans("mail", "Welcome"), "application/json")
    expect(panel(page, "By queue").get_by_role("link", name="mail")).to_be_visible()


def test_the_address_keeps_the_filters_and_the_range(service, page):
    service.export(job_spans("mail", "Welcome"), "application/json")
    service.export(job_spans("beta", "Welcome", environment="staging"), "application/json")
    visit(page, service.web_url)
    page.get_by_label("Environment").select_option("staging")
    page.get_by_label("Time range").select_option("24h")
    page.get_by_role("link", name="Jobs", exact=True).click()
    page.reload()
    settle(page)
    assert parse_qs(urlsplit(page.url).query) == {"environment": ["staging"], "range": ["24h"]}
    assert column(page, "Queue") == ["beta"]
    page.go_back()
    expect(page.locator("h1")).to_have_text("Queues")


def test_a_chart_gives_its_values_and_zooms(service, page):
    service.export(job_spans("mail", "Welcome"), "application/json")
    ended = datetime.fromisoformat(service.value("SELECT time FROM attempts"))
    around = {"from": ended - timedelta(seconds=30), "to": ended + timedelta(seconds=30)}
    visit(page, f"{service.web_url}/queues/mail?{urlencode({name: at.isoformat() for name, at in around.items()})}")
    chart = panel(page, "Outcomes")
    chart.scroll_into_view_if_needed()
    bar = chart.locator(".trace.bars").last.bounding_box()
    x, y = bar["x"] + bar["width"] / 2, bar["y"] + bar["height"] / 2
    page.mouse.move(x, y, steps=2)
    expect(chart.locator(".tooltip")).to_contain_text("Succeeded1")

    page.mouse.move(x - 40, y)
    page.mouse.down()
    page.mouse.move(x + 40, y, steps=4)
    with page.expect_navigation():
        page.mouse.up()
    start, end = range_in_view(page)
    assert ended - timedelta(seconds=10) < start < ended < end < ended + timedelta(seconds=10)


def test_markup_and_formulas_in_spans_stay_text(service, page, refusals):
    queue, name, error = "=1+1 <b>a/b?c#d</b>", "<i>Name</i> &amp; 100%", "<u>broke</u>"
    service.export(job_spans(queue, name, error=error), "application/json")
    service.export(job_spans("<s>other</s>", name, job_id="job-2"), "application/json")
    visit(page, service.web_url)
    expect(page.locator(".legend").first).to_contain_text(queue)
    page.get_by_role("link", name=queue).first.click()
    expect(page.locator("h1")).to_have_text(queue)
    visit(page, f"{service.web_url}/jobs?queue={quote(queue)}")
    page.locator('td[data-column="Job"] a').click()
    expect(panel(page, "Attempts")).to_contain_text(error)
    expect(panel(page, "Spans")).to_contain_text(name)
    assert page.locator("main i, main u").count() == 0

    visit(page, f"{service.web_url}/sql?sql={quote('SELECT queue, attempts FROM jobs ORDER BY queue')}")
    expect(page.locator(".xtick").first).to_have_text("<s>other</…")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        assert [row["queue"] for row in csv.DictReader(file)] == ["<s>other</s>", f"'{queue}"]

    refusals.append(400)
    page.get_by_label("SQL", exact=True).fill("SELECT queue,\n  wiat_ms FROM jobs")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("Line 2, column 3")
    expect(page.locator("mark")).to_have_text("wiat_ms")


def test_a_guarded_server_asks_for_a_token_and_then_shows_the_page(start_service, page, refusals):
    refusals.append(401)
    token = "a-read-token-for-this-test"
    service = start_service(f'[auth]\nread = "{token}"')
    page.goto(service.web_url + "/sampling")
    page.get_by_label("token").fill("not-the-token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Sampling")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
