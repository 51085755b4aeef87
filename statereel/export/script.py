"""Writes a plain LangGraph script that repeats a run: its inputs, edits and continuations, in order.

A run with changed requests or a swapped model is the exception: its script also imports `statereel.scripting`.
The constants are the script's fixed text. Each of `_HELPERS` is written only if the script calls it.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from textwrap import indent
from typing import BinaryIO

from statereel.compat.names import START
from statereel.errors import Refused
from statereel.model.calls import name_of
from statereel.model.continuation import was_opened
from statereel.model.graph import TargetInfo
from statereel.model.messages import calls_of, messages_in
from statereel.model.python_source import PythonWriter, bracket, changes_source, store_source, swapped_model
from statereel.model.records import Invocation, Snapshot, Target, Task
from statereel.model.request_changes import STAND_IN_ENDPOINT, Endpoint
from statereel.model.run import Run
from statereel.project.langgraph_json import Project
from statereel.project.targets import (
    TargetCall,
    TargetPart,
    is_project,
    parse_expression,
    project_graph,
    project_targets,
)

_ABOUT = '''\
"""Repeats a recorded run in plain LangGraph, and prints the final state. It calls the graph's real tools."""
'''

_ABOUT_CHANGED = '''"""Repeats a recorded run, and prints the final state. It calls the graph's real tools.

The run did not call its models as the graph's code does: statereel changed the requests, or swapped the model.
Each `changed = ...` below does the same for the calls that follow it, so this script needs statereel.
"""
'''

_HEAD = """
import asyncio
import contextlib
import importlib
import inspect
import json
import os
import sys
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
"""

_SETUP = """
saver, store, loop, cleanup = InMemorySaver(), InMemoryStore(), asyncio.Runner(), contextlib.AsyncExitStack()
config = {"configurable": {"thread_id": "1"}}
context, is_async = None, False


def current_values():
    try:
        return graph.get_state(config).values
    except ValueError:  # get_state rejects Pydantic state that is not valid
        saved = saver.get_tuple(config).checkpoint["channel_values"]
        return {key: value for key, value in saved.items() if key in graph.builder.channels}
"""

_HELPERS = {
    "load": '''

def load(location, name, folders):
    """Imports a file or a module, and returns its attribute `name`, or its graph if `name` is None."""
    if location.endswith(".py"):
        root = Path(location).parent
        while (root / "__init__.py").is_file():
            root = root.parent
        folders, location = [str(root), *folders], ".".join(Path(location).relative_to(root).with_suffix("").parts)
    sys.path[:0] = folders
    found = vars(importlib.import_module(location))
    globals().update({key: value for key, value in found.items() if inspect.isclass(value) and key not in globals()})
    graphs = [value for value in found.values() if hasattr(value, "get_state") and not inspect.isclass(value)]
    return found[name] if name else found.get("graph") or graphs[0]
''',
    "server_runtime": """

def server_runtime():
    from types import SimpleNamespace

    running = SimpleNamespace(access_context="threads.create_run", user=None, store=store, context=context)
    running.execution_runtime = running
    return running
""",
    "call": '''

def awaited(made):
    return loop.get_loop().run_until_complete(made) if inspect.isawaitable(made) else made


def prepare(graph):
    """Builds and compiles the graph if needed, and returns a copy that uses this script's checkpointer."""
    if callable(graph) and not hasattr(graph, "__enter__") and not hasattr(graph, "__aenter__"):
        graph = graph()
    graph = awaited(graph)
    if hasattr(graph, "__aenter__"):
        graph = loop.run(enter(graph))
    elif hasattr(graph, "__enter__"):
        graph = cleanup.enter_context(graph)
    return (graph.compile() if isinstance(graph, StateGraph) else graph).copy({"checkpointer": saver})


def update_state(where, values, as_node):
    if is_async:
        return loop.run(graph.aupdate_state(where, values, as_node=as_node))
    return graph.update_state(where, values, as_node=as_node)
''',
    "invoke": """

def invoke(input, **options):
    if is_async:
        return loop.run(graph.ainvoke(input, config, context=context, **options))
    return graph.invoke(input, config, context=context, **options)
""",
    "invoke_changed": """

def invoke(input, **options):
    if is_async:
        return loop.run(changed.ainvoke(graph, input, config, context=context, **options))
    return changed.invoke(graph, input, config, context=context, **options)
""",
    "mirror": '''

def mirror(context_keys):
    """Copies the context into `configurable` and back, as an Agent Server does. Returns the new context."""
    if not isinstance(context, dict | None):
        return context
    given = config["configurable"]
    config["configurable"] = (context or {}) | given
    return {key: given[key] for key in context_keys if key in given} | (context or {}) or context
''',
    "enter": '''

async def enter(manager):
    """Enters an async context manager in a task that also exits it, as a task group inside it requires."""
    entered, leave = asyncio.Future(), asyncio.Event()

    async def hold():
        async with manager as value:
            entered.set_result(value)
            await leave.wait()

    holder = asyncio.create_task(hold())
    cleanup.push_async_callback(lambda: holder)
    cleanup.callback(leave.set)
    await asyncio.wait([holder, entered], return_when=asyncio.FIRST_COMPLETED)
    return entered.result() if entered.done() else holder.result()
''',
    "attempt": '''

def attempt(input):
    """Repeats an invoke that failed when it was recorded, and prints the error instead of raising it."""
    try:
        invoke(input)
    except Exception as error:
        print(f"Failed, as it did when recorded: {type(error).__name__}: {error}", file=sys.stderr)
''',
    "state_in": '''

def state_in(path):
    """Returns the state of the subgraph at `path`, a list of (node, Send index), or None if it has not started."""
    if not path:
        return graph.get_state(config)
    state = graph.get_state(config, subgraphs=True)
    for node, send in path:
        tasks = [task for task in state.tasks if task.name == node and send in (None, task.path[1])]
        state = tasks[0].state if tasks else None
        if state is None or not state.metadata:
            return None
    return state
''',
    "find": '''

def find(field, type, nth, path=()):
    """Returns the nth message of a type, counting from 0. Ids cannot be used, because they differ on each run."""
    values = state_in(path).values if path else current_values()
    return [message for message in values[field] if message.type == type][nth]
''',
    "invoke_until": '''

def invoke_until(input, stops):
    """Runs one step at a time, until the graph and each subgraph in `stops` has reached its step number."""
    graphs = [graph]
    for node, _ in stops[-1][0]:
        graphs.append(graphs[-1].nodes[node].subgraphs[0])
    own = [each.interrupt_before_nodes for each in graphs]
    for each in graphs:
        each.interrupt_before_nodes = "*"
    invoke(input)
    for path, step in stops:
        while not state_in([]).interrupts and state_in([]).next:
            if (state := state_in(path)) and state.metadata["step"] >= step:
                break
            invoke(None)
    for each, nodes in zip(graphs, own):
        each.interrupt_before_nodes = nodes
''',
    "hold": '''

def hold(update):
    """Writes to the state without running a node. Unlike update_state, it does not change which nodes are next."""
    from langgraph.errors import GraphDrained
    from langgraph.runtime import RunControl

    control = RunControl()
    control.request_drain()
    with contextlib.suppress(GraphDrained):
        invoke(Command(update=update), control=control)
''',
    "answer": '''

def answer(answers):
    """Returns the Command that answers the waiting interrupts. `answers` is keyed by their position."""
    if not graph.get_state(config).interrupts:
        invoke(None)  # update_state drops the interrupts, so they are raised again
    waiting = graph.get_state(config).interrupts
    return Command(resume={waiting[i].id: value for i, value in answers.items()})
''',
}


_END = """
print(json.dumps(current_values(), indent=2, default=lambda v: v.model_dump() if hasattr(v, "model_dump") else repr(v)))
loop.run(cleanup.aclose())
"""


_FACTORY_ARGUMENTS = {
    "config": "config",
    "runtime": "server_runtime()",
    "checkpointer": "InMemorySaver()",
    "store": "store",
}


_LAST_LINE = b"# A new export replaces this file only while it is unchanged. Checksum: "
"""Identifies a script as an export. Scripts of earlier releases end with it too, so it must not change."""


def write(runs: list[Run]) -> bytes:
    """Returns the script. Raises Refused for a run that plain LangGraph cannot repeat."""
    run = runs[0]
    if was_opened(run):
        raise Refused(
            f"Run {run.id} was read from saved data, which does not hold its input and context. Export a .reel."
        )
    if run.invocations[0].target is None:
        raise Refused(
            f"Run {run.id} does not say where its graph is. Name it: statereel export {run.id} --to FILE "
            "--graph TARGET."
        )
    for snapshot in run.snapshots:
        if snapshot.edit and snapshot.edit.origin != "person":
            raise Refused(
                f"Snapshot {snapshot.index} came from outside the graph ({snapshot.edit.summary}), which a script "
                "cannot repeat. Export a .reel."
            )
    for item in run.invocations:
        # A file must never choose a server or a model to call, not even by way of a script.
        if item.endpoint and item.endpoint != STAND_IN_ENDPOINT and (item.foreign or item.endpoint.is_uncalled):
            raise Refused(
                f"Run {run.id} has answers of the model {item.endpoint.model!r} from a file or a replay, so a script "
                "may not call that model. Export the script from the original run, or export a .reel."
            )
    # LangGraph reaches a paused subgraph through its node, so it can reach only the first one that a node calls.
    cuts = [run.snapshots[item.first - 1] for item in run.invocations[1:] if item.kind == "continue"]
    for snapshot in (*cuts, *(snapshot for snapshot in run.snapshots if snapshot.edit)):
        if any(part.isdigit() for part in (snapshot.task or "").split("|")):
            raise Refused(
                f"Snapshot {snapshot.index} is in a node's second call of a subgraph, where plain LangGraph cannot "
                "stop or edit. Export a .reel."
            )
    return _signed(_Script(run).text().encode())


def is_export(file: BinaryIO) -> bool:
    """Returns whether the file is an exported script that the user has not changed since."""
    script = file.read().replace(b"\r\n", b"\n")
    return script == _signed(script.rpartition(_LAST_LINE)[0])


def _signed(script: bytes) -> bytes:
    return script + _LAST_LINE + hashlib.sha256(script).hexdigest()[:12].encode() + b"\n"


def replay_notice(tasks: Iterable[Task]) -> str:
    """Returns a warning if these tasks used recorded or typed answers, which the script does not have."""
    calls = [call for task in tasks for call in task.all_calls if call.answered != "live"]
    if not calls:
        return ""
    how = " or ".join(sorted({call.answered for call in calls}))
    names = ", ".join(dict.fromkeys(repr(name_of(call)) for call in calls))
    return f"The run used {how} answers for {names}. The script calls them for real."


def changes_notice(run: Run) -> str:
    """Returns a sentence about the script of a run whose requests were changed or whose model was swapped, or ""."""
    models = dict.fromkeys(repr(swap.model) for item in run.invocations if (swap := swapped_model(run, item)))
    does = ["changes the model requests"] if any(item.request_changes for item in run.invocations) else []
    does += [f"calls {' and '.join(models)} in place of the graph's own model"] if models else []
    return f"Like the run, the script {' and '.join(does)}. It imports statereel for that." if does else ""


class _Script:
    """Builds the text of the script for one run."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.source = PythonWriter(run.table, self._id_source)
        self.lines: list[str] = []
        self.is_changed = bool(changes_notice(run))
        self.helpers = {"call", "invoke_changed" if self.is_changed else "invoke"}
        self.before: Snapshot | None = None
        self.loaded: object = None
        self.settings: list[str] = []
        self.pending_edits: list[str] = []
        """Edits that LangGraph keeps as pending writes, which a later update_state would drop."""
        self.extra_steps: Counter[str | None] = Counter()

    def text(self) -> str:
        run = self.run
        for number, invocation in enumerate(run.invocations):
            own = [snapshot for snapshot in run.snapshots if snapshot.invocation == number]
            self._load(invocation)
            if self.is_changed:
                self.lines.append(changes_source(self.source, invocation, swapped_model(run, invocation)))
            if invocation.kind != "attach":
                if notice := replay_notice(self._tasks_of(number, own)):
                    self.lines.append(f"# {notice}")
                self._invoke(invocation, [snapshot for snapshot in own if not snapshot.edit], number)
            for snapshot in (snapshot for snapshot in own if snapshot.edit):
                self._edit(snapshot)
        used = "".join(text for name, text in _HELPERS.items() if name in self.helpers)
        about = _ABOUT_CHANGED if self.is_changed else _ABOUT
        return about + _HEAD + self.source.imports() + _SETUP + used + "\n\n" + "\n".join(self.lines) + _END

    def _tasks_of(self, number: int, own: list[Snapshot]) -> list[Task]:
        """Returns the tasks of an invocation, including those of a step that it left unfinished."""
        last = own[-1].index if own else self.run.invocations[number].first - 1
        steps = [
            step for unfinished in self.run.unfinished_steps if unfinished.last == last for step in unfinished.steps
        ]
        return [*(task for item in own for task in item.tasks), *(task for step in steps for task in step.tasks)]

    def _id_source(self, key: str, id: str) -> str | None:
        """Returns code that finds a message's id by its type and position, since generated ids differ on each run."""
        for name, ref in self.before.state.items() if self.before else ():
            seen: Counter[str] = Counter()
            for message in messages_in(self.run.table, ref):
                kind = message["type"]
                found = f"find({self.source.data(name)}, {self.source.data(kind)}, {seen[kind]}{self._inside()})"
                seen[message["type"]] += 1
                calls = [call.get("id") for call in message.get("tool_calls", [])] if calls_of(message) else []
                if (message["id"] == id) if key == "id" else id in calls:
                    self.helpers |= {"find", "state_in"}
                    return f"{found}.id" if key == "id" else f'{found}.tool_calls[{calls.index(id)}]["id"]'
        return None

    def _path(self, snapshot: Snapshot) -> str:
        return repr(list(zip(snapshot.path, snapshot.sends, strict=False)))

    def _inside(self) -> str:
        return f", {self._path(self.before)}" if self.before and self.before.path else ""

    def _load(self, invocation: Invocation) -> None:
        info = self.run.target_info(invocation)
        settings = self._settings(invocation, info)
        if settings != self.settings:
            self.settings = settings
            self.lines += settings
        for_factory = invocation.endpoint if info.takes_model else None
        if invocation.target and (invocation.target, for_factory) != self.loaded:
            self.loaded = invocation.target, for_factory
            lines = _loading_lines(invocation.target, for_factory, info, self.helpers)
            if all(swapped_model(self.run, item) for item in self.run.invocations):
                lines = self._without_own_keys(lines)
            self.lines += [*lines, ""]
        self.lines += [store_source(self.source, item) for item in invocation.memory]

    def _without_own_keys(self, loading: list[str]) -> list[str]:
        """Lets the graph be built without the key of its own model, which the run never called."""
        body = [indent(line, "    ") for line in ("global graph, is_async", *loading)]
        return ["def build():", *body, "", "", f"{self.source.use('build_without_own_key')}(build)"]

    def _settings(self, invocation: Invocation, info: TargetInfo) -> list[str]:
        """Returns the lines that set `context` and `config`, or none if the script's initial values still apply."""
        context, configurable, rest = invocation.context, invocation.config, invocation.call_config
        if not (context or configurable or rest or self.settings):
            return []
        lines = [
            f"context = {self.source.ref(context) if context else None}",
            f"config = {self.source.ref(rest) if rest else {}}",
            'config["configurable"] = {"thread_id": "1"}',
        ]
        if configurable:
            lines[-1] += f" | {self.source.ref(configurable)}"
        if invocation.target and is_project(invocation.target.location):
            self.helpers.add("mirror")
            lines.append(f"context = mirror({self.source.data([item.name for item in info.graph.context_form])})")
        return lines

    def _invoke(self, invocation: Invocation, made: list[Snapshot], number: int) -> None:
        run, source = self.run, self.source
        self.before = next((s for s in reversed(run.snapshots[: invocation.first]) if s.task is None), None)
        given = source.ref(invocation.input) if invocation.input else "None"
        if invocation.kind == "resume":
            self.helpers.add("answer")
            waited = [
                unfinished
                for unfinished in run.unfinished_steps
                if unfinished.last == invocation.first - 1 and unfinished.interrupts
            ]
            ids = [item.id for item in waited[0].interrupts] if waited else []
            value = run.view(invocation.input)
            by_id = isinstance(value, dict) and value and all(len(key) == 32 for key in value)
            by_order = {ids.index(key) if key in ids else 0: part for key, part in value.items()} if by_id else None
            given = f"answer({source.data(by_order)})" if by_order else f"answer({{0: {given}}})"
        self.pending_edits = []
        last = made[-1] if made else None
        unfinished = next(
            (unfinished for unfinished in run.unfinished_steps if last and unfinished.last == last.index), None
        )
        ran_out = unfinished and (unfinished.interrupts or (unfinished.error and unfinished.error.traceback))
        if last is None or ran_out or not (last.next or last.path):
            failed = (unfinished and unfinished.error) or (
                last is None and number == len(run.invocations) - 1 and run.error
            )
            self.helpers |= {"attempt"} if failed else set()
            self.lines += [bracket("attempt(" if failed else "invoke(", [given], ")"), ""]
            return
        # The run was cut short here: by a branch, a pause or a stop.
        self.helpers |= {"invoke_until", "state_in"}
        stops, inner = list[str](), last
        while True:
            stops.insert(0, f"({self._path(inner)}, {inner.step + self.extra_steps[inner.task]})")
            outer = [s for s in run.snapshots[: inner.index] if s.task == inner.parent_task] if inner.task else []
            if not outer:
                break
            inner = outer[-1]
        self.lines += [bracket("invoke_until(", [given, bracket("[", stops, "]")], ")"), ""]

    def _edit(self, snapshot: Snapshot) -> None:
        assert snapshot.edit is not None
        source, edit, name = self.source, snapshot.edit, f"edit_{snapshot.index}"
        self.before = next(s for s in reversed(self.run.snapshots[: snapshot.index]) if s.task == snapshot.task)
        if edit.store:
            self.lines += [store_source(source, edit.store), ""]
            return
        self.lines.append(f"{name} = {source.fields(edit.update)}")
        if edit.as_node is None and not snapshot.path:
            self.helpers.add("hold")
            self.pending_edits.append(name)
            self.lines += [f"hold({name})", ""]
            return
        update = (
            f"[{', '.join(f'*{item}.items()' for item in [*self.pending_edits, name])}]" if self.pending_edits else name
        )
        if edit.goto or self.pending_edits:
            update = bracket(
                "Command(",
                [f"update={update}", f"goto={bracket('[', [source.ref(ref) for ref in edit.goto], ']')}"],
                ")",
            )
        self.helpers |= {"state_in"} if snapshot.path else set()
        where = f"state_in({self._path(snapshot)}).config" if snapshot.path else "config"
        node = edit.as_node or next(
            (s.nodes[0] for s in reversed(self.run.snapshots[: snapshot.index]) if s.task == snapshot.task and s.nodes),
            START,
        )
        self.lines += [bracket("update_state(", [where, update, f"as_node={source.data(node)}"], ")"), ""]
        self.pending_edits = []
        self.extra_steps[snapshot.task] += 1


def _loading_lines(target: Target, endpoint: Endpoint | None, info: TargetInfo, helpers: set[str]) -> list[str]:
    """Returns the lines that import and build the graph, and adds the helpers that they call to `helpers`."""
    location, expression = target.location, target.attribute
    folders = [target.folder] if target.folder else []
    lines = []
    if is_project(location):
        project = Project.read(Path(location))
        location, expression = project_graph(project, project_targets(target)[0].name)
        folders = [str(folder) for folder in project.import_path()]
        if env := project.env_file():
            lines += ["from dotenv import load_dotenv", f"load_dotenv({str(env)!r})"]

    parts = parse_expression(expression) if expression else []
    name = parts[0] if parts else None
    if folders or location.endswith(".py"):
        helpers.add("load")
        lines.append(bracket("target = load(", [repr(location), repr(name), repr(folders)], ")"))
    else:
        lines.append(f"from {location} import {name or 'graph'} as target")

    roles, supplies = info.factory or {}, dict(_FACTORY_ARGUMENTS)
    if "runtime" in roles.values():
        helpers.add("server_runtime")
    if endpoint and endpoint.is_provider:
        lines.append("from langchain.chat_models import init_chat_model")
        chosen = {key: value for key, value in vars(endpoint).items() if key != "base_url" and value is not None}
        supplies["model"] = bracket("init_chat_model(", [f"{key}={value!r}" for key, value in chosen.items()], ")")
    elif endpoint:
        lines.append("from langchain_openai import ChatOpenAI")
        settings = [f"{key}={value!r}" for key, value in vars(endpoint).items() if value is not None]
        supplies["model"] = bracket("ChatOpenAI(", [*settings, 'api_key=os.environ.get("OPENAI_API_KEY", "none")'], ")")
    supplied = {key: supplies[role] for key, role in roles.items() if role in supplies}
    lines.append(f"graph = prepare({_factory_expression(parts[1:], supplied)})")
    if info.is_async:
        helpers.add("enter")
        lines.append("is_async = True")
    if info.has_store:
        lines.append("graph.store = graph.store or store")
    return lines


def _factory_expression(parts: list[TargetPart], supplied: dict[str, str]) -> str:
    """Returns the target's expression with its factories' arguments. `supplied` is keyed like `TargetInfo.factory`."""

    def supplied_to(call_number: str) -> list[str]:
        keys = {key: key.rpartition(".") for key in supplied}
        return [f"{name}={supplied[key]}" for key, (number, _, name) in keys.items() if number == call_number]

    source, calls = "target", 0
    for position, part in enumerate(parts, start=1):
        if not isinstance(part, TargetCall):
            source += f".{part}"
            continue
        literals = [*map(repr, part.args), *(f"{name}={value!r}" for name, value in part.kwargs.items())]
        source = bracket(f"{source}(", [*literals, *supplied_to(str(calls))], ")")
        calls += 1
        if position < len(parts):
            source = f"awaited({source})"
    if arguments := supplied_to(""):
        source = bracket(f"{source}(", arguments, ")")
    return source
