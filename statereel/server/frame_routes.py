"""The sheets of the Compare and Design pages, shared by every browser, and the routes that fetch them ahead."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Any, TypeVar

from statereel.errors import Refused
from statereel.model.json_text import dumps
from statereel.model.run import Run
from statereel.server import run_cache
from statereel.server.routes import Body, _route
from statereel.storage import Store, home
from statereel.view.frames import Address, Apart, Clients, Opening, SheetKind, Sheets, SheetSubject, Together

T = TypeVar("T")
_KEPT = 4
_ANSWER_SECONDS = 0.1


@dataclass
class _Slot:
    turn: threading.Lock = field(default_factory=threading.Lock)
    sheets: Sheets | None = None


@lru_cache(_KEPT)
def _slot(key: str) -> _Slot:
    return _Slot()


def _version(runs: list[Run]) -> str:
    return dumps([[run.length, run.status, len(run.halts), run.title] for run in runs])


@contextmanager
def _reading(subject: SheetSubject, runs: list[Run] | None = None) -> Iterator[Sheets]:
    """A table of values caches as it is read, so readers take turns."""
    slot = _slot(dumps([str(home()), subject]))
    with slot.turn:
        if slot.sheets is None:
            runs = runs or [run_cache.load(id) for id in subject["runs"]]
            if _version(runs) != subject["version"]:
                raise Refused("The run has changed since this page was opened. Reload the page.")
            if subject["kind"] == "clients":
                slot.sheets = Clients(runs[0], subject["path"])
            elif subject["kind"] == "apart":
                slot.sheets = Apart(*runs)
            else:
                slot.sheets = Together(*runs)
        yield slot.sheets


def opening(kind: SheetKind, runs: list[Run], address: Address, path: Iterable[str] = ()) -> Opening:
    """With the sheet that the address names. The runs may be kept, so the caller must read them no more."""
    subject = SheetSubject(kind=kind, runs=[run.id for run in runs], path=list(path), version=_version(runs))
    with _reading(subject, runs) as sheets:
        had: set[str] = set()
        first = sheets.batch([sheets.start(address)], had)
    return Opening(
        subject=subject,
        sliders=sheets.sliders,
        parting=sheets.parting,
        first=first,
        receipt=run_cache.issue(had),
        stamp=run_cache.latest().stamp,
    )


def _for_a_moment(items: Iterable[T]) -> Iterator[T]:
    """At least one. The browser asks again for the rest, unless its cursor needs something else first."""
    end = time.monotonic() + _ANSWER_SECONDS
    for item in items:
        yield item
        if time.monotonic() > end:
            return


def _sheets(id: str, body: Body) -> Any:
    had = run_cache.redeem(body["receipt"])
    with _reading(body["subject"]) as sheets:
        batch = sheets.batch(_for_a_moment(body["places"]), had)
    return {**batch, "receipt": run_cache.issue(had)}


def _likenesses(id: str, body: Body) -> Any:
    """Each likeness from a position on, with how many positions in a row have it."""
    with _reading(body["subject"]) as sheets:
        if not isinstance(sheets, Together):
            raise Refused("Only runs that are lined up have marks. Reload this page.")
        positions = _for_a_moment(range(max(0, body["since"]), sheets.sliders[0]["count"]))
        return [[likeness, len(list(group))] for likeness, group in groupby(map(sheets.likeness, positions))]


def _stored(id: str, body: Body) -> Any:
    wanted = set(body["subject"]["runs"])
    with Store() as store:
        return {"all": len(store.listed(wanted)) == len(wanted)}


ROUTES = [
    _route("POST", "/sheets", _sheets),
    _route("POST", "/likenesses", _likenesses),
    _route("POST", "/stored", _stored),
]
