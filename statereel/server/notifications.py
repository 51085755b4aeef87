"""Tells open pages, over a WebSocket, when runs have come, gone or gone on."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.websockets import WebSocket, WebSocketDisconnect

from statereel.demos import DEMO_NAMES
from statereel.errors import Refused
from statereel.storage import Store, home
from statereel.storage.store import Latest

_EVERY_SECONDS = 0.15
_CLOCK_TICK_SECONDS = 2  # the coarsest that a file system keeps


class Lookout:
    """Opens the store only if its files have changed, so that an idle app does next to nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[tuple[float, int]] | None = None
        self.latest = Latest()

    def look(self) -> Latest:
        files = self._stat()
        # A recorder that is killed changes no file.
        if files == self._files and not self.latest.is_recording:
            return self.latest
        with suppress(Refused):  # the pages say what is wrong with the store
            self.latest = self._read() if files else Latest()
            # Another write within the same tick could leave the same time and size.
            is_settled = all(abs(time.time() - changed) > _CLOCK_TICK_SECONDS for changed, _ in files)
            self._files = files if is_settled else None
        return self.latest

    def _read(self) -> Latest:
        with Store(self._folder) as store:
            return store.latest()

    def _stat(self) -> list[tuple[float, int]]:
        files = []
        for name in ("runs.sqlite", "runs.sqlite-wal"):
            with suppress(OSError):
                status = (self._folder / name).stat()
                if status.st_size:  # a reader makes an empty log
                    files.append((status.st_mtime, status.st_size))
        return files


def _message(latest: Latest) -> dict[str, object]:
    return {
        "stamp": latest.stamp,
        "run": latest.run,
        "graph": latest.graph,
        "thread": latest.thread,
        "updated": latest.updated,
        "onlyDemos": latest.graphs.issubset(DEMO_NAMES),
    }


async def send_news(socket: WebSocket) -> None:
    await socket.accept()
    lookout, told = Lookout(home()), None
    closed = asyncio.ensure_future(socket.receive())  # a page sends nothing else
    try:
        while not closed.done():
            latest = await run_in_threadpool(lookout.look)
            if latest != told:
                await socket.send_json(_message(latest))
                told = latest
            await asyncio.wait([closed], timeout=_EVERY_SECONDS)
    except (WebSocketDisconnect, RuntimeError):  # it was closed just before a message
        pass
    finally:
        closed.cancel()
