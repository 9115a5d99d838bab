"""Resident memory, as the kernel counts it."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from statistics import median

from harness import without_alerts

from .bench import Bench, print_header, print_row, verdict
from .corpus import simulate_to
from .servers import Collector, Queuelens, Server, allocated_mb, cpu_seconds, peak_mb, resident_mb

CHECKPOINT_S = 11
SOAK_JOBS_PER_SECOND = 200
SOAK_PERIODS = 6


def queue_jobs(server: Queuelens, jobs: int) -> int:
    """Dispatches about that many jobs, which no worker picks up, and returns how many the server has."""
    simulate_to(server.http_address, "--seed", 3, "--stalled", "--rate", 1000, "--duration", f"{jobs}ms")
    queued: int = server.value("SELECT count(*) FROM jobs")
    return queued


def peak_over_ten_minutes(bench: Bench, server: Server) -> float:
    with server:
        simulate_to(server.http_address, "--rate", bench.scaled(200), "--duration", "10m", "--cut-at", "10m")
        time.sleep(2 * CHECKPOINT_S)
        return peak_mb(server)


def run(bench: Bench) -> None:
    print_header("Memory", "Case", "MB", "Target")
    with Queuelens(bench) as server:
        with Queuelens(bench, more_config=without_alerts()) as unalerted:
            time.sleep(2 * CHECKPOINT_S)
            print_row("Idle, with no alert rules and so no query", f"{resident_mb(unalerted):.0f}", "")
        idle = resident_mb(server)
        print_row("Idle", f"{idle:.0f}", f"60 MB {verdict(idle < 60)}")
        print_row("Of that, allocated", f"{allocated_mb(server):.0f}", "")

        queued = queue_jobs(server, bench.scaled(2_000_000))
        time.sleep(CHECKPOINT_S)
        peak = peak_mb(server)
        print_row(f"Peak with {queued:,} jobs queued", f"{peak:.0f}", f"512 MB {verdict(peak < 512)}")

    ours = peak_over_ten_minutes(bench, Queuelens(bench))
    case = f"Peak holding 10 minutes of {bench.scaled(200)} jobs a second"
    if bench.alone:
        print_row(case, f"{ours:.0f}", "")
    else:
        theirs = peak_over_ten_minutes(bench, Collector(bench, decision_wait="10m"))
        print_row(case, f"{ours:.0f}", f"A quarter of the Collector's {theirs:.0f} MB {verdict(ours <= theirs / 4)}")


def hold(bench: Bench) -> None:
    """Both get an hour of jobs that no worker picks up and, once the shorter hold has let those go, a minute more."""
    print_header("Holding undecided spans", "`hold`", "Held on disk, MB", "Resident MB", "Peak MB")
    with (
        Queuelens(bench, more_config='[sampling]\nhold = "1h"') as hour,
        Queuelens(bench, more_config='[sampling]\nhold = "1m"') as minute,
    ):
        for seed, duration, pause_s in [(1, "1h", 80), (2, "1m", 2 * CHECKPOINT_S)]:
            for server in (hour, minute):
                traffic = ("--seed", seed, "--stalled", "--rate", bench.scaled(20), "--duration", duration)
                simulate_to(server.http_address, *traffic)
            time.sleep(pause_s)
        for name, server in [("1h", hour), ("1m", minute)]:
            held_mb = server.metrics()["queuelens_held_bytes"] / 1e6
            print_row(name, f"{held_mb:.1f}", f"{resident_mb(server):.0f}", f"{peak_mb(server):.0f}")
        growth = max(resident_mb(hour) / resident_mb(minute), peak_mb(hour) / peak_mb(minute)) - 1
        print(f"\nAn hour takes at most {growth:+.0%} memory. Within 20%: {verdict(growth <= 0.2)}.")


def soak(bench: Bench) -> None:
    """Jobs stay open for 10 minutes, so memory is judged from the third period on."""
    seconds = bench.scaled(1800)
    print_header(f"Soak at {SOAK_JOBS_PER_SECOND} jobs a second", "Minutes", "Median MB", "Share of a core")
    with Queuelens(bench) as server, ThreadPoolExecutor(1) as pool:
        timing = ("--real-time", "--duration", f"{seconds}s", "--cut-at", f"{seconds}s")
        load = pool.submit(simulate_to, server.http_address, "--rate", SOAK_JOBS_PER_SECOND, *timing)
        period_s, medians = seconds / SOAK_PERIODS, []
        for period in range(SOAK_PERIODS):
            cpu_before, samples = cpu_seconds(server), []
            for _ in range(30):
                wait([load], period_s / 30)
                samples.append(resident_mb(server))
            medians.append(median(samples))
            minutes = f"{period * period_s / 60:.0f} to {(period + 1) * period_s / 60:.0f}"
            print_row(minutes, f"{medians[-1]:.0f}", f"{(cpu_seconds(server) - cpu_before) / period_s:.1%}")
        spans, growth = load.result()["spans"], medians[-1] / medians[2] - 1
        disk_mb = sum(file.stat().st_size for file in server.data_dir.rglob("*") if file.is_file()) / 1e6
        print(f"\nGrowth from the third period to the last: {growth:+.0%}. Flat within 10%: {verdict(growth < 0.1)}.")
        print(f"{spans:,} spans, {spans / cpu_seconds(server):,.0f} per CPU-second, {disk_mb:.0f} MB on disk.")
