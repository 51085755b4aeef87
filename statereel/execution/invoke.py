"""Starts a run, or continues one: checks the request, builds the input, and picks the run to write to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langgraph.types import Command

from statereel.codec.encoder import Encoder
from statereel.codec.json_view import view_of
from statereel.demos import is_harmless_demo
from statereel.errors import Refused, unknown
from statereel.execution.attach_graph import fit_to_graph
from statereel.execution.call_settings import (
    as_served,
    build_input,
    check_context,
    check_removals,
    for_new_run,
    invocation_with,
    named_model,
    new_thread_id,
    uncalled_endpoint,
)
from statereel.execution.request_scope import Restart, change_for_call, check_change_ahead, restart_for
from statereel.execution.restore import check_can_continue, check_restorable, latest_snapshots, restore_value
from statereel.execution.runner import GraphCall, record_call
from statereel.execution.session import Session, StartingPoint
from statereel.execution.store_overlay import starting_items
from statereel.loading.default_store import SuppliedStore
from statereel.loading.definition import Definition
from statereel.loading.describe import describe, example_of
from statereel.loading.endpoint_model import NO_MODEL
from statereel.loading.load import GraphSettings, LoadedGraph, load
from statereel.model.approvals import answers_name
from statereel.model.continuation import RunPolicy, default_live, default_replay, thread_id_of, would_rerun
from statereel.model.graph import GraphInfo
from statereel.model.json_text import dumps
from statereel.model.model_calls import find_call
from statereel.model.records import Invocation, Outcome, UnfinishedStep, to_data
from statereel.model.request_changes import RequestChange
from statereel.model.request_diff import change_name
from statereel.model.requests import EVERY_NODE, Answer, Continue, Cursor, Options, Start, check_replay_mode
from statereel.model.run import Position, Run
from statereel.model.run_names import difference_name, prompt_in, short
from statereel.project.pyproject_settings import replay_settings
from statereel.replay.decisions import check_live_names, decided_at, invocation_that_missed
from statereel.replay.outside_steps import calls_blocked
from statereel.storage.store import branch_of, new_run


def start(session: Session, request: Start) -> Run:
    """Runs a graph from its input, and returns the new run."""
    with calls_blocked(request.options, request.target):
        return _start(session, request)


def _start(session: Session, request: Start) -> Run:
    definition, options = session.definition(request.target), request.options
    prompt, given, context = request.prompt, request.input, options.context
    whole_replay, policy = session.whole_replay, session.policy(options, definition.target)
    example = example_of(definition)
    if example and not policy.is_whole_replay:
        if context is None:
            context = example.context or None
        if given is None:
            given = example.input or None
            prompt = example.prompt if prompt is None else prompt
    memory = whole_replay.memory if whole_replay else None
    if example and not policy.is_whole_replay and definition.guide.get("empty_store"):
        is_example = (prompt, given or {}, context or {}) == (example.prompt, example.input, example.context)
        memory = [] if is_example else None
    run = new_run(definition.name)
    endpoint = options.endpoint or (uncalled_endpoint(definition, None) if policy.replays_models else None)
    settings = GraphSettings(
        context=context,
        config=options.config or {},
        model=named_model(endpoint, options, definition.target) if endpoint else None,
        request_changes=list(options.request_changes or []),
        memory=memory,
        needs_store=bool(
            whole_replay and whole_replay.source.target_info(whole_replay.source.invocations[0]).has_store
        ),
        call_config=options.call_config or {},
        thread_id=thread_id_of(whole_replay.source) if whole_replay else new_thread_id(run, definition.target),
    )
    if not policy.is_whole_replay:
        settings = for_new_run(settings, definition.target)
    with load(definition, as_served(settings, definition.target)) as loaded:
        call = _prepare(definition, loaded, settings, policy, request)
        check_live_names(options.live, call.info.graph, recordings=list)
        check_model(call)
        graph = call.info.graph
        if policy.is_whole_replay:
            call.input = call.shown = given
            return _begin(session, run, call)
        chat = graph.find_field(graph.prompt_field or "")
        if prompt is None and given is None and chat and chat.kind == "messages":
            raise Refused(f"{definition.name} needs a prompt. Give one, or give its input as JSON.")
        call.input = call.shown = build_input(graph, given, prompt, example.message_id if example else None)
        _check_input_removals(graph, call.input, {})
        return _begin(session, run, call, pristine=example is not None and request == Start(request.target))


def continue_run(session: Session, request: Continue) -> Run:
    """Continues from the cursor, and returns the run that was written to: the same run, a branch or a new run."""
    if request.new_thread:
        if request.prompt is None and request.input is None:
            raise Refused("A new thread starts with no state. Give it a prompt or an input.")
        request = replace(request, fresh=True)
    run = session.store.load(request.cursor.run)
    request = _with_replay(session, run, request)
    target = request.cursor.target or run.invocations[-1].target
    with calls_blocked(request.options, target), prepared_continuation(session, run, request) as continuation:
        check_model(continuation.call)
        if continuation.fresh:
            return _begin(session, continuation.fresh, continuation.call)
        return _extend(session, continuation, request.name)


def _with_replay(session: Session, run: Run, request: Continue) -> Continue:
    """Returns the request with the default of what is replayed filled in, unless it names its own."""
    options, snapshot = request.options, run.at(request.cursor.at)
    check_replay_mode(options.replay)
    if request.decision:
        missed = invocation_that_missed(run, snapshot.index)
        if options.replay is None:
            options = replace(options, replay=missed.replay, also_live=[] if missed.foreign else missed.live)
    elif options.replay is None:
        target = request.cursor.target or (run.invocation_at(snapshot).target if session.graph is None else None)
        at = snapshot.index if request.call is None else find_call(run, snapshot.index, request.call).starts_at(run)
        is_careful = would_rerun(run, at) and not (target and is_harmless_demo(target.location))
        replay = default_replay(run, is_careful) or "none"
        options = replace(options, replay=replay, also_live=default_live(run, is_careful))
    return replace(request, options=options)


@dataclass
class Continuation:
    """A request to continue that has been checked, with its graph loaded."""

    point: StartingPoint
    position: Position
    call: GraphCall
    fresh: Run | None = None
    """The new run to write to, if the request asks for one."""


def _starting_point(
    session: Session, run: Run, request: Continue, earlier: Invocation | None
) -> tuple[StartingPoint, Restart | None]:
    """Returns where to continue, with the request's change among the settings."""
    change, restart = request.change, None
    if request.call is None:
        if request.later_calls:
            raise Refused("A node's later calls are those after one call. Name that call too.")
        if change.changes_request:
            check_change_ahead(run, run.at(request.cursor.at), change, request.prompt or dumps(view_of(request.input)))
        point = session.starting_point(request.cursor, request.options, run=run, earlier=earlier)
    else:
        if request.prompt is not None or request.input is not None or request.answer or request.decision:
            raise Refused("Rerunning from a model call repeats its step. Leave out the prompt, input or answer.")
        found = find_call(run, request.cursor.at, request.call)
        restart = restart_for(run, found)
        change = change_for_call(
            run, found, change, restart.scope.whole_node() if request.later_calls else restart.scope
        )
        earlier = restart.invocation
        cursor = Cursor(run.id, restart.at, request.cursor.target or earlier.target or run.invocations[-1].target)
        point = session.starting_point(cursor, request.options, run=run, earlier=earlier)
    point.settings.request_changes += [change] if change.changes_request else []
    return point, restart


@contextmanager
def prepared_continuation(
    session: Session, run: Run, request: Continue, earlier: Invocation | None = None
) -> Iterator[Continuation]:
    """Checks a request to continue, and builds the call. The graph stays loaded until the block ends.

    Pass `earlier` to use the settings of another invocation than the snapshot's.
    """
    point, restart = _starting_point(session, run, request, earlier)
    at, policy = point.snapshot.index, point.policy
    is_turn = request.prompt is not None or request.input is not None
    if request.answer and (is_turn or request.fresh):
        raise Refused(
            "An answer resumes the paused step, and a prompt or input starts a new turn. Give only one of them."
        )
    unfinished = None
    if restart:
        unfinished, given = restart.question, restart.invocation.input
        answer = Answer(restore_value(run.table, "The answer", given)) if unfinished and given else None
        request = replace(request, answer=answer)
    elif request.answer:
        unfinished = run.question_at(at)
    elif not is_turn and not request.fresh:
        unfinished = run.unfinished_step_at(at)
    target = point.definition.target
    fresh = new_run(point.definition.name) if request.fresh else None
    if fresh:
        point.settings.thread_id = new_thread_id(fresh, target)
    if (is_turn or fresh or request.answer) and not policy.is_whole_replay:
        point.settings = for_new_run(point.settings, target)
    decided = decided_at(run, at, request.decision) if request.decision else []
    if decided and (is_turn or request.fresh or request.answer):
        raise Refused("A choice for a missed call continues that step. Leave out the prompt, input or answer.")
    if (
        decided
        and unfinished
        and unfinished.miss
        and unfinished.miss.reason == "enters"
        and (asked := run.question_at(at))
    ):
        # The miss came before the subagent was reached, so its question, and any answer to it, are still unused.
        unfinished, missed = asked, invocation_that_missed(run, at)
        if missed.kind == "resume" and missed.input:
            request = replace(request, answer=Answer(restore_value(run.table, "The answer", missed.input)))
    position = Position(latest_snapshots(run, at), unfinished)
    with load(point.definition, as_served(point.settings, target)) as loaded:
        call = _prepare(point.definition, loaded, point.settings, policy, request)
        check_live_names(request.options.live, call.info.graph, partial(session.store.load_family, run.id))
        call.decided, call.source = decided, run.id
        call.sampled = (restart.scope, request.reply) if restart and request.reply else None
        call.answers_from = next((item.answers_from for item in run.invocations if item.answers_from), None)
        graph = call.info.graph
        fit_to_graph(run, list(position.latest.values()), loaded, call.served)
        if fresh:
            call.input = call.shown = _fresh_input(graph, position, request)
            call.answers_from = run.id if policy.replays_anything else None
            yield Continuation(point, position, call, fresh)
            return
        check_can_continue(
            run, policy, position, loaded.graph, runs_next=not is_turn, answers=request.answer is not None
        )
        check_restorable(position)
        if is_turn and session.whole_replay:
            call.kind, call.input, call.shown = "turn", request.input, request.input
            position = Position([]) if session.whole_replay.is_from_nothing else position
        elif is_turn:
            call.kind = "turn"
            call.input = call.shown = build_input(graph, request.input, request.prompt, request.message_id)
            _check_input_removals(graph, call.input, _state(position, graph))
        elif request.answer:
            call.kind, call.shown = "resume", request.answer.value
            call.input = Command(resume=_answers(run, at, unfinished, request.answer.value))
        else:
            _check_next(point, position, graph)
        yield Continuation(point, position, call)


def _prepare(
    definition: Definition, loaded: LoadedGraph, settings: GraphSettings, policy: RunPolicy, request: Start | Continue
) -> GraphCall:
    """Checks the options against the loaded graph, and returns the call, still without its input."""
    info, options, schema = describe(definition, loaded), request.options, loaded.graph.context_schema
    served = as_served(settings, definition.target, schema)
    served.context = check_context(info.graph, schema, served.context)
    _check_replay(options)
    if options.max_steps < 1:
        raise Refused("The step limit must be 1 or more.")
    if unknown_names := set(options.pause_before) - {EVERY_NODE, *info.graph.node_names()}:
        raise unknown("node", min(unknown_names), info.graph.node_names())
    if policy.replays_tools:
        policy = policy.with_live(replay_settings(definition.target).live)
    return GraphCall(definition, loaded, info, settings, served, options, policy, request.guide)


def _check_replay(options: Options) -> None:
    check_replay_mode(options.replay)
    if options.live and options.replay_mode is None:
        raise Refused("Nothing is replayed here, so every tool is live. Add --replay tools, or leave out --live.")


def check_model(call: GraphCall) -> None:
    """Refuses a named model that may be called and cannot be."""
    named = call.settings.model
    if named and call.may_call_a_model:
        if named.endpoint.is_uncalled:
            raise Refused(NO_MODEL)
        named.check()


def _state(position: Position, info: GraphInfo) -> dict[str, Any]:
    """Returns the fields of the outermost graph's state that its input schema accepts."""
    root, names = position.latest[""], {item.name for item in info.input_form}
    return {
        name: restore_value(root.table, f"The field {name}", ref) for name, ref in root.state.items() if name in names
    }


def _fresh_input(info: GraphInfo, position: Position, request: Continue) -> Any:
    """Returns the input of a new run that starts from a snapshot. A new thread gets none of the snapshot's state."""
    if request.new_thread:
        return build_input(info, request.input, request.prompt, request.message_id)
    state = _state(position, info)
    if info.bare_input:
        given = request.input if request.input is not None else next(iter(state.values()), None)
    else:
        given = state | build_input(info, request.input, None)
    return build_input(info, given, request.prompt, request.message_id, checked=True)


def _check_input_removals(info: GraphInfo, given: Any, state: dict[str, Any]) -> None:
    for item in info.fields:
        if item.merges_by_id and isinstance(given, dict) and item.name in given:
            check_removals(given[item.name], state.get(item.name, []))


def _check_next(point: StartingPoint, position: Position, info: GraphInfo) -> None:
    upcoming = position.latest[""].next
    if not upcoming:
        raise Refused(
            f"Nothing is next at snapshot {point.snapshot.index}: the graph has finished. "
            "Send a follow-up prompt, or continue from an earlier snapshot."
        )
    if missing := set(upcoming) - set(info.node_names()):
        raise Refused(
            f"{min(missing)!r} is next, but {point.definition.name} has no such node. Use the graph that made this run."
        )


def _answers(run: Run, at: int, unfinished: UnfinishedStep | None, value: Any) -> dict[str, Any]:
    """Returns the answers by interrupt id, the only form in which LangGraph takes None or `{}` as an answer."""
    waiting = [item.id for item in unfinished.interrupts] if unfinished else []
    if not waiting:
        places = sorted({other.last for other in run.unfinished_steps if other.interrupts})
        hint = f"It waited at snapshot {', '.join(map(str, places))}." if places else "Continue without an answer."
        raise Refused(f"Run {run.id} is not waiting for an answer at snapshot {at}. {hint}")
    if _is_by_id(value, unfinished):
        return value
    if len(waiting) > 1:
        raise Refused(
            f'{len(waiting)} interrupts are waiting. Answer by id, as in {{"{waiting[0]}": "yes"}}. Ids: '
            f"{', '.join(waiting)}."
        )
    return {waiting[0]: value}


def _is_by_id(answer: Any, unfinished: UnfinishedStep | None) -> bool:
    ids = {item.id for item in unfinished.interrupts} if unfinished else set()
    return isinstance(answer, dict) and bool(answer) and answer.keys() <= ids


def _begin(session: Session, run: Run, call: GraphCall, pristine: bool = False) -> Run:
    """Stores a new run, and records the call into it."""
    run.pristine, call.kind = pristine, "start"
    if whole_replay := session.whole_replay:
        run.name = f"replay of {whole_replay.source.id}"
    invocation = _invocation(session, run, call, first=0)
    run.prompt = prompt_in(run.view(invocation.input), call.info.graph)[:200]
    run.invocations.append(invocation)
    session.store.create(run, source=whole_replay.source.id if whole_replay else None)
    return record_call(session, run, Position([]), call)


def _extend(session: Session, continuation: Continuation, name: str) -> Run:
    """Records the call at the end of the run, or into a new branch if the starting point is earlier."""
    point, position, call = continuation.point, continuation.position, continuation.call
    with session.store.writing(point.run):
        invocation = _invocation(session, point.run, call, first=point.snapshot.index + 1)
        name = name or call.guide or _branch_name(point, invocation, call.info.graph)
        run = session.store.claim(point.run, point.snapshot.index, name)
        session.store.add_record(run, invocation)
        session.store.set_outcome(run, Outcome("running"))
    return record_call(session, run, position, call)


def unstored_branch(session: Session, continuation: Continuation) -> tuple[Session, Run]:
    """Returns a branch for the call that exists only in memory, and a session that knows it."""
    point = continuation.point
    branch = branch_of(point.run, point.snapshot.index, "")
    branch.invocations.append(_invocation(session, branch, continuation.call, first=point.snapshot.index + 1))
    return replace(session, unstored=branch), branch


def _branch_name(point: StartingPoint, invocation: Invocation, info: GraphInfo) -> str:
    run, earlier = point.run, point.run.invocation_at(point.snapshot)
    changes = [change for change in invocation.request_changes if change not in earlier.request_changes]
    if invocation.endpoint and invocation.endpoint.model != (earlier.endpoint and earlier.endpoint.model):
        changes.insert(0, RequestChange(endpoint=invocation.endpoint))
    if changes and invocation.kind != "turn":
        return change_name(*changes)
    if invocation.kind == "resume":
        answer, unfinished = run.view(invocation.input), run.question_at(point.snapshot.index)
        assert unfinished is not None
        return answers_name(run.table, unfinished, _answers(run, point.snapshot.index, unfinished, answer))
    if invocation.kind == "turn":
        given = run.view(invocation.input)
        return f"sent {short(prompt_in(given, info) or given)}"
    before, after = ((run.view(item.context) or {}, run.view(item.config) or {}) for item in (earlier, invocation))
    return difference_name(before[0], after[0]) or difference_name(before[1], after[1]) or "continued"


def _invocation(session: Session, run: Run, call: GraphCall, first: int) -> Invocation:
    """Returns the record of this call, and keeps its context and config in the session for later calls."""
    encoder, settings, info = Encoder(run.table), call.settings, run.table.add_json(to_data(call.info))
    invocation = invocation_with(
        settings, encoder, kind=call.kind, first=first, info=info, target=call.definition.target
    )
    invocation.input = None if call.kind == "continue" else encoder.put(call.shown, "input")
    invocation.pause_before, invocation.guide = call.options.pause_before, call.guide
    invocation.replay, invocation.answers_from = call.options.replay_mode, call.answers_from
    invocation.live = list(dict.fromkeys([*call.options.live, *call.options.also_live]))
    invocation.thread_id = settings.thread_id
    if whole_replay := session.whole_replay:
        invocation.answers_from, invocation.is_from_nothing = whole_replay.source.id, whole_replay.is_from_nothing
        invocation.has_foreign_data = whole_replay.source.table.classes is not None
    invocation.is_shielded = call.policy.has_store_overlay
    if call.loaded.store is not None:
        invocation.store = "supplied" if isinstance(call.loaded.store, SuppliedStore) else "own"
    if call.kind == "start" and isinstance(call.loaded.store, SuppliedStore):
        invocation.memory = starting_items(encoder, call.loaded.store)
    elif call.kind == "start" and call.source and call.policy.has_store_overlay and call.loaded.store is not None:
        invocation.memory = starting_items(encoder, SuppliedStore(settings.memory or []))  # no store has these writes
    given = {
        invocation.context: settings.context,
        invocation.config: settings.config,
        invocation.call_config: settings.call_config,
    }
    session.live |= {ref: value for ref, value in given.items() if ref}
    return invocation
