"""`record`, which records the graph calls that the caller's own code makes."""

import asyncio
from typing import Self

from statereel.api.runs import Run, load
from statereel.compat.selfcheck import check
from statereel.errors import Refused, StoreError
from statereel.storage import home
from statereel.tracing.events import Flush


class Recording:
    """The context manager that `record` returns, for `with` or `async with`.

    Leaving the block waits until its runs are stored. The exception is a plain `with` on a running event loop, which
    stores them in the background so that the loop is not blocked.
    """

    def __init__(self) -> None:
        check()  # first, since the next imports need the LangGraph names that it checks
        from statereel.tracing import send_queue, traced_call

        self._blocks, self._send_queue = traced_call, send_queue
        self._ids: list[str] = []
        self._block: traced_call.Block | None = None

    def __enter__(self) -> Self:
        self._block = self._blocks.enter(str(home()))
        self._send_queue.current_queue().start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leave()
        if self._send_queue.is_on_event_loop():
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
            self._send_queue.current_queue().flush(Flush(block.id, is_last=not block.is_open), into=self._ids)

    @property
    def runs(self) -> list[Run]:
        """The runs that the calls in the block started or extended, oldest first.

        Reading this waits until they are stored. A run that has been deleted since is left out.
        """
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
    """Records each graph call that your own code makes inside a `with` block, with any checkpointer or none.

    Example:
        with statereel.record() as recording:
            graph.invoke({"messages": ["Hello"]})
        print(recording.runs[0].output)

    Returns:
        A context manager, whose `runs` lists what was recorded.

    Raises:
        Refused: The installed LangGraph is one that statereel cannot record.
    """
    return Recording()
