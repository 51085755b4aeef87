"""`with statereel.record():`, which records the calls that a program makes itself."""

import asyncio
from typing import Self

from statereel.adapter.selfcheck import check
from statereel.api import Run, load
from statereel.errors import Refused, StoreError
from statereel.model.events import Flush
from statereel.store import home


class Recording:
    """Also for `async with`, which awaits the storing. On an event loop, a plain `with` lets that go on behind it."""

    def __init__(self) -> None:
        check()  # first, since the engine imports the names that it looks for
        from statereel.engine.watching import blocks, outbox

        self._blocks, self._outbox = blocks, outbox
        self._ids: list[str] = []
        self._block: blocks.Block | None = None

    def __enter__(self) -> Self:
        self._block = self._blocks.enter(str(home()))
        self._outbox.outbox().start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leave()
        if self._outbox.is_on_event_loop():
            asyncio.get_running_loop().run_in_executor(None, self._flush)  # `asyncio.run` waits for it
        else:
            self._flush()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self._leave()
        await asyncio.to_thread(self._flush)

    def _leave(self) -> None:
        assert self._block is not None
        self._blocks.leave(self._block)

    def _flush(self) -> None:
        block = self._block
        if block and block.id:
            self._outbox.outbox().flush(Flush(block.id, is_last=not block.is_open), into=self._ids)

    @property
    def runs(self) -> list[Run]:
        """Those that the calls inside have started or extended, oldest first. It waits until they are stored."""
        self._flush()
        runs = []
        for id in dict.fromkeys(self._ids):
            try:
                runs.append(load(id))
            except StoreError:
                raise
            except Refused:
                continue  # it has been deleted since
        return runs


def record() -> Recording:
    """Records each graph call that is made inside the `with`, with any checkpointer or none."""
    return Recording()
