"""The Python API. The graph runs in the caller's process, and the run goes to the store that the app reads."""

import asyncio
import html
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from statereel import checks
from statereel.compat.selfcheck import check
from statereel.errors import Refused, StoreError
from statereel.importers import run_id_for
from statereel.model import requests
from statereel.model.records import Endpoint, Finding, Snapshot, stopped
from statereel.model.replay_report import OLDER_RECORDING, is_older_recording, replay_report
from statereel.model.requests import DEFAULT_MAX_STEPS, Cursor, Edit, Options, Reuse, item_edit
from statereel.model.run import Run as StoredRun
from statereel.model.values import Ref
from statereel.project.targets import parse_target
from statereel.storage import Store, home
from statereel.tracing.events import Flush

# The Python API. The graph runs in the caller's process, and the run goes to the store that the app reads.

_UNSET: Any = object()
_CALL_KEYS = ("tags", "metadata", "callbacks", "run_name", "run_id", "max_concurrency", "recursion_limit")


def _options(
    *,
    context: Any = None,
    config: dict[str, Any] | None = None,
    pause_before: str | list[str] | None = None,
    max_steps: int | None = None,
    base_url: str | None = None,
    model: str | None = None,
    api_key: str | None = None,
    replay: Reuse | None = None,
    live: str | list[str] | None = None,
) -> Options:
    if (base_url is None) != (model is None):
        raise Refused("An endpoint needs both base_url and model.")
    endpoint = Endpoint(base_url, model) if base_url is not None and model is not None else None
    # A key that RunnableConfig does not have belongs to `configurable`, as it does for LangGraph.
    rest = dict(config or {})
    call_config = {key: rest.pop(key) for key in _CALL_KEYS if key in rest}
    configurable = rest.pop("configurable", {}) | rest
    return Options(
        context=context,
        config=configurable or None,
        endpoint=endpoint,
        api_key=api_key,
        pause_before=[pause_before] if isinstance(pause_before, str) else list(pause_before or []),
        max_steps=max(DEFAULT_MAX_STEPS, call_config.get("recursion_limit", 0)) if max_steps is None else max_steps,
        call_config=call_config or None,
        replay=replay,
        live=[live] if isinstance(live, str) else list(live or []),
    )


def _split(graph: Any) -> tuple[Any, Any]:
    """A target and a graph object, of which at most one is given."""
    return (parse_target(os.fspath(graph)), None) if isinstance(graph, str | os.PathLike) else (None, graph)


def _perform(request: Any, graph: Any, live: dict[Ref, Any]) -> Any:
    # Imported here so that looking at stored runs needs no LangGraph, and only once its private names are found.
    check()
    from statereel.execution.actions import perform
    from statereel.execution.session import Session

    with Store() as store:
        session = Session(store, graph=graph, live=dict(live))
        result = perform(session, request)
        if not isinstance(result, StoredRun | requests.Replayed):
            return result
        run = Run(**vars(store.load_to_keep(result.id)), attached=graph, live=session.live)
    if isinstance(result, requests.Replayed):
        run.differences, run.excused = result.differences, result.excused
    return run


async def _aperform(request: Any, graph: Any, live: dict[Ref, Any]) -> "Run":
    """The graph is imported, built and awaited on the caller's event loop, and driven from another thread."""
    check()
    from statereel.loading.event_loop import CallersLoop
    from statereel.recording.failures import Stopped

    on_cancel = Stopped(stopped("The caller was cancelled."))
    return await CallersLoop().lend(partial(_perform, request, graph, live), on_cancel)


@dataclass(repr=False)
class Run(StoredRun):
    """A recorded run. `edit` and `invoke` leave this object as it is, and return the run that they wrote to."""

    attached: Any = None
    live: dict[Ref, Any] = field(default_factory=dict, compare=False)
    """The contexts and configs that the caller gave, which may hold what no record can, such as a connection."""
    differences: list[dict[str, Any]] = field(default_factory=list, compare=False)
    """For what `replay` returns: the changes in the first snapshot whose state differs."""
    excused: list[dict[str, Any]] = field(default_factory=list, compare=False)
    """For what `replay` returns: the differences that it let pass, each with the reason."""
    report: str = field(default="", compare=False)
    """For what `replay` returns: how it differs, for people to read. Empty if it was the same."""

    @property
    def findings(self) -> list[Finding]:
        if not home().is_dir():  # a temporary folder, say, which must not be made again
            return checks.findings(self)
        with Store() as store:
            return checks.findings(self, store)

    def _cursor(self, at: int | None, graph: Any) -> tuple[Cursor, Any]:
        target, thing = _split(self.attached if graph is None else graph)
        return Cursor(self.id, self.at(at).index, target), thing

    def _edit(
        self,
        kind: type[requests.ApplyEdit],
        update: Any = None,
        *,
        at: int | None = None,
        append: Any = None,
        replace: tuple[str, Any] | None = None,
        remove: str | None = None,
        put: tuple[Any, str, dict[str, Any]] | None = None,
        delete: tuple[Any, str] | None = None,
        field: str = "messages",
        graph: Any = None,
    ) -> Any:
        if sum(given is not None for given in (update, append, replace, remove, put, delete)) != 1:
            raise Refused("Give exactly one of update, append, replace and remove, or for the store, put or delete.")
        if put is not None:
            edit = item_edit("put", put)
        elif delete is not None:
            edit = item_edit("delete", delete)
        elif replace is not None:
            if not isinstance(replace, tuple | list) or len(replace) != 2:
                raise Refused("replace takes a message id and its new content, as in replace=('a1', 'Hello').")
            edit = Edit("replace", field, replace[0], value={"content": replace[1]})
        elif append is not None:
            edit = Edit("append", field, value=append)
        else:
            edit = Edit("update", value=update) if remove is None else Edit("remove", field, remove)
        cursor, thing = self._cursor(at, graph)
        return _perform(kind(cursor, edit), thing, self.live)

    def edit(self, update: dict[str, Any] | None = None, **how: Any) -> Self:
        """Write `update`, or `append=message`, `replace=(id, text)` or `remove=id`; also `at`, `field`, `graph`.

        `put=(namespace, key, value)` and `delete=(namespace, key)` edit the long-term store instead.
        """
        return self._edit(requests.ApplyEdit, update, **how)

    def preview(self, update: dict[str, Any] | None = None, **how: Any) -> Snapshot:
        """The snapshot that `edit` would make with the same arguments. Nothing is stored."""
        return self._edit(requests.PreviewEdit, update, **how)

    def _going_on(
        self,
        input: Any,
        *,
        at: int | None = None,
        prompt: str | None = None,
        resume: Any = _UNSET,
        fresh: bool = False,
        new_thread: bool = False,
        graph: Any = None,
        on_miss: Literal["live", "recorded"] | None = None,
        answer: Any = _UNSET,
        **options: Any,
    ) -> tuple[requests.Continue, Any]:
        cursor, thing = self._cursor(at, graph)
        resumed = None if resume is _UNSET else requests.Answer(resume)
        request = requests.Continue(cursor, prompt, None, input, resumed, fresh, _options(**options))
        request.new_thread = new_thread
        request.decision = requests.decision_of(on_miss, None if answer is _UNSET else requests.Answer(answer))
        return request, thing

    def invoke(self, input: Any = None, **how: Any) -> Self:
        """Go on with what is next, a new `input` or `prompt`, or `resume=answer`; also `at`, `fresh`, `graph`.

        `new_thread` starts a new run with no state, and with the store as it is at that snapshot.
        """
        return _perform(*self._going_on(input, **how), self.live)

    async def ainvoke(self, input: Any = None, **how: Any) -> "Run":
        return await _aperform(*self._going_on(input, **how), self.live)

    def replay(
        self,
        graph: Any = None,
        *,
        replay: Reuse = "all",
        live: list[str] | None = None,
        ignore: str | list[str] | None = None,
        accept: bool = False,
        **options: Any,
    ) -> Self:
        """Repeats this whole run on today's code, as a new run with `differences`, `excused` and a `report`."""
        target, thing = _split(self.attached if graph is None else graph)
        ignored = [ignore] if isinstance(ignore, str) else list(ignore or [])
        given = _options(replay=replay, live=live, **options)
        request = requests.Replay(Cursor(self.id, target=target), given, accept, ignored)
        again: Self = _perform(request, thing, self.live)
        again.report = replay_report(self, again, again.differences)
        if again.report and is_older_recording(self) and OLDER_RECORDING not in again.report:
            again.report += f"\n{OLDER_RECORDING}"
        return again

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        redact: list[str] | None = None,
        mask: bool = True,
        form: Literal["pytest"] | None = None,
        graph: str | os.PathLike[str] | None = None,
        force: bool = False,
    ) -> list[str]:
        """Write an .html, .reel, .py or .json file, or with `form` a test and its reel. Returns what was done.

        `graph` is the target for a script or a test, where the run has none. A file that is not an earlier export
        is replaced only with `force`.
        """
        from statereel.export import Scrub
        from statereel.export.files import export_to

        target, thing = _split(graph)
        if thing is not None:
            raise Refused("An export cannot name a graph object. Give its target, such as graph='agent.py:graph'.")
        with Store() as store:
            return export_to(Path(path), store, self.id, Scrub(redact or [], mask), target, form, force).report

    def _repr_html_(self) -> str:
        from statereel.export import Scrub, render

        with Store() as store:
            page = render(store, self.id, ".html", Scrub()).data.decode()  # a notebook gets shared too
        # A frame keeps the player's styles and keys apart from the notebook's.
        style = "width: 100%; height: 560px; border: 1px solid #8884; border-radius: 8px"
        return f'<iframe title="statereel" style="{style}" allow="fullscreen" srcdoc="{html.escape(page)}"></iframe>'


def _start(graph: Any, input: Any, prompt: str | None, options: dict[str, Any]) -> tuple[requests.Start, Any]:
    target, thing = _split(graph)
    return requests.Start(target, prompt, input, _options(**options)), thing


def run(graph: Any, input: Any = None, *, prompt: str | None = None, **options: Any) -> Run:
    """Run a graph object or a target, and record it. A graph that raises gives a failed run.

    Options: `context`, `config`, `pause_before`, `max_steps`, `replay`, `live`, `base_url`, `model` and `api_key`.
    """
    return _perform(*_start(graph, input, prompt, options), live={})


async def arun(graph: Any, input: Any = None, *, prompt: str | None = None, **options: Any) -> Run:
    """`run`, for async code. The graph is called with `ainvoke`, on the running event loop."""
    return await _aperform(*_start(graph, input, prompt, options), live={})


def load(id: str | os.PathLike[str], graph: Any = None) -> Run:
    """A stored run, or that of a .reel. `graph` attaches a graph object or a target for editing and going on."""
    with Store() as store:
        return Run(**vars(store.load_to_keep(run_id_for(store, os.fspath(id)))), attached=graph)


# `with statereel.record():`, which records the calls that a program makes itself.


class Recording:
    """Also for `async with`, which awaits the storing. On an event loop, a plain `with` lets that go on behind it."""

    def __init__(self) -> None:
        check()  # first, since the engine imports the names that it looks for
        from statereel.tracing import send_queue, traced_call

        self._blocks, self._outbox = traced_call, send_queue
        self._ids: list[str] = []
        self._block: traced_call.Block | None = None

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
