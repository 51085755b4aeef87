"""A plain LangGraph script that repeats a run: its input, edits and re-invokes, in order."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import BinaryIO

from statereel.adapter.names import START
from statereel.errors import Refused
from statereel.export import script_parts as parts
from statereel.export.script_loading import loading_lines
from statereel.model.calls import name_of
from statereel.model.graph import TargetInfo
from statereel.model.messages import calls_of, messages_in
from statereel.model.python import Source, bracket, store_source
from statereel.model.records import Invocation, Snapshot, Task
from statereel.model.run import Run
from statereel.targets import is_project

_LAST_LINE = b"# A new export replaces this file only while it is unchanged. Checksum: "


def write(runs: list[Run]) -> bytes:
    run = runs[0]
    if run.invocations[0].kind == "open":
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
    # LangGraph reaches a paused subgraph through its node, and so only the first that the node calls.
    cuts = [run.snapshots[item.first - 1] for item in run.invocations[1:] if item.kind == "continue"]
    for snapshot in (*cuts, *(snapshot for snapshot in run.snapshots if snapshot.edit)):
        if any(part.isdigit() for part in (snapshot.task or "").split("|")):
            raise Refused(
                f"Snapshot {snapshot.index} is in a node's second call of a subgraph, where plain LangGraph cannot "
                "stop or edit. Export a .reel."
            )
    return _signed(_Script(run).text().encode())


def is_ours(file: BinaryIO) -> bool:
    """A script that a person has worked on is theirs."""
    script = file.read().replace(b"\r\n", b"\n")
    return script == _signed(script.rpartition(_LAST_LINE)[0])


def _signed(script: bytes) -> bytes:
    return script + _LAST_LINE + hashlib.sha256(script).hexdigest()[:12].encode() + b"\n"


def replay_notice(tasks: Iterable[Task]) -> str:
    """Where these tasks had recorded or typed answers, that the script has none."""
    calls = [call for task in tasks for call in task.all_calls if call.answered != "live"]
    if not calls:
        return ""
    how = " or ".join(sorted({call.answered for call in calls}))
    names = ", ".join(dict.fromkeys(repr(name_of(call)) for call in calls))
    return f"The run used {how} answers for {names}. The script calls them for real."


class _Script:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.source = Source(run.table, self._id_source)
        self.lines: list[str] = []
        self.helpers = {"call"}
        self.before: Snapshot | None = None
        self.loaded: object = None
        self.settings: list[str] = []
        self.held: list[str] = []
        """Edits that LangGraph keeps as pending writes, which a later update_state would drop."""
        self.extra_steps: Counter[str | None] = Counter()

    def text(self) -> str:
        run = self.run
        for number, invocation in enumerate(run.invocations):
            own = [snapshot for snapshot in run.snapshots if snapshot.invocation == number]
            self._load(invocation)
            if invocation.kind != "attach":
                if notice := replay_notice(self._tasks_of(number, own)):
                    self.lines.append(f"# {notice}")
                self._invoke(invocation, [snapshot for snapshot in own if not snapshot.edit], number)
            for snapshot in (snapshot for snapshot in own if snapshot.edit):
                self._edit(snapshot)
        used = "".join(text for name, text in parts.HELPERS.items() if name in self.helpers)
        return parts.HEAD + self.source.imports() + parts.SETUP + used + "\n\n" + "\n".join(self.lines) + parts.END

    def _tasks_of(self, number: int, own: list[Snapshot]) -> list[Task]:
        """Those of an invocation, with the step that it left unfinished."""
        last = own[-1].index if own else self.run.invocations[number].first - 1
        steps = [step for halt in self.run.halts if halt.last == last for step in halt.steps]
        return [*(task for item in own for task in item.tasks), *(task for step in steps for task in step.tasks)]

    def _id_source(self, key: str, id: str) -> str | None:
        """Generated ids differ on each run, so a message is found by its type and its place."""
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
        if invocation.target and (invocation.target, invocation.endpoint) != self.loaded:
            self.loaded = invocation.target, invocation.endpoint
            self.lines += [*loading_lines(invocation.target, invocation.endpoint, info, self.helpers), ""]
        self.lines += [store_source(self.source, item) for item in invocation.memory]

    def _settings(self, invocation: Invocation, info: TargetInfo) -> list[str]:
        """The lines that set `context` and `config`; none while they are as the script begins."""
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
            waited = [halt for halt in run.halts if halt.last == invocation.first - 1 and halt.interrupts]
            ids = [item.id for item in waited[0].interrupts] if waited else []
            value = run.view(invocation.input)
            by_id = isinstance(value, dict) and value and all(len(key) == 32 for key in value)
            by_order = {ids.index(key) if key in ids else 0: part for key, part in value.items()} if by_id else None
            given = f"answer({source.data(by_order)})" if by_order else f"answer({{0: {given}}})"
        self.held = []
        last = made[-1] if made else None
        halt = next((halt for halt in run.halts if last and halt.last == last.index), None)
        ran_out = halt and (halt.interrupts or (halt.error and halt.error.traceback))
        if last is None or ran_out or not (last.next or last.path):
            failed = (halt and halt.error) or (last is None and number == len(run.invocations) - 1 and run.error)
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
            self.held.append(name)
            self.lines += [f"hold({name})", ""]
            return
        update = f"[{', '.join(f'*{item}.items()' for item in [*self.held, name])}]" if self.held else name
        if edit.goto or self.held:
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
        self.held = []
        self.extra_steps[snapshot.task] += 1
