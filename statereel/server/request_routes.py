"""The handlers for looking at a model call's request. routes.py lists their routes."""

import threading
from typing import Any

from statereel.model.model_calls import find_call
from statereel.model.recent_cache import RecentCache
from statereel.model.run import Run
from statereel.project.prompt_sources import project_of
from statereel.server import run_cache
from statereel.view.request_payload import OneRequest, requests_payload, sources_payload
from statereel.view.request_reader import RequestReader
from statereel.view.request_sizes import request_sizes
from statereel.view.snapshot_payload import values_in

_readers: RecentCache[tuple[int, int, int], RequestReader] = RecentCache(2)
_readers_lock = threading.Lock()


def _reader(run: Run) -> RequestReader:
    """Returns a reader that remembers who wrote each message, for as long as the run stays as it is."""
    key = id(run), len(run.snapshots), len(run.unfinished_steps)  # the reader keeps the run, and so its id, alive
    with _readers_lock:
        return _readers.keep(key, _readers.get(key) or RequestReader(run))


def request(id: str, body: dict[str, Any]) -> OneRequest:
    held = run_cache.redeem_token(body["cacheToken"])
    with run_cache.reading(id) as run:
        requests, _ = requests_payload(_reader(run), [find_call(run, body["at"], body["call"])])
        values = values_in(run.table, [requests["calls"], requests["parts"]], held)
    return OneRequest(requests=requests, cacheToken=run_cache.issue_token(held | values["nodes"].keys()), **values)


def sources(id: str, query: dict[str, Any]) -> Any:
    with run_cache.reading(id) as run:
        _, parts = requests_payload(_reader(run), [find_call(run, int(query["at"]), int(query["call"]))])
    own = run_cache.load(id)  # so that searching the project does not block scrubbing
    return sources_payload(RequestReader(own), parts, project_of(own))


def sizes(id: str, query: dict[str, Any]) -> Any:
    return request_sizes(run_cache.load(id))
