"""Runs the graph on from one snapshot many times, on today's code, with real models and recorded tool results.

No sample is stored as a run, and none touches anything real. They are taken one at a time, because the graph's own code
may not be safe to run in parallel.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from uuid import UUID

from statereel.compat.interceptor import Missed, ModelRequest
from statereel.compat.task_context import current_context
from statereel.execution.experiment_log import POLL_SECONDS, ExperimentLog
from statereel.execution.invoke import Continuation, check_model, prepared_continuation, unstored_branch
from statereel.execution.request_sender import uncached
from statereel.execution.restore import latest_snapshots, restore_value
from statereel.execution.runner import GraphCall, Runner, call_graph, ending_of
from statereel.execution.session import ProgressHooks, Session
from statereel.model.calls import Call, HttpCall, ModelCall, Raised, ToolRun
from statereel.model.experiment_plans import Source, options_for
from statereel.model.experiments import Ending, Experiment, GraphRun, Sample, Variant
from statereel.model.messages import calls_of, messages_in
from statereel.model.records import Outcome, Snapshot, Task, stopped
from statereel.model.reel_format import refs_of
from statereel.model.requests import Answer, Continue, Cursor, RunExperiment
from statereel.model.run import Position, Run, TaskPlace
from statereel.model.values import Ref, Values
from statereel.recording.clock_readings import ReadingSource
from statereel.recording.failures import model_failure
from statereel.replay.outside_steps import calls_blocked, despite_missing_keys


class _SampleRunner(Runner):
    """A runner whose snapshots stay in memory, and which counts the model calls."""

    calls_left: int
    after_answers: Callable[[], None]
    """Called after each step in which a model answered."""
    has_reached_limit = False
    model_error: Exception | None = None

    def __init__(self, session: Session, run: Run, position: Position, call: GraphCall) -> None:
        super().__init__(session, run, position, call)
        self.changes_requests = True  # which also turns the node cache off
        self._counted: set[UUID] = set()

    def keep(self, snapshot: Snapshot) -> None:
        self._run.snapshots.append(self.as_stored(snapshot).bind(self.encoder.table))
        if any(task.calls for task in snapshot.tasks):
            self.after_answers()

    def source_of_readings(self, place: TaskPlace, task_number: int | None) -> ReadingSource:
        """The clock and the ids are replayed, so that tool calls still match. Chance is what is being sampled."""
        source = super().source_of_readings(place, task_number)
        return replace(source, recorded={key: item for key, item in source.recorded.items() if "random" not in key})

    def change_request(self, request: ModelRequest, run_id: UUID, metadata: Any) -> ModelRequest | None:
        with self.lock:
            is_new = run_id not in self._counted and not current_context().is_in_a_model
            self._counted.add(run_id)
            self.calls_left -= is_new
            if is_new and self.calls_left < 0:
                self.has_reached_limit = self.scope_of_next_call(metadata)[1].has_missed = True
                raise Missed(lambda: not self.under_way)
        changed = super().change_request(request, run_id, metadata)
        fresh = uncached(changed or request)
        return changed if fresh is request else fresh

    def raised(self, error: Exception, call: Call) -> Raised:
        if isinstance(call, ModelCall):
            self.model_error = error
        return super().raised(error, call)


class GraphSampler:
    """Takes the samples of an experiment on the whole graph. The graphs stay loaded until `stack` is closed."""

    def __init__(
        self, session: Session, request: RunExperiment, experiment: Experiment, sources: list[Source], stack: ExitStack
    ) -> None:
        """Loads each variant's graph, and checks that it can be continued."""
        self._session, self._sources, self._table = (
            replace(session, progress=ProgressHooks()),
            sources,
            sources[0].run.table,
        )
        self._continuations: list[Continuation] = []
        for variant, source in zip(experiment.variants, sources, strict=True):
            continuation = self._prepared(request, experiment, variant, source, stack)
            variant.invocation = unstored_branch(session, continuation)[1].invocations[-1]
            self._table.take(source.run.table, refs_of([variant.invocation]))
            self._continuations.append(continuation)

    def _prepared(
        self, request: RunExperiment, experiment: Experiment, variant: Variant, source: Source, stack: ExitStack
    ) -> Continuation:
        run, earlier = source.run, source.invocation
        target = request.cursor.target or earlier.target or run.invocations[-1].target
        options = replace(options_for(experiment, variant, request.options), replay="tools", pause_before=[])
        wanted = Continue(Cursor(run.id, source.at, target), options=options)
        wanted.change = replace(variant.change, endpoint=None)
        if earlier.kind == "resume" and earlier.first == source.at + 1 and earlier.input:
            wanted.answer = Answer(restore_value(run.table, "The answer", earlier.input))

        def enter() -> Continuation:
            return stack.enter_context(prepared_continuation(self._session, run, wanted, earlier))

        stack.enter_context(calls_blocked(options, target))
        continuation = despite_missing_keys(enter) if options.endpoint else enter()
        check_model(call := continuation.call)
        call.policy = replace(call.policy, has_store_overlay=True, is_rerun=True)
        return continuation

    def fill(self, log: ExperimentLog) -> None:
        """Runs the graph until the experiment is complete, or is to end."""
        wanted, partial = log.missing(), log.experiment.partial
        if partial and Sample(partial.variant) in wanted:
            wanted.remove(Sample(partial.variant))
            wanted.insert(0, partial)
        for sample in wanted:
            retries = 0
            while not log.is_ending:
                if log.must_wait:
                    time.sleep(POLL_SECONDS)
                    continue
                sample, error = self._run_on(log, sample)
                if sample.ending is None and error is None:  # it was stopped
                    return
                if error is None or not log.will_retry(error, retries):
                    log.keep(sample, error)
                    break
                retries += 1

    def _run_on(self, log: ExperimentLog, begun: Sample) -> tuple[Sample, Exception | None]:
        """Runs one sample, from its last finished step if it has one. Also returns a model's error that ended it."""
        source, continuation = self._sources[begun.variant], self._continuations[begun.variant]
        hooks = ProgressHooks(stop=log.session.progress.stop)
        session, branch = unstored_branch(replace(self._session, progress=hooks), continuation)
        call, start = continuation.call, continuation.position
        branch.snapshots = list(source.run.snapshots[: source.at + 1])
        position = Position(list(start.latest.values()), start.unfinished_step)
        if done := begun.graph_run.snapshots if begun.graph_run else []:
            branch.table.take(self._table, refs_of(done))
            branch.snapshots += [snapshot.bind(branch.table) for snapshot in done]
            call, position = replace(call, input=None), Position(latest_snapshots(branch, done[-1].index))
        started = time.perf_counter()

        def so_far(graph_run: GraphRun) -> Sample:
            graph_run.snapshots = list(branch.snapshots[source.at + 1 :])
            sample = _described(source, graph_run)
            sample.variant, sample.ms = begun.variant, begun.ms + round((time.perf_counter() - started) * 1000, 1)
            self._table.take(branch.table, refs_of([sample]))
            return sample

        def keep_partial() -> None:
            log.experiment.partial = so_far(GraphRun())
            log.save()

        runner = _SampleRunner(session, branch, position, call)
        runner.calls_left = log.experiment.calls_a_sample - sum(len(task.calls) for s in done for task in s.tasks)
        runner.after_answers = keep_partial
        outcome = call_graph(session, branch, call, runner)
        if runner.has_reached_limit and outcome is None:
            outcome = Outcome("stopped", error=stopped("The sample reached its limit of model calls.", "CallLimit"))
        outcome, unfinished = ending_of(branch, runner, outcome)
        if runner.fault:
            raise runner.fault
        sample = so_far(GraphRun(outcome=outcome, unfinished=unfinished))
        error = runner.model_error
        if error and outcome.error and outcome.error.type == type(error).__name__:
            sample.error, sample.ending = model_failure(error, [call.secret]), None
            return sample, error
        sample.ending = _ending(sample.graph_run, was_stopped=outcome.error in log.session.progress.stop)
        if sample.ending == "error" and outcome.error:
            sample.detail = f"{outcome.error.type}: {outcome.error.message}"
        return sample, None


def _ending(graph_run: GraphRun | None, was_stopped: bool) -> Ending | None:
    assert graph_run is not None
    outcome, unfinished = graph_run.outcome, graph_run.unfinished
    if unfinished and unfinished.miss:
        return "new call"
    if outcome.status == "stopped":
        return None if was_stopped else "limit"
    return "done" if outcome.status == "done" else "question" if outcome.status == "paused" else "error"


# Describing a sample


def _described(source: Source, graph_run: GraphRun) -> Sample:
    """Returns a sample that says what the graph did, in a form that needs no snapshot to be read."""
    table, snapshots, unfinished = source.run.table, graph_run.snapshots, graph_run.unfinished
    tasks = [task for snapshot in snapshots for task in snapshot.tasks]
    tasks += [task for step in unfinished.steps for task in step.tasks] if unfinished else []
    made = [call for task in tasks if not task.reused for call in task.calls]
    before = source.state_at(source.at)
    after = next((snapshot.state for snapshot in reversed(snapshots) if snapshot.task is None), before)
    written = {name: ref for name, ref in after.items() if ref != before.get(name)}
    replies = [call.reply for call in made if call.reply and table.kind(call.reply) == "message"]
    added = [ref for name, ref in written.items() for ref in _added_by_ai(table, before.get(name), ref)]
    # What is in the state comes last, since the last message is the sample's answer.
    said = [*(ref for ref in replies if ref not in added), *added]
    usage = sum((Counter(call.usage) for call in made if call.usage), Counter[str]())
    sample = Sample(reply=said[-1] if said else None, usage=dict(usage) or None, model_calls=len(made), said=said)
    sample.path = [snapshot.story for snapshot in snapshots if snapshot.source == "step" and snapshot.nodes]
    sample.calls = _tool_calls(table, tasks, unfinished.miss.wanted if unfinished and unfinished.miss else None)
    sample.written, sample.graph_run = written, graph_run
    return sample


def _added_by_ai(table: Values, before: Ref | None, after: Ref) -> Iterator[Ref]:
    if table.is_messages(after):
        had = set(table.items(before)) if before and table.kind(before) == "list" else set()
        new = (ref for ref in table.items(after) if ref not in had and table.kind(ref) == "message")
        yield from (ref for ref in new if table.parsed(ref).get("type") == "ai")


def _tool_calls(table: Values, tasks: list[Task], missed: Call | None) -> list[Call]:
    """Lists the calls that models asked for and that nodes made. One that was asked for and then made counts once."""
    calls: list[Call] = []
    asked: set[object] = set()
    for call in (call for task in tasks for call in task.all_calls):
        if isinstance(call, ModelCall):
            for item in (item for reply in messages_in(table, call.reply) for item in calls_of(reply)):
                asked.add(item.get("id"))
                calls.append(ToolRun(str(item.get("name")), args=table.add_json(item.get("args"))))
        elif isinstance(call, ToolRun) and (call.call_id is None or call.call_id not in asked):
            calls.append(ToolRun(call.name, args=call.args))
    if isinstance(missed, HttpCall):
        calls.append(HttpCall(missed.host, missed.request))
    elif missed and not isinstance(missed, ToolRun):
        calls.append(missed)
    return calls
