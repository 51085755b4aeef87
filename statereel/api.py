"""The Python API. The graph runs in the caller's process, and the run goes to the store that the app reads."""

import asyncio
import html
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypedDict, Unpack

from statereel import checks
from statereel.compat.selfcheck import check
from statereel.errors import Refused, StoreError
from statereel.importers import run_id_for
from statereel.model import requests
from statereel.model.calls import call_json
from statereel.model.model_calls import find_call
from statereel.model.records import Finding, Snapshot, stopped
from statereel.model.replay_report import OLDER_RECORDING, is_older_recording, replay_report
from statereel.model.request_changes import Endpoint, RequestChange, Rewrite
from statereel.model.requests import DEFAULT_MAX_STEPS, Cursor, Edit, Options, ReplayChoice, item_edit
from statereel.model.run import Run as StoredRun
from statereel.model.values import Ref
from statereel.project.targets import parse_target
from statereel.storage import Store, home
from statereel.tracing.events import Flush

if TYPE_CHECKING:
    from langgraph.graph import StateGraph
    from langgraph.pregel import Pregel

GraphOrTarget: TypeAlias = (
    "str | os.PathLike[str] | Pregel[Any, Any, Any, Any] | StateGraph[Any, Any, Any, Any] | Callable[..., Any]"
)
"""A target such as "agent.py:graph" or a demo's name, a compiled graph, a StateGraph, or a function that builds one."""
StoreNamespace: TypeAlias = tuple[str, ...] | list[str] | str
Rewrites: TypeAlias = tuple[str, str] | list[tuple[str, str]] | Mapping[str, str]

_UNSET: Any = object()
_CALL_KEYS = ("tags", "metadata", "callbacks", "run_name", "run_id", "max_concurrency", "recursion_limit")


class CallOptions(TypedDict, total=False):
    """The keyword arguments of every call that runs a graph. `run` describes them."""

    context: Any
    config: Mapping[str, Any] | None
    pause_before: str | list[str] | None
    max_steps: int | None
    base_url: str | None
    model: str | None
    api_key: str | None


class RunOptions(CallOptions, total=False):
    """The keyword arguments of `run` and `arun`."""

    replay: ReplayChoice | None
    live: str | list[str] | None


class ChangeOptions(TypedDict, total=False):
    """The keyword arguments that change a model request. `Run.resend` describes them."""

    system: str | None
    rewrite: Rewrites | None
    drop_message: str | list[str] | None
    drop_tool: str | list[str] | None
    param: Mapping[str, Any] | None


class ResendOptions(ChangeOptions, total=False):
    """The keyword arguments of `Run.resend`, apart from those that say which call."""

    model: str | None
    base_url: str | None
    api_key: str | None
    own_model: bool
    live: str | list[str] | None
    timeout: float
    graph: "GraphOrTarget | None"


class InvokeOptions(RunOptions, ChangeOptions, total=False):
    """The keyword arguments of `Run.invoke` and `Run.ainvoke`."""

    at: int | None
    prompt: str | None
    resume: Any
    fresh: bool
    new_thread: bool
    graph: "GraphOrTarget | None"
    on_miss: Literal["live", "recorded"] | None
    answer: Any
    call: int | None
    later_calls: bool
    no_changes: bool
    own_model: bool


class EditOptions(TypedDict, total=False):
    """The keyword arguments of `Run.edit` and `Run.preview`."""

    at: int | None
    append: Any
    replace: tuple[str, Any] | None
    remove: str | None
    put: tuple[StoreNamespace, str, dict[str, Any]] | None
    delete: tuple[StoreNamespace, str] | None
    field: str
    graph: "GraphOrTarget | None"


class ReplayOptions(RunOptions, total=False):
    """The keyword arguments that `assert_replays` passes to `Run.replay`."""

    ignore: str | list[str] | None


def _options(
    *,
    context: Any = None,
    config: Mapping[str, Any] | None = None,
    pause_before: str | list[str] | None = None,
    max_steps: int | None = None,
    base_url: str | None = None,
    model: str | None = None,
    api_key: str | None = None,
    replay: ReplayChoice | None = None,
    live: str | list[str] | None = None,
    own_model: bool = False,
) -> Options:
    if base_url is not None and model is None:
        raise Refused("An endpoint needs both base_url and model.")
    if not isinstance(model, str | None):
        raise Refused('model takes a name, such as "anthropic:claude-sonnet-4-5", and not a model object.')
    endpoint = None if model is None else Endpoint(base_url or "", model)
    # A key that RunnableConfig does not have belongs to `configurable`, as it does for LangGraph.
    rest = dict(config or {})
    call_config = {key: rest.pop(key) for key in _CALL_KEYS if key in rest}
    configurable = rest.pop("configurable", {}) | rest
    return Options(
        context=context,
        config=configurable or None,
        endpoint=endpoint,
        offline=own_model,
        api_key=api_key,
        pause_before=_listed(pause_before),
        max_steps=max(DEFAULT_MAX_STEPS, call_config.get("recursion_limit", 0)) if max_steps is None else max_steps,
        call_config=call_config or None,
        replay=replay,
        live=_listed(live),
    )


def _listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def _take_change(options: dict[str, Any]) -> RequestChange:
    """Takes the keywords of ChangeOptions out of `options`, and returns the change that they describe."""
    system, rewrite, params = (options.pop(name, None) for name in ("system", "rewrite", "param"))
    pairs = list(rewrite.items() if isinstance(rewrite, Mapping) else rewrite or [])
    pairs = [pairs] if pairs and isinstance(pairs[0], str) else pairs
    if not all(isinstance(pair, tuple | list) and list(map(type, pair)) == [str, str] for pair in pairs):
        raise Refused('rewrite takes the old and the new text, as in rewrite=("brief", "wordy"), or a list of pairs.')
    if not isinstance(system, str | None) or not isinstance(params, Mapping | None):
        raise Refused('system takes a text, and param a dict, as in param={"temperature": 0}.')
    try:
        values = json.loads(json.dumps(dict(params or {})))
    except (TypeError, ValueError):
        raise Refused("The values of param must be JSON data, since they are stored with the run.") from None
    dropped = (_listed(options.pop(name, None)) for name in ("drop_message", "drop_tool"))
    return RequestChange(system, [Rewrite(*pair) for pair in pairs], next(dropped), next(dropped), values)


def _split(graph: Any) -> tuple[Any, Any]:
    """Returns `(target, None)` for a text or a path, and `(None, graph)` for a graph object."""
    return (parse_target(os.fspath(graph)), None) if isinstance(graph, str | os.PathLike) else (None, graph)


def _perform(request: Any, graph: Any, live: dict[Ref, Any]) -> Any:
    """Carries out a request in this process. A run that it gives is returned as a public Run."""
    # Imported here so that reading runs needs no LangGraph, and after `check` has found the private names they use.
    check()
    from statereel.execution.actions import perform
    from statereel.execution.session import Session

    with Store() as store:
        session = Session(store, graph=graph, live=dict(live))
        result = perform(session, request)
        if not isinstance(result, StoredRun | requests.Replayed):
            return result
        run = Run(**vars(store.load_into_memory(result.id)), attached=graph, live=session.live)
    if isinstance(result, requests.Replayed):
        run.differences, run.excused = result.differences, result.excused
    return run


async def _aperform(request: Any, graph: Any, live: dict[Ref, Any]) -> "Run":
    """Like `_perform`, from another thread. The graph is imported, built and awaited on the caller's event loop."""
    check()
    from statereel.loading.event_loop import CallersLoop
    from statereel.recording.failures import Stopped

    on_cancel = Stopped(stopped("The caller was cancelled."))
    return await CallersLoop().lend(partial(_perform, request, graph, live), on_cancel)


@dataclass(repr=False)
class Run(StoredRun):
    """A recorded run of a graph. Get one from `run`, `arun`, `load` or `Recording.runs`.

    `edit` and `invoke` leave this object as it is. They return the run that they wrote to: the same run made longer,
    or a new branch if the snapshot was not its last. In a notebook, a Run shows the player.

    Attributes:
        id: The id that `load` and the command line take.
        graph: The name of the graph.
        status: "running", "done", "paused", "stopped" or "failed".
        parent: For a branch, the id of the `run` that it left and the snapshot `at` which it did. Otherwise None.
        snapshots: The state after the input, each step and each edit. A snapshot has `index`, `source`, `path`,
            `nodes`, `next` and `changes`, and `values` and `calls` as plain JSON data.
        output: What the latest call of the graph returned, as plain JSON data.
        error: Why the run failed or stopped, with `type`, `message` and `node`. Otherwise None.
        interrupts: The interrupts that wait for an answer, each as a dict with `id` and `value`.
        context: The context of the latest call, as plain JSON data.
        metadata: The `metadata` in the config of the latest call.
    """

    attached: Any = None
    """The graph object or target that `edit`, `invoke` and `replay` use when they are given none."""
    live: dict[Ref, Any] = field(default_factory=dict, compare=False)
    """The contexts and configs that the caller gave. They may hold what cannot be saved, such as a connection."""
    differences: list[dict[str, Any]] = field(default_factory=list, compare=False)
    """On a run that `replay` returned: the changes in the first snapshot that differs from the recording."""
    excused: list[dict[str, Any]] = field(default_factory=list, compare=False)
    """On a run that `replay` returned: the differences that were allowed, each with the reason."""
    report: str = field(default="", compare=False)
    """On a run that `replay` returned: how it differs from the recording, as text. Empty if it is the same."""

    @property
    def findings(self) -> list[Finding]:
        """The problems that statereel's checks find in this run.

        Each has `code`, `severity`, `at`, `field`, `node`, `message`, `fix`, `file`, `line` and `count`.
        """
        if not home().is_dir():  # it may have been a temporary folder, which must not be created again
            return checks.findings(self)
        with Store() as store:
            return checks.findings(self, store)

    def request(self, *, at: int | None = None, call: int | None = None, part: str | None = None) -> dict[str, Any]:
        """Returns what a model was sent, part by part, as `statereel request --json` prints it. Nothing is run.

        Args:
            at: The index of the snapshot whose `calls` hold the model call. By default the last that has one.
            call: Which of that step's model calls, from 0. By default the last.
            part: Return one part with its content: "system", "tool:NAME", a message's id, "parameters" or "reply".

        Raises:
            Refused: There is no such model call, or no such part.
        """
        from statereel.view.request_json import request_json

        return request_json(self, at, call, part)

    def request_sizes(self) -> list[dict[str, Any]]:
        """Returns the size of each model call's request, as `statereel request --sizes --json` prints it."""
        from statereel.view.request_sizes import request_sizes

        return [dict(size) for size in request_sizes(self)]

    def _cursor(self, at: int | None, graph: Any) -> tuple[Cursor, Any]:
        target, graph_object = _split(self.attached if graph is None else graph)
        return Cursor(self.id, self.at(at).index, target), graph_object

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
        cursor, graph_object = self._cursor(at, graph)
        return _perform(kind(cursor, edit), graph_object, self.live)

    def edit(self, update: dict[str, Any] | None = None, **how: Unpack[EditOptions]) -> Self:
        """Writes to the state through the graph's reducers, or to the long-term store. No node runs.

        Give exactly one of `update`, `append`, `replace`, `remove`, `put` and `delete`.

        Args:
            update: Values by field, as a node would return them.
            append: A message to add.
            replace: `(id, text)`, to change the content of that message.
            remove: The id of a message to remove.
            put: `(namespace, key, value)`, to set an item in the store that statereel supplies.
            delete: `(namespace, key)`, to delete such an item.
            at: The index of the snapshot to edit, from the end if negative. By default the last.
            field: The message field for `append`, `replace` and `remove`. By default "messages".
            graph: A graph object or a target to use in place of the run's own.

        Returns:
            The run whose last snapshot is the edit: this run made longer, or a new branch. `invoke` continues it.

        Raises:
            Refused: The snapshot, field or message does not exist, a reducer rejects the write, or the run has no
                graph to edit with.
        """
        return self._edit(requests.ApplyEdit, update, **how)

    def preview(self, update: dict[str, Any] | None = None, **how: Unpack[EditOptions]) -> Snapshot:
        """Works out an edit without storing it. It takes the same arguments as `edit`.

        Returns:
            The snapshot that `edit` would make, with its `values`, `changes` and `next`.

        Raises:
            Refused: `edit` would refuse the same arguments.
        """
        return self._edit(requests.PreviewEdit, update, **how)

    def _continue_request(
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
        call: int | None = None,
        later_calls: bool = False,
        no_changes: bool = False,
        **options: Any,
    ) -> tuple[requests.Continue, Any]:
        cursor, graph_object = self._cursor(at if call is None else find_call(self, at, call).at, graph)
        change = _take_change(options)
        resumed = None if resume is _UNSET else requests.Answer(resume)
        request = requests.Continue(cursor, prompt, None, input, resumed, fresh, _options(**options))
        request.new_thread, request.change, request.call, request.later_calls = new_thread, change, call, later_calls
        request.options.request_changes = [] if no_changes else None
        request.decision = requests.decision_of(on_miss, None if answer is _UNSET else requests.Answer(answer))
        return request, graph_object

    def invoke(self, input: Any = None, **how: Unpack[InvokeOptions]) -> Self:
        """Continues the run from a snapshot. With no arguments, it runs what is next after the last one.

        From an earlier snapshot, tools by default get their recorded results and are not called again. See
        docs/replay.md.

        Args:
            input: The input for a new turn on the same thread.
            prompt: Text for a new turn, sent to the graph's message or text field.
            resume: The answer to the waiting interrupt. For several, a dict of answers by interrupt id.
            at: The index of the snapshot to continue from, from the end if negative. By default the last.
            fresh: Start a new run that takes the snapshot's state as its input.
            new_thread: Start a new run with no state, and with the store as it is at the snapshot. It needs an `input`
                or a `prompt`.
            graph: A graph object or a target to use in place of the run's own.
            on_miss: For a call that stopped the run because it had no recorded answer: "live" makes the call, and
                "recorded" uses the nearest recorded answer.
            answer: Your own answer for that call, in place of `on_miss`.
            system, rewrite, drop_message, drop_tool, param: Changes to each model request that follows. See `resend`.
            call: Rerun from just before this model call of snapshot `at`, and change that call alone.
            later_calls: With `call`, change the later calls of its node too.
            no_changes: Stop making the changes that this run makes to its requests.
            own_model: Use the graph's own model, if this run named another.
            **how: Also the options of `statereel.run`. A context, config or model that you leave out stays as it was
                recorded.

        Returns:
            The run that was written to: this run made longer, a new branch, or with `fresh` or `new_thread` a new run.
            If the graph raises, its `status` is "failed".

        Raises:
            Refused: Nothing is next, no interrupt waits for `resume`, the arguments conflict, or the graph or a value
                that it needs is not available.
        """
        return _perform(*self._continue_request(input, **how), self.live)

    async def ainvoke(self, input: Any = None, **how: Unpack[InvokeOptions]) -> "Run":
        """Like `invoke`, for async code. Async nodes run on the running event loop.

        The arguments, the result and the errors are those of `invoke`.
        """
        return await _aperform(*self._continue_request(input, **how), self.live)

    def resend(self, at: int | None = None, call: int | None = None, **how: Unpack[ResendOptions]) -> dict[str, Any]:
        """Sends a recorded model request once more, with changes. No tool runs, and the state stays as it is.

        Args:
            at: The snapshot whose `calls` hold the model call. By default the last that has one.
            call: Which of that step's model calls, from 0. By default its last.
            system: A new system prompt.
            rewrite: `(old, new)`, to replace a text wherever it stands in the request. Or a list or a dict of those.
            drop_message: The id of a message to leave out, or several. A tool call and its result go together.
            drop_tool: The name of a tool to leave out, or several.
            param: New values for the model's parameters, such as `{"temperature": 0}`. None removes one.
            model, base_url, api_key: Another model, as for `statereel.run`. By default the one that answered.
            own_model: Use the graph's own model, if this run named another.
            live: Programs, hosts or a subagent's tool that the node may use on its way to the call.
            timeout: How many seconds to wait for the reply.
            graph: A graph object or a target to use in place of the run's own.

        Returns:
            The call as a dict, like those in a snapshot's `calls`. `response` is the reply, or else `error` says what
            went wrong. The try is also kept with the run.

        Raises:
            Refused: There is no such call, a change matches nothing, or the model cannot be reached or built.
        """
        found, options = find_call(self, at, call), dict[str, Any](how)
        cursor, graph_object = self._cursor(found.at, options.pop("graph", None))
        change, timeout = _take_change(options), options.pop("timeout", requests.MODEL_SECONDS)
        id = _perform(
            requests.Resend(cursor, found.number, change, _options(**options), timeout), graph_object, self.live
        )
        with Store() as store:
            sent = store.experiments(self.id, id=id)[0].last_call()
            return call_json(store.load(self.id).table, found.node, sent) | {"id": id}

    def replay(
        self,
        graph: "GraphOrTarget | None" = None,
        *,
        replay: ReplayChoice = "all",
        live: str | list[str] | None = None,
        ignore: str | list[str] | None = None,
        accept: bool = False,
        **options: Unpack[CallOptions],
    ) -> Self:
        """Repeats this whole run on today's code, with its inputs, edits and answers, and compares the two.

        Args:
            graph: A graph object or a target to use in place of the run's own.
            replay: Which calls get their recorded answers: "all", "tools", "models" or "none".
            live: Tools, hosts and programs to call for real anyway.
            ignore: Fields, or parts of one such as "order.created", whose differences do not count.
            accept: Give a call that has no recorded answer the nearest unused one, in place of stopping.
            **options: The other options of `statereel.run`.

        Returns:
            A new run. Its `report` is empty if it came out the same. `differences` and `excused` have the details.

        Raises:
            Refused: The run cannot be replayed, as when it is view-only or was read from a checkpoint database, or a
                name in `live` or `ignore` does not exist.
        """
        target, graph_object = _split(self.attached if graph is None else graph)
        ignored = _listed(ignore)
        given = _options(replay=replay, live=live, **options)
        request = requests.Replay(Cursor(self.id, target=target), given, accept, ignored)
        again: Self = _perform(request, graph_object, self.live)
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
        """Writes the run to a file. See docs/sharing.md.

        Args:
            path: The file to write. Its suffix chooses the format: .html, .reel, .py or .json.
            redact: The names of fields whose values are left out.
            mask: Whether to mask text that looks like an API key or another secret.
            form: "pytest" writes a test, and beside it the .reel that the test replays.
            graph: The target that a script or a test imports, if the run names none.
            force: Replace a file even if it is not an earlier export.

        Returns:
            The lines of a report on what was written and what was left out.

        Raises:
            Refused: The suffix is not known, the file cannot be written or replaced, or `graph` is a graph object.
        """
        from statereel.export import ScrubOptions
        from statereel.export.files import export_to

        target, graph_object = _split(graph)
        if graph_object is not None:
            raise Refused("An export cannot name a graph object. Give its target, such as graph='agent.py:graph'.")
        with Store() as store:
            return export_to(Path(path), store, self.id, ScrubOptions(redact or [], mask), target, form, force).report

    def _repr_html_(self) -> str:
        """Shows the player in a notebook."""
        from statereel.export import ScrubOptions, render

        with Store() as store:
            page = render(store, self.id, ".html", ScrubOptions()).data.decode()  # masked, since notebooks are shared
        # A frame keeps the player's styles and keys apart from the notebook's.
        style = "width: 100%; height: 560px; border: 1px solid #8884; border-radius: 8px"
        return f'<iframe title="statereel" style="{style}" allow="fullscreen" srcdoc="{html.escape(page)}"></iframe>'


def _start(graph: Any, input: Any, prompt: str | None, options: RunOptions) -> tuple[requests.Start, Any]:
    target, graph_object = _split(graph)
    return requests.Start(target, prompt, input, _options(**options)), graph_object


def run(graph: GraphOrTarget, input: Any = None, *, prompt: str | None = None, **options: Unpack[RunOptions]) -> Run:
    """Runs a graph in this process, and records the run in the store that the app reads.

    Args:
        graph: A graph object, or a target such as "agent.py:graph" or the name of a demo.
        input: The graph's input.
        prompt: Text to send to the graph's message or text field.
        context: The runtime context.
        config: A whole RunnableConfig. All of it but `callbacks` and `run_id` is recorded, and used again when the
            run is continued.
        pause_before: The node or nodes to pause before. "*" means every node.
        max_steps: Stop after this many steps. By default 1,000, or the config's `recursion_limit` if that is higher.
        replay: Which calls get recorded answers and are not made: "none", "tools", "models" or "all".
        live: Tools, hosts and programs to call for real, even while tools are replayed.
        model: A model to use in place of the graph's own: its name at `base_url`, or a name for `init_chat_model`.
        base_url: The address of an OpenAI-compatible endpoint.
        api_key: The key for that model. For the default, see docs/models.md.

    Returns:
        The recorded run. If the graph raises, its `status` is "failed" and `error` has the details.

    Raises:
        Refused: The run cannot start, as when the target cannot be imported or the input does not fit the graph.
    """
    return _perform(*_start(graph, input, prompt, options), live={})


async def arun(
    graph: GraphOrTarget, input: Any = None, *, prompt: str | None = None, **options: Unpack[RunOptions]
) -> Run:
    """Like `run`, for async code. The graph is called with `ainvoke`, on the running event loop.

    The arguments, the result and the errors are those of `run`.
    """
    return await _aperform(*_start(graph, input, prompt, options), live={})


def load(id: str | os.PathLike[str], graph: "GraphOrTarget | None" = None) -> Run:
    """Reads a recorded run.

    Args:
        id: The id of a stored run, or the path of a .reel file.
        graph: A graph object or a target to edit and continue the run with. It is needed if the run names no target.

    Returns:
        The run. A context or config that could not be saved, such as a connection, has to be given again.

    Raises:
        Refused: There is no such run, or the file cannot be read.
    """
    with Store() as store:
        return Run(**vars(store.load_into_memory(run_id_for(store, os.fspath(id)))), attached=graph)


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
