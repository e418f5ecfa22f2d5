"""Load test of a class on one server: `python -m benchmarks.classroom`. It uses only the loopback interface."""

import asyncio
import os
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Awaitable

import numpy as np
import psutil

from benchmarks.visitor import Visitor
from gpviz_dashboard.lessons.accuracy import AccuracyLesson
from tests.browser.driver import Server, start_server

STUDENT_COUNT, ARRIVAL_SECONDS, PAUSE_SECONDS, MOVE_COUNT, SHORT_VISIT_COUNT = 30, 60, 5, 12, 200
LESSON_PATH = "/lessons?page=accuracy"
SLIDER_VALUES = {p.label: list(p.objects) for p in (AccuracyLesson.param[name] for name in ("h2", "size", "n_qtl"))}
LONG_JOB_PATH = '/?page=accuracy&models=["bayesa","bayesb","rf"]&repeats=50'
EXPIRY_SECONDS = 40  # for the last sessions to be dropped and their garbage collected
PRIVATE_LINE_PREFIX = "Unreleased"
COUNTING_SERVER = sys.executable, "-u", "-m", "benchmarks.counting_server"


def is_takeaway_current(visitor: Visitor) -> bool:
    """Return True if the lesson's takeaway matches the visitor's slider values."""
    h2, size, n_qtl = (values[visitor.get_value(label)] for label, values in SLIDER_VALUES.items())
    return f" {size} × {h2:g} = " in visitor.takeaway and f"With {n_qtl} QTL" in visitor.takeaway


async def simulate_student(
    server: Server, seed: int, *, delay: float = 0, pause: float = 0, moves: int = MOVE_COUNT, link: str = LESSON_PATH
) -> list[float]:
    """Open the lesson, set its sliders to random values, and return the latencies in seconds."""
    await asyncio.sleep(delay)
    visitor, rng, latencies = await Visitor().connect(server.url + link), random.Random(seed), []
    for _ in range(moves):
        await asyncio.sleep(max(pause - sum(latencies[-1:]), 0))
        label = rng.choice(list(SLIDER_VALUES))
        step = rng.choice([step for step in range(len(SLIDER_VALUES[label])) if step != visitor.get_value(label)])
        latencies.append(await visitor.set_value(label, step))
        assert is_takeaway_current(visitor), visitor.takeaway
    visitor.disconnect()
    assert not visitor.errors, visitor.errors
    assert not has_received_private_data(visitor)
    return latencies


def has_received_private_data(visitor: Visitor) -> bool:
    """Return True if `visitor` has received the breeder's line IDs or any selection."""
    return PRIVATE_LINE_PREFIX in visitor.received_text or bool(
        re.search(r'Clear [1-9]|"indices",("new":)?\s*\[\d|"indices":\s*\[\d', visitor.received_text)
    )


async def simulate_breeder(server: Server, delay: float = 0) -> None:
    """Select lines of the example, then upload lines and select those. Assert that no other visitor gets them."""
    await asyncio.sleep(delay)
    structure = f"{server.url}/?page=structure"
    early_visitor, selecting_visitor = await Visitor().connect(structure), await Visitor().connect(structure)
    await selecting_visitor.select_lines(7)
    calls = np.random.default_rng(0).integers(0, 3, (40, 60))
    rows = [
        ["line", *(f"m{j}" for j in range(60))],
        *([f"{PRIVATE_LINE_PREFIX}{i}", *map(str, row)] for i, row in enumerate(calls)),
    ]
    uploading_visitor = await Visitor().connect(f"{server.url}/?section=Your+files")
    await uploading_visitor.upload_file(f"{PRIVATE_LINE_PREFIX}.csv", "\n".join(map(",".join, rows)).encode())
    await uploading_visitor.open_page(2)
    await uploading_visitor.select_lines(5)
    late_visitor = await Visitor().connect(structure)
    await late_visitor.open_page(0)
    assert (
        has_received_private_data(uploading_visitor)
        and has_received_private_data(selecting_visitor)
        and PRIVATE_LINE_PREFIX not in selecting_visitor.received_text
    )
    assert not has_received_private_data(early_visitor) and not has_received_private_data(late_visitor)
    for visitor in (early_visitor, selecting_visitor, uploading_visitor, late_visitor):
        visitor.disconnect()


def count_duplicate_computations(server: Server) -> tuple[int, int]:
    """Return the number of cache keys that `server` computed more than once, and the number of all keys."""
    counts = Counter(re.findall(r"computed (\w+)", server.log))
    return sum(count > 1 for count in counts.values()), len(counts)


def print_measurement(measure: str, value: float, limit: float, detail: str) -> bool:
    print(f"| {measure} | {value:.3g} | {limit:g} | {detail} |", flush=True)
    return value <= limit


async def measure_class_latency(server: Server, baseline_seconds: float) -> list[bool]:
    def start_student(seed: int) -> Awaitable[list[float]]:
        delay = seed * ARRIVAL_SECONDS / STUDENT_COUNT
        moves = MOVE_COUNT + round((ARRIVAL_SECONDS - delay) / PAUSE_SECONDS)
        return simulate_student(server, seed, delay=delay, pause=PAUSE_SECONDS, moves=moves)

    _, *student_latencies = await asyncio.gather(
        simulate_breeder(server, ARRIVAL_SECONDS / 2), *map(start_student, range(STUDENT_COUNT))
    )
    # Later moves mostly find their view in the cache, and must not hide the slow ones of the first minute.
    all_latencies, initial_latencies = (
        np.concatenate(student_latencies),
        np.concatenate([latencies[:MOVE_COUNT] for latencies in student_latencies]),
    )
    p95_seconds, (duplicate_count, computation_count) = (
        max(np.percentile(all_latencies, 95), np.percentile(initial_latencies, 95)),
        count_duplicate_computations(server),
    )
    assert computation_count, "the server counted nothing"
    detail = (
        f"{p95_seconds:.2f} s against a single-user median of {baseline_seconds:.2f} s; "
        f"the class's median is {np.median(all_latencies):.2f} s"
    )
    return [
        print_measurement(
            f"95th percentile of latency, {STUDENT_COUNT} visitors", p95_seconds / baseline_seconds, 10, detail
        ),
        print_measurement("Work done twice", duplicate_count, 0, f"of {computation_count:,} values and figures"),
    ]


async def measure_latency_under_load(server: Server, baseline_seconds: float) -> bool:
    long_job_visitor = await Visitor().connect(server.url + LONG_JOB_PATH)
    await long_job_visitor.click_button("Run")
    await asyncio.sleep(15)
    median_seconds = np.median(await simulate_student(server, 1, pause=0.5, link=f"{LESSON_PATH}&seed=3"))
    assert long_job_visitor.is_busy and not long_job_visitor.errors, "the long job ended early"
    long_job_visitor.disconnect()
    return print_measurement(
        "Median latency beside a long job",
        median_seconds / baseline_seconds,
        2,
        f"{median_seconds:.2f} s against {baseline_seconds:.2f} s",
    )


async def measure_memory_growth(server: Server) -> bool:
    async def measure_memory_after(visitors: int) -> float:
        for index in range(visitors):
            (await Visitor().connect(f"{server.url}/?page={('data', 'structure', 'accuracy')[index % 3]}")).disconnect()
        await asyncio.sleep(EXPIRY_SECONDS)
        process = psutil.Process(server.process.pid)
        return sum(member.memory_info().rss for member in [process, *process.children()]) / 1e6

    baseline_megabytes, final_megabytes = await measure_memory_after(9), await measure_memory_after(SHORT_VISIT_COUNT)
    return print_measurement(
        f"Memory after {SHORT_VISIT_COUNT} visitors",
        final_megabytes / baseline_megabytes,
        1.2,
        f"{final_megabytes:.0f} MB against {baseline_megabytes:.0f} MB",
    )


async def main(server: Server) -> bool:
    passed = [await measure_memory_growth(server)]  # first, so that no heap freed by the class can hide a leak
    # Each part has its own seed in the link, so that it finds none of its results in the cache.
    await simulate_student(server, 0, link=f"{LESSON_PATH}&seed=1")
    baseline_seconds = float(np.median(await simulate_student(server, 1, pause=0.5, link=f"{LESSON_PATH}&seed=2")))
    passed += [
        *await measure_class_latency(server, baseline_seconds),
        await measure_latency_under_load(server, baseline_seconds),
    ]
    assert "Traceback" not in server.log, server.log
    return all(passed)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as cache,
        start_server(command=COUNTING_SERVER, env={**os.environ, "GPVIZ_CACHE_DIR": cache}) as running_server,
    ):
        print("| Measure | Result | Limit | Detail |\n|---|---|---|---|")
        success = asyncio.run(asyncio.wait_for(main(running_server), timeout=900))
    sys.exit(0 if success else 1)
