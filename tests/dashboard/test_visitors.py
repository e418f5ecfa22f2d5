"""Concurrent websocket clients on one real server."""

import asyncio
import os
from pathlib import Path

import pytest

from benchmarks.classroom import (
    COUNTING_SERVER,
    LESSON_PATH,
    count_duplicate_computations,
    is_takeaway_current,
    simulate_breeder,
    simulate_student,
)
from benchmarks.visitor import Visitor
from tests.browser.driver import start_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    environment = {**os.environ, "GPVIZ_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
    with start_server(command=COUNTING_SERVER, env=environment, cwd=Path(__file__).parents[2]) as counting_server:
        yield counting_server
    assert "Traceback" not in counting_server.log


def test_no_session_receives_the_upload_or_selection_of_another(server):
    asyncio.run(simulate_breeder(server))  # Asserts on every message that each of four clients receives.


def test_concurrent_requests_for_one_view_compute_it_once(server):
    async def request_concurrently():
        visitors = await asyncio.gather(*(Visitor().connect(f"{server.url}{LESSON_PATH}&size=25") for _ in range(3)))
        await asyncio.gather(*(visitor.set_value("Heritability", 4) for visitor in visitors))
        return visitors

    visitors = asyncio.run(request_concurrently())
    assert all("25 × 1 = 25" in visitor.takeaway and is_takeaway_current(visitor) for visitor in visitors)
    duplicate_count, total_count = count_duplicate_computations(server)
    assert duplicate_count == 0 < total_count


def test_each_slider_move_is_timed_until_its_own_response(server):
    latencies = asyncio.run(simulate_student(server, 0, moves=3))  # Asserts on the takeaway after each move.
    assert len(latencies) == 3
