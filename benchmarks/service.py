"""A FastAPI service on uvicorn and PostgreSQL, which builds its agent for each request, with and without recording."""

import asyncio
import os
import statistics
import time
from pathlib import Path

import httpx
import psutil

from benchmarks.measures import Table, megabytes
from statereel.storage import Store
from tests.support.postgres import cluster, new_database
from tests.support.services import RECORD, shop

_MODEL_SECONDS = "0.2"
_RATE, _ROUNDS, _ROUND_REQUESTS = 10, 5, 100
_AT_ONCE, _REQUESTS, _TURNS = 50, 10_000, 5
_SNAPSHOTS_A_TURN = 2


async def _ask(client: httpx.AsyncClient, thread: str, turn: int) -> float:
    started = time.perf_counter()
    question = {"thread": thread, "text": f"Question {turn} " + "about this and that " * 10}
    (await client.post("/chat", json=question)).raise_for_status()
    return time.perf_counter() - started


def _client(address: httpx.URL) -> httpx.AsyncClient:
    return httpx.AsyncClient(base_url=address, trust_env=False, timeout=120)


async def _at_a_steady_rate(address: httpx.URL, name: str) -> list[float]:
    async with _client(address) as client:
        threads, asked = _ROUND_REQUESTS // _TURNS, []
        for number in range(_ROUND_REQUESTS):
            asked.append(asyncio.create_task(_ask(client, f"{name}-{number % threads}", number // threads)))
            await asyncio.sleep(1 / _RATE)
        return await asyncio.gather(*asked)


async def _all_at_once(address: httpx.URL, name: str, requests: int) -> None:
    threads = iter(range(requests // _TURNS))

    async def customer() -> None:
        async with _client(address) as client:
            for thread in threads:
                for turn in range(_TURNS):
                    await _ask(client, f"{name}-{thread}", turn)

    await asyncio.gather(*(customer() for _ in range(_AT_ONCE)))


def _latency(folder: Path, port: int) -> Table:
    """Both services are up, and take turns."""
    with (
        shop(folder / "plain", new_database(port), MODEL_SECONDS=_MODEL_SECONDS) as plain,
        shop(folder / "recorded", new_database(port), prefix=RECORD, MODEL_SECONDS=_MODEL_SECONDS) as recorded,
    ):
        taken: dict[httpx.URL, list[float]] = {plain.base_url: [], recorded.base_url: []}
        for address in taken:
            asyncio.run(_all_at_once(address, "warm-up", _TURNS))
        for number in range(_ROUNDS):
            for address, times in taken.items():
                times += asyncio.run(_at_a_steady_rate(address, str(number)))
    without, with_us = map(statistics.median, taken.values())
    gain = 100 * (with_us / without - 1)
    result = f"{without * 1000:.0f} ms without, {with_us * 1000:.0f} ms with: {gain:+.1f}%"
    return [[f"median latency at {_RATE} requests a second", result]]


def _load(folder: Path, port: int) -> Table:
    os.environ["STATEREEL_HOME"] = str(folder / "load")
    sizes = []
    with shop(folder / "loaded", new_database(port), prefix=RECORD, MODEL_SECONDS=_MODEL_SECONDS) as client:
        service = psutil.Process(client.get("/pid").json())
        for tenth in range(10):
            asyncio.run(_all_at_once(client.base_url, str(tenth), _REQUESTS // 10))
            sizes.append([process.memory_info().rss for process in (service, *service.children())])
    with Store() as store:
        stored = sum(run.length for run in store.summaries() if run.status == "done")
    moments = f"after {_REQUESTS // 10:,}, {_REQUESTS // 2:,} and {_REQUESTS:,} requests"
    of_service, of_collector = zip(sizes[0], sizes[4], sizes[9], strict=True)
    return [
        [f"snapshots stored, {_AT_ONCE} at once", f"{stored:,} of {_REQUESTS * _SNAPSHOTS_A_TURN:,}"],
        [f"the service's memory {moments}", ", ".join(map(megabytes, of_service))],
        ["the collector's memory at the same points", ", ".join(map(megabytes, of_collector))],
    ]


def measure(folder: Path) -> Table:
    with cluster() as port:
        return [["A recorded service", ""], *_latency(folder, port), *_load(folder, port)]
