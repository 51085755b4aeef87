"""Going on from a run that was made on other versions of LangGraph or LangChain.

State, routes and task ids mean the same on all of them, so that mostly just works. What would not is refused here,
since LangGraph would fail obscurely, or drop it without a word.
"""

from collections.abc import Iterator

from langgraph.pregel import Pregel

from statereel.compat import serde
from statereel.compat.names import RESUME, SENDS
from statereel.compat.nodes import knows_interrupt, takes_payload, takes_send_timeout
from statereel.compat.selfcheck import versions
from statereel.compat.versions import HAS_OVERWRITE
from statereel.errors import Refused
from statereel.model.records import Snapshot, Unfinished
from statereel.model.run import Position, Run, checkpoint_of
from statereel.model.values import Ref, Values

_LIBRARIES = ("langgraph", "langgraph-prebuilt", "langchain", "langchain-core")
_BEFORE_VERSIONS_WERE_KEPT = "1.3"


def check_can_edit(run: Run, snapshot: Snapshot, graph: Pregel) -> None:
    """`graph` is the snapshot's own. An edit asks the routers again, so it makes its own Sends."""
    if difference := _difference(run):
        _refuse(difference, [*_unknown_nodes(snapshot, graph), *_unknown_classes(run.table, _refs(snapshot))])


def check_can_go_on(run: Run, position: Position, root: Pregel, *, runs_next: bool, answers: bool) -> None:
    """`runs_next` is False for a new turn, which drops what was next."""
    difference = _difference(run)
    if difference is None:
        return
    snapshots = [item for item in position.latest.values() if position.is_current(checkpoint_of(item).parents)]
    steps = list(position.unfinished.values())
    refs = [ref for snapshot in snapshots for ref in _refs(snapshot)]
    reasons = list(_unknown_classes(run.table, refs))
    if runs_next:
        graphs = {"": root, **dict(root.get_subgraphs(recurse=True))}
        for snapshot in snapshots:
            if isinstance(graph := graphs.get("|".join(snapshot.path)), Pregel):
                reasons += [*_unknown_nodes(snapshot, graph), *_foreign_sends(snapshot, graph)]
        reasons += [reason for step in steps for reason in _foreign_writes(run.table, step)]
    if answers:
        reasons += [reason for step in steps for reason in _unknown_questions(run.snapshots[step.at], step)]
    _refuse(difference, reasons)


def _difference(run: Run) -> str | None:
    """Names both sides, if any part of the run was made on other libraries than these."""
    if run.invocations[0].kind == "open":
        return None  # a database or a message file does not say what made it
    here = versions()
    now = f"LangGraph {here.get('langgraph')}"
    for invocation in reversed(run.invocations):
        there = invocation.versions
        if not there and not here.get("langgraph", "").startswith(f"{_BEFORE_VERSIONS_WERE_KEPT}."):
            return f"This run was made on LangGraph {_BEFORE_VERSIONS_WERE_KEPT}, and this is {now}"
        name = next((name for name in _LIBRARIES if there and there.get(name) != here.get(name)), None)
        if name == "langgraph":
            return f"This run was made on LangGraph {there.get(name)}, and this is {now}"
        if name:
            return (
                f"This run was made on LangGraph {there.get('langgraph')} with {name} {there.get(name, 'missing')}, "
                f"and this is {now} with {name} {here.get(name, 'missing')}"
            )
    return None


def _refuse(difference: str, reasons: list[str]) -> None:
    if reasons:
        raise Refused(
            f"{difference}, where {reasons[0]}. Or start a new run, or name an interpreter that has the run's "
            "versions with --python PATH."
        )


def _refs(snapshot: Snapshot) -> list[Ref]:
    return [*snapshot.state.values(), *checkpoint_of(snapshot).control.channels.values()]


def _unknown_nodes(snapshot: Snapshot, graph: Pregel) -> Iterator[str]:
    for node in snapshot.next:
        if node not in graph.nodes:
            yield f"{node!r} is next but the graph has no such node. Use the graph that made this run"


def _unknown_classes(table: Values, refs: list[Ref]) -> Iterator[str]:
    for ref in table.reachable(refs):
        node = table.nodes[ref]
        if node.kind == "dict" and node.type == "Send" and "timeout" in table.entries(ref) and not takes_send_timeout():
            yield "a Send cannot have a timeout. Continue from a snapshot before that Send"
        kind, _, data = (table.blob(ref) or b"").partition(b":")
        # Looking a class up imports its module, which data from a file may not cause.
        if kind == b"msgpack" and table.classes is None and (name := serde.missing_library_class(data)):
            yield f"the class {name} does not exist. Continue from a snapshot that holds none"


def _foreign_sends(snapshot: Snapshot, graph: Pregel) -> Iterator[str]:
    sends = checkpoint_of(snapshot).control.channels.get(SENDS)
    for send in snapshot.table.view(sends) if sends else []:
        node = graph.nodes.get(send["node"])
        if node and not takes_payload(node.bound, send["arg"]):
            yield (
                f"{send['node']!r} takes its tool calls in another form. Edit snapshot {snapshot.index}, which sends "
                "them anew, or continue from the one before it"
            )


def _foreign_writes(table: Values, step: Unfinished) -> Iterator[str]:
    for _, channel, ref in step.saved:
        if table.type(ref) == "Overwrite" and not HAS_OVERWRITE:
            yield f"there is no Overwrite, and one waits to be written to {channel}. Continue from an earlier snapshot"
        yield from _unknown_classes(table, [ref])


def _unknown_questions(snapshot: Snapshot, step: Unfinished) -> Iterator[str]:
    answered_before = {task_id for task_id, channel, _ in step.saved if channel == RESUME}
    for task in step.tasks:
        namespace = "|".join(filter(None, [snapshot.task, f"{task.node}:{task.id}"]))
        if task.id in answered_before and not all(knows_interrupt(item.id, namespace) for item in task.interrupts):
            yield (
                f"the question of {task.node!r} has another id, so an answer would be lost. "
                "Continue without an answer, and answer when it asks again"
            )
