"""Everything that the commands print, as JSON or as text.

Text is printed through rich's `Text`, so the user's own text is never read as markup.
"""

import errno
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from statereel.errors import Refused
from statereel.model.calls import Call, HttpCall, ToolRun, name_of
from statereel.model.changes import message_counts, skipped
from statereel.model.graph import GraphInfo
from statereel.model.json_output import interpreter_of, run_head, run_snapshots
from statereel.model.json_text import brief
from statereel.model.messages import Message, calls_of, text_of
from statereel.model.misses import call_phrase
from statereel.model.records import Change, Snapshot, Task
from statereel.model.request_diff import PartDiff, changes_made, diff_text
from statereel.model.run import Run
from statereel.model.values import Ref, Values, excerpt

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MOST_ROWS = 40
_SKIPS = {"overwrite": "skipped by Overwrite", "first": "not called for a field's first value"}


def write(pieces: Iterable[str]) -> None:
    """Writes to standard output. If the reader has closed the pipe, as `head` does, the output is dropped quietly."""
    try:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and error.errno != errno.EINVAL:  # as Windows reports it
            raise
        # What is still in the buffer would fail again as Python exits.
        with open(os.devnull, "w", encoding="utf-8") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


def print_json(data: Any) -> None:
    write([json.dumps(data), "\n"])


def print_run_json(run: Run, with_writes: bool, more: dict[str, Any] | None = None) -> None:
    """Prints a run as JSON one snapshot at a time, so that a long run does not fill the memory."""
    write(_run_pieces(run, with_writes, more or {}))


def _run_pieces(run: Run, with_writes: bool, more: dict[str, Any]) -> Iterator[str]:
    head = run_head(run) | more
    error = head.pop("error")
    yield json.dumps(head).removesuffix("}") + ', "snapshots": ['
    try:
        for index, snapshot in enumerate(run_snapshots(run, with_writes=with_writes)):
            yield (", " if index else "") + json.dumps(snapshot)
    except Refused as refusal:
        # For example, the run was deleted meanwhile. `error` is the last key so that it can still report this.
        yield f'], "error": {json.dumps({"message": str(refusal)})}}}\n'
        raise typer.Exit(2) from None
    yield f'], "error": {json.dumps(error)}}}\n'


def _text(text: object, style: str = "") -> Text:
    # An escape code in a message could repaint the terminal.
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text)), style)


def _print(console: Console, content: Text | Table) -> None:
    # rich itself would exit with status 1 on a closed pipe, and that status means that the graph failed.
    with console.capture() as captured:
        console.print(content)
    write([captured.get()])


def print_notice(text: str) -> None:
    """Prints a message from statereel itself on standard error."""
    print(f"statereel: {text}", file=sys.stderr)


def print_stderr_line(text: str, style: str = "") -> None:
    """Prints on standard error, for when standard output belongs to the recorded program."""
    Console(stderr=True, soft_wrap=True).print(_text(text, style))


def print_line(text: str = "", style: str = "") -> None:
    """Prints one line in a rich style, with control characters escaped."""
    _print(Console(soft_wrap=True), _text(text, style))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for i, heading in enumerate(headings):
        table.add_column(heading, no_wrap=i == 0, overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    _print(Console(), table)


def print_diffs(diffs: list[PartDiff]) -> None:
    for line in diff_text(diffs).splitlines():
        print_line(line, {"-": "red", "+": "green"}.get(line[:1], "dim"))


def _print_request_changes(run: Run) -> None:
    for made in changes_made(run):
        if made.diffs:
            print_line(f"\nChanged in {made.scope}. Your code is unchanged; to keep this, make it there:", "bold")
            print_diffs(made.diffs)
        else:
            print_line(f"\nNo request has matched the change {made.name}, which is for {made.scope}.", "yellow")


def message_line(message: Message, width: int = 160) -> str:
    """Returns a message on one line: its type, its id, and the start of its text and tool calls."""
    calls = [f"{call.get('name')}({brief(call.get('args'))})" for call in calls_of(message)]
    said = " ".join([*text_of(message.get("content")).split(), *calls])
    return f"{message['type']:<6} {message.get('id') or '(no id)'}  {said[:width]}{'…' * (len(said) > width)}"


def _change_text(snapshot: Snapshot, change: Change) -> str:
    table = snapshot.table
    if change.messages:
        counts = zip("+~-", message_counts(table, change), strict=True)
        return " ".join([change.field, *(f"{sign}{count}" for sign, count in counts if count)])
    if change.after and table.kind(change.after) == "list":
        return f"{change.field}: {table.length(change.after)} items"
    return f"{change.field} = {excerpt(table, change.after, 40)}" if change.after else f"{change.field} was removed"


def _print_state(snapshot: Snapshot) -> None:
    for name, ref in snapshot.state.items():
        if snapshot.table.is_messages(ref):
            _print_messages(snapshot.table, name, ref)
        else:
            print_line(f"{name} = {excerpt(snapshot.table, ref, 400)}")


def _print_messages(table: Values, name: str, ref: Ref) -> None:
    backwards = (table.parsed(item) for item in reversed(table.items(ref)) if table.kind(item) == "message")
    newest = list(islice(backwards, _MOST_ROWS + 1))
    count = f"{table.length(ref)}, the last {_MOST_ROWS} shown" if len(newest) > _MOST_ROWS else len(newest)
    print_line(f"{name} ({count})", "bold")
    for message in reversed(newest[:_MOST_ROWS]):
        print_line(f"  {message_line(message)}")


def _call_text(table: Values, call: Call) -> str:
    asked = f"({excerpt(table, call.args, 60)})" if isinstance(call, ToolRun) and call.args else ""
    if isinstance(call, HttpCall):
        asked = " ({method} {url})".format_map(table.view(call.request))
    mark = "" if call.answered == "live" else f" [{call.answered} answer]"
    return f"{name_of(call)}{asked}{f', which raised {call.error.type}' if call.error else ''}{mark}"


def _print_printed(table: Values, task: Task, heading: str) -> None:
    if task.printed:
        print_line(f"\n{heading}", "bold")
    for entry in task.printed:
        source = f"{entry.level} {entry.logger}" if entry.stream == "log" else entry.stream
        for line in str(table.view(entry.text)).splitlines():
            print_line(f"  {source}: {line}")


def _reducer_text(snapshot: Snapshot, change: Change, graph: GraphInfo | None) -> str:
    if change.reducer and not change.writes:
        return "not called"
    why = skipped(snapshot.table, change, graph.find_field(change.field) if graph else None)
    return _SKIPS[why] if why else change.reducer or "none"


def print_snapshot(snapshot: Snapshot, graph: GraphInfo | None, pending: Sequence[Task] = ()) -> None:
    """Prints a snapshot's changes, calls and state. `pending` has the tasks of a next step that did not finish."""
    print_line(f"Snapshot {snapshot.index}: {snapshot.story}. Next: {', '.join(snapshot.next) or 'nothing'}.", "bold")
    for change in snapshot.changes:
        writers = ", ".join(dict.fromkeys(write.node or snapshot.source for write in change.writes)) or "no one"
        reducer = _reducer_text(snapshot, change, graph)
        print_line(f"  {_change_text(snapshot, change)}  (written by {writers}; reducer: {reducer})")
    if snapshot.edit and snapshot.edit.routing:
        print_line(f"  {snapshot.edit.routing}", "yellow")
    for task in snapshot.tasks:
        for call in task.all_calls:
            print_line(f"  {task.node} called {_call_text(snapshot.table, call)}", "dim")
        for effect in task.effects:
            print_line(f"  {task.node} {call_phrase(effect)}", "dim")
    for task in snapshot.tasks:
        _print_printed(snapshot.table, task, f"Printed by {task.label}")
    for task in pending:
        _print_printed(snapshot.table, task, f"Printed by {task.label}, in a next step that did not finish")
    print_line()
    _print_state(snapshot)


def _replay_mark(snapshot: Snapshot) -> str:
    is_replayed = any(call.answered != "live" for task in snapshot.tasks for call in task.all_calls)
    return " (replayed)" if is_replayed else ""


def print_run(run: Run) -> None:
    """Prints a run's latest snapshots, its final state, and its interrupts or error."""
    branch = f", a branch of {run.parent.run} at {run.parent.at}" if run.parent else ""
    print_line(f"Run {run.id}: {run.graph}, {run.status}, {len(run.snapshots)} snapshot(s){branch}", "bold")
    _print_versions(run)
    if run.snapshots:
        shown = run.snapshots[-_MOST_ROWS:]
        rows = [
            (s.index, s.story + _replay_mark(s), "; ".join(_change_text(s, change) for change in s.changes))
            for s in shown
        ]
        print_table(("at", "what", "changes"), rows)
        print_line()
        _print_state(run.snapshots[-1])
    _print_request_changes(run)
    for item in run.interrupts:
        print_line(f"\nWaiting on interrupt {item['id']}: {brief(item['value'], 400)}", "yellow")
    if run.status == "paused":
        flags = " --resume JSON" * bool(run.interrupts) + " --graph TARGET" * (run.invocations[-1].target is None)
        print_line(f"\nContinue with: statereel continue {run.id}{flags}")
    if run.error:
        print_line(f"\n{run.error.type}{f' in {run.error.node}' if run.error.node else ''}: {run.error.message}", "red")
        print_line(run.error.advice)


def _print_versions(run: Run) -> None:
    """Prints the library versions, and prints them again wherever the run continued with different ones."""
    earlier: dict[str, str] = {}
    for invocation in run.invocations:
        if invocation.versions and invocation.versions != earlier:
            listed = ", ".join(f"{name} {version}" for name, version in invocation.versions.items())
            python = interpreter_of(invocation)
            since = f"From snapshot {invocation.first} on" if earlier else "Ran on"
            print_line(f"{since} {listed}" + (f" ({python})" if python else ""), "dim")
            earlier = invocation.versions
