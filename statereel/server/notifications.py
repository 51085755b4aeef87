"""Notifies open pages over a WebSocket when a run is added, changed or deleted."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.websockets import WebSocket, WebSocketDisconnect

from statereel.demos import DEMO_NAMES
from statereel.errors import Refused
from statereel.storage import Store, home
from statereel.storage.store import StoreActivity

_EVERY_SECONDS = 0.15
_CLOCK_TICK_SECONDS = 2  # the coarsest resolution of modification times on any file system


class StorePoller:
    """Polls the store for changes. It opens the store only if its files have changed, so an idle app costs little."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[tuple[float, int]] | None = None
        self.latest = StoreActivity()

    def poll(self) -> StoreActivity:
        files = self._stat()
        # While a run is recording the store is always read, because a recorder that is killed changes no file.
        if files == self._files and not self.latest.is_recording:
            return self.latest
        with suppress(Refused):  # the pages say what is wrong with the store
            self.latest = self._read() if files else StoreActivity()
            # Another write within the same tick could leave the same time and size.
            is_settled = all(abs(time.time() - changed) > _CLOCK_TICK_SECONDS for changed, _ in files)
            self._files = files if is_settled else None
        return self.latest

    def _read(self) -> StoreActivity:
        with Store(self._folder) as store:
            return store.latest()

    def _stat(self) -> list[tuple[float, int]]:
        files = []
        for name in ("runs.sqlite", "runs.sqlite-wal"):
            with suppress(OSError):
                status = (self._folder / name).stat()
                if status.st_size:  # merely reading the store creates an empty -wal file
                    files.append((status.st_mtime, status.st_size))
        return files


def _message(latest: StoreActivity) -> dict[str, object]:
    return {
        "stamp": latest.stamp,
        "run": latest.run,
        "graph": latest.graph,
        "thread": latest.thread,
        "updated": latest.updated,
        "onlyDemos": latest.graphs.issubset(DEMO_NAMES),
    }


async def send_notifications(socket: WebSocket) -> None:
    """Sends the latest state of the store, and then each change to it, until the page closes the socket."""
    await socket.accept()
    poller, sent = StorePoller(home()), None
    closed = asyncio.ensure_future(socket.receive())  # the only message that a page sends is the close
    try:
        while not closed.done():
            latest = await run_in_threadpool(poller.poll)
            if latest != sent:
                await socket.send_json(_message(latest))
                sent = latest
            await asyncio.wait([closed], timeout=_EVERY_SECONDS)
    except (WebSocketDisconnect, RuntimeError):  # it was closed just before a message
        pass
    finally:
        closed.cancel()
