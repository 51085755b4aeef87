"""Serves the frames of the Compare and Design pages: the first with the page, and the rest as the browser asks."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Any

from statereel.errors import Refused
from statereel.model.json_text import dumps
from statereel.model.run import Run
from statereel.server import run_cache
from statereel.server.routes import Body, run_route, within_time_limit
from statereel.storage import Store, home
from statereel.view.frames import (
    AlignedFrames,
    ClientFrames,
    FrameKind,
    FrameSource,
    FrameSubject,
    QueryNumber,
    ScrubberData,
    SnapshotPairFrames,
)

_KEPT_SUBJECTS = 4


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    source: FrameSource | None = None


@lru_cache(_KEPT_SUBJECTS)
def _slot(key: str) -> _Slot:
    return _Slot()


def _version(runs: list[Run]) -> str:
    return dumps([[run.length, run.status, len(run.unfinished_steps), run.title] for run in runs])


@contextmanager
def _reading(subject: FrameSubject, runs: list[Run] | None = None) -> Iterator[FrameSource]:
    """Yields the cached frames of this subject under a lock, because reading a table of values updates its caches."""
    slot = _slot(dumps([str(home()), subject]))
    with slot.lock:
        if slot.source is None:
            runs = runs or [run_cache.load(id) for id in subject["runs"]]
            if _version(runs) != subject["version"]:
                raise Refused("The run has changed since this page was opened. Reload the page.")
            if subject["kind"] == "clients":
                slot.source = ClientFrames(runs[0], subject["path"])
            elif subject["kind"] == "apart":
                slot.source = SnapshotPairFrames(*runs)
            else:
                slot.source = AlignedFrames(*runs)
        yield slot.source


def opening(kind: FrameKind, runs: list[Run], address: QueryNumber, path: Iterable[str] = ()) -> ScrubberData:
    """Returns the scrubber's setup, with the frame that the URL names.

    The runs may go into a cache that other threads read, so the caller must not read them afterwards.
    """
    subject = FrameSubject(kind=kind, runs=[run.id for run in runs], path=list(path), version=_version(runs))
    with _reading(subject, runs) as source:
        sent_refs: set[str] = set()
        first = source.batch([source.start(address)], sent_refs)
    return ScrubberData(
        subject=subject,
        sliders=source.sliders,
        firstDifference=source.first_difference,
        first=first,
        cacheToken=run_cache.issue_token(sent_refs),
        stamp=run_cache.latest().stamp,
    )


def _frames(id: str, body: Body) -> Any:
    sent_refs = run_cache.redeem_token(body["cacheToken"])
    with _reading(body["subject"]) as source:
        batch = source.batch(within_time_limit(body["places"]), sent_refs)
    return {**batch, "cacheToken": run_cache.issue_token(sent_refs)}


def _likenesses(id: str, body: Body) -> Any:
    """Returns how the runs compare from a position on, as pairs of a likeness and a count of positions in a row."""
    with _reading(body["subject"]) as source:
        if not isinstance(source, AlignedFrames):
            raise Refused("Differences are marked only when both runs share one slider. Reload this page.")
        positions = within_time_limit(range(max(0, body["since"]), source.sliders[0]["count"]))
        return [[likeness, len(list(group))] for likeness, group in groupby(map(source.likeness, positions))]


def _stored(id: str, body: Body) -> Any:
    """Reports whether all of the subject's runs are still stored."""
    wanted = set(body["subject"]["runs"])
    with Store() as store:
        return {"all": len(store.listed(wanted)) == len(wanted)}


ROUTES = [
    run_route("POST", "/frames", _frames),
    run_route("POST", "/likenesses", _likenesses),
    run_route("POST", "/stored", _stored),
]
