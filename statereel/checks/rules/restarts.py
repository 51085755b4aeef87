"""Checks what a node did again when a resume or a retry started it from its first line."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from statereel.checks.check import Check
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import join_names, node_info, node_path
from statereel.model.calls import Call, HttpCall, ModelCall, ToolRun, response_of
from statereel.model.json_text import brief
from statereel.model.messages import fingerprint, messages_in, reply_text
from statereel.model.records import Finding, Severity, Snapshot, Task
from statereel.model.run import Run

_ONLY_READ = ("GET", "HEAD", "OPTIONS")
_RETRY_THE_CALL = make_fix(
    "Retry only the call that fails, inside the node; or give the side effect an idempotency key from the state.",
    "reply = RunnableLambda(fetch).with_retry().invoke(request)",
)


def _earlier_runs(run: Run, snapshot: Snapshot, task: Task) -> list[Task]:
    """Returns the records of this task from earlier steps that did not finish, oldest first."""
    records, stops = [task], run.unfinished_steps
    has_finished = any(other is task for other in snapshot.tasks)
    end = bisect_left(stops, snapshot.index, key=lambda item: item.last) if has_finished else len(stops)
    for unfinished in reversed(stops[:end]):
        if not records[-1].ran_before:
            break
        steps = [step for step in unfinished.steps if run.outline[step.at].task == snapshot.task and not step.carried]
        same = (other for step in steps for other in step.tasks if (other.node, other.send) == (task.node, task.send))
        records += [other for other in same if other.ran_before < records[-1].ran_before and not other.reused][:1]
    return records[:0:-1]


def _request_of(run: Run, call: Call) -> object:
    """Returns what was asked in a call that was really made and had an effect or a price, and otherwise None."""
    if call.answered != "live" or call.error or response_of(call) is None:
        return None
    if isinstance(call, ToolRun):
        return None if call.entered else (call.name, call.args, call.call_id)  # a subagent resumes where it stopped
    if isinstance(call, HttpCall):
        request, status = run.view(call.request), run.view(call.response).get("status", 200)
        return None if request["method"] in _ONLY_READ or status >= 400 else (request["method"], request["url"])
    if isinstance(call, ModelCall):
        return (*map(fingerprint, messages_in(run.table, call.messages)), *call.branch)
    return None


class NodeRanAgain(Check):
    """Finds a call that had finished, and was made again when its node started over."""

    def see_task(self, run: Run, at: int, task: Task) -> Iterator[Finding]:
        if task.ran_before + len(task.attempts) < 2 or not task.attempts or task.reused:
            return
        snapshot, earlier = run.snapshots[at], _earlier_runs(run, run.snapshots[at], task)
        made: dict[object, list[tuple[int, Call]]] = defaultdict(list)
        for number, record in enumerate([*earlier, task]):
            for call in record.all_calls:
                made[_request_of(run, call)].append((number, call))
        for request, calls in made.items():
            is_retried = len(task.attempts) > 1 and len(calls) >= len(task.attempts)
            if request and (calls[0][0] != calls[-1][0] or is_retried):
                yield from _repeated(run, snapshot, task, earlier, [call for _, call in calls])
        yield from _effect_in_the_source(run, snapshot, task, earlier)
        yield from _answer_went_elsewhere(run, snapshot, task, earlier)


def _repeated(run: Run, snapshot: Snapshot, task: Task, earlier: list[Task], calls: list[Call]) -> Iterator[Finding]:
    first, node = calls[0], node_path(snapshot, task.node)
    asking = [tool.name for record in earlier for tool in record.tools if tool.question]
    why = "a retry" if not earlier else "a resume" if earlier[0].interrupts else "continuing after a failure"
    cause = f"{why} starts {node} again from its first line."
    severity: Severity = "warning"
    if isinstance(first, ModelCall):
        replies = [reply_text(message) for call in calls for message in messages_in(run.table, response_of(call))]
        if not any(record.interrupts for record in earlier):
            return  # after a failure, asking the model again is what a retry is for
        subject, message = "", f"{node} sent its model the same request {len(calls)} times: {cause}"
        if replies[0] != replies[-1]:
            message += f" Before the pause it said {brief(replies[0], 50)}, and after it {brief(replies[-1], 50)}."
        else:
            severity = "note"
    elif isinstance(first, ToolRun):
        beside = f" It had finished before {join_names(asking)} paused the step." if asking else ""
        subject = first.name
        arguments = brief(run.view(first.args), 60)
        message = f"{first.name} really ran {len(calls)} times with {arguments}: {cause}{beside}"
    else:
        request = run.view(first.request) if isinstance(first, HttpCall) else {}
        subject = str(request.get("url")).partition("?")[0]
        message = f"{node} sent {request.get('method')} {subject} {len(calls)} times: {cause}"
    is_among_tools = isinstance(first, ToolRun) and first.call_id and len(task.tools) > 1
    fix = (
        _one_task_for_each_call(task.node)
        if is_among_tools
        else _after_the_pause(task.node)
        if earlier
        else _RETRY_THE_CALL
    )
    yield Finding("node-ran-again", severity, snapshot.index, None, task.node, message, fix, subject=subject)


def _effect_in_the_source(run: Run, snapshot: Snapshot, task: Task, earlier: list[Task]) -> Iterator[Finding]:
    info = node_info(run, snapshot, task.node)
    if info is None or not any(record.interrupts for record in earlier):
        return
    asking = {task.node, *(tool.name for record in earlier for tool in record.tools if tool.question)}
    for name in sorted(asking & info.effects_before_interrupt.keys()):
        (call, line), code = info.effects_before_interrupt[name], info.tool_code.get(name) or info.code
        message = (
            f"{node_path(snapshot, name)} calls {call} before interrupt(). A resume starts it again from its first "
            f"line, so that call was made {task.ran_before + 1} times."
        )
        finding = Finding(
            "node-ran-again", "warning", snapshot.index, None, task.node, message, _after_the_pause(task.node)
        )
        yield replace(finding, subject=name if name != task.node else "", file=code.file if code else None, line=line)


def _answer_went_elsewhere(run: Run, snapshot: Snapshot, task: Task, earlier: list[Task]) -> Iterator[Finding]:
    """The tools of one node share its answers, which go to whichever of them reaches `interrupt()` first."""
    paused = earlier[-1] if earlier else None
    shown = {item.value for item in paused.interrupts} if paused else set()
    asker = next((tool for tool in (paused.tools if paused else ()) if tool.question in shown), None)
    if paused is None or asker is None:
        return
    had = {tool.call_id: len(tool.answers) for tool in paused.tools}
    answered = [tool for tool in task.tools if len(tool.answers) > had.get(tool.call_id, 0)]
    if answered and all(tool.call_id != asker.call_id for tool in answered):
        other = answered[0]
        message = (
            f"The question was {brief(run.view(asker.question), 60)}, from {asker.name}, but its answer "
            f"{brief(run.view(other.answers[-1]), 40)} went to {other.name} with {brief(run.view(other.args), 60)}. "
            f"The tools in {node_path(snapshot, task.node)} get answers in the order in which they ask."
        )
        fix = _one_task_for_each_call(task.node)
        yield Finding("resume-ignored", "error", snapshot.index, None, task.node, message, fix, subject=other.name)


def _one_task_for_each_call(node: str) -> str:
    return make_fix(
        "Run each call as a task of its own, so that only the one that paused starts again. In the router "
        f"before {node}:",
        f'return [Send("{node}", [call]) for call in state["messages"][-1].tool_calls] or END',
    )


def _after_the_pause(node: str) -> str:
    return make_fix(
        "Move that call after interrupt(), or into a node of its own or a @task, whose result is reused. Or pause "
        "between nodes, so that no node restarts.",
        f'graph = builder.compile(checkpointer=checkpointer, interrupt_before=["{node}"])',
    )
