"""Calls a graph, on a new run or from a snapshot, and records it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from statereel.adapter.names import INTERRUPT
from statereel.adapter.versions import versions
from statereel.codec.encoder import Encoder
from statereel.engine.driving.adopt import adopt
from statereel.engine.driving.caching import refill
from statereel.engine.driving.inputs import build_input, check_context, check_removals
from statereel.engine.driving.session import Place, Session, key_for
from statereel.engine.driving.thread import Thread, revive_named
from statereel.engine.loading.describe import describe, example_of
from statereel.engine.loading.load import Loaded, Origin, Settings, load
from statereel.engine.recording.evidence import Tokens
from statereel.engine.recording.failures import Stopped, failure_of
from statereel.engine.recording.memory import WatchedStore
from statereel.engine.recording.recorder import Recorder
from statereel.errors import Refused, StoreError, unknown
from statereel.model.graph import GraphInfo, TargetInfo
from statereel.model.messages import text_of
from statereel.model.naming import difference_name, short
from statereel.model.records import Failure, Halt, Invocation, InvocationKind, Outcome, stopped, to_data
from statereel.model.requests import EVERY_NODE, Continue, Options, Start
from statereel.model.run import Run
from statereel.store.runs import new_run

_DEFAULT_RECURSION_LIMITS = 9_999  # from here up a limit is LangGraph's or create_agent's, not the author's


@dataclass
class _Call:
    kind: InvocationKind
    origin: Origin
    loaded: Loaded
    info: TargetInfo
    settings: Settings
    options: Options
    input: Any
    """What `invoke` gets."""
    shown: Any
    """The input or the answer, as it is recorded."""
    guide: str | None = None


def start(session: Session, request: Start) -> Run:
    origin, options = session.origin(request.target), request.options
    prompt, given, context = request.prompt, request.input, options.context
    if example := example_of(origin):
        context = example.context or None if context is None else context
        if given is None:
            given, prompt = example.input or None, example.prompt if prompt is None else prompt
    settings = Settings(context, options.config or {}, options.endpoint, key_for(options))
    with load(origin, settings, session.portal) as loaded:
        info = _prepare(origin, loaded, settings, options)
        chat = info.graph.find_field(info.graph.prompt_field or "")
        if prompt is None and given is None and chat and chat.kind == "messages":
            raise Refused(f"{origin.name} needs a prompt. Give one, or give its input as JSON.")
        given = build_input(info.graph, given, prompt, example.message_id if example else None)
        _check_input_removals(info.graph, given, {})
        call = _Call("start", origin, loaded, info, settings, options, given, given, request.guide)
        return _begin(session, call, pristine=example is not None and request == Start(request.target))


def go_on(session: Session, request: Continue) -> Run:
    place = session.place(request.cursor, request.options)
    run, at = place.run, place.snapshot.index
    is_turn = request.prompt is not None or request.input is not None
    if request.answer and (is_turn or request.fresh):
        raise Refused("An answer resumes the paused step, and a prompt or input starts anew. Give only one of them.")
    halt = None
    if request.answer:
        halt = run.question_at(at)
    elif not is_turn and not request.fresh:
        halt = run.halt_at(at)
    thread = Thread(run.snapshots[: at + 1], halt)
    with load(place.origin, place.settings, session.portal) as loaded:
        info = _prepare(place.origin, loaded, place.settings, request.options)
        adopt(run, at, loaded, place.settings)
        call = _Call("continue", place.origin, loaded, info, place.settings, request.options, None, None, request.guide)
        if request.fresh:
            call.kind, call.input = "start", _fresh_input(info.graph, thread, request)
            call.shown = call.input
            return _begin(session, call)
        thread.check()
        if is_turn:
            call.kind, call.input = (
                "turn",
                build_input(info.graph, request.input, request.prompt, request.message_id),
            )
            call.shown = call.input
            _check_input_removals(info.graph, call.input, _state(thread, info.graph))
        elif request.answer:
            call.kind, call.shown = "resume", request.answer.value
            call.input = Command(resume=_answers(run, at, halt, request.answer.value))
        else:
            _check_next(place, thread, info.graph)
        return _extend(session, place, thread, call)


def _prepare(origin: Origin, loaded: Loaded, settings: Settings, options: Options) -> TargetInfo:
    info = describe(origin, loaded)
    settings.context = check_context(info.graph, loaded.graph.context_schema, settings.context)
    if not isinstance(settings.config, dict):
        raise Refused('The config must be a JSON object, such as {"user_id": "7"}.')
    if options.max_steps < 1:
        raise Refused("The step limit must be 1 or more.")
    for node in set(options.pause_before) - {EVERY_NODE, *info.graph.node_names()}:
        raise unknown("node", node, info.graph.node_names())
    return info


def _state(thread: Thread, info: GraphInfo) -> dict[str, Any]:
    """The outermost graph's state, as far as its input schema takes it."""
    root, names = thread.latest[""], {item.name for item in info.input_form}
    return {
        name: revive_named(root.table, f"The field {name}", ref) for name, ref in root.state.items() if name in names
    }


def _fresh_input(info: GraphInfo, thread: Thread, request: Continue) -> Any:
    state = _state(thread, info)
    if info.bare_input:
        given = request.input if request.input is not None else next(iter(state.values()), None)
    else:
        given = state | build_input(info, request.input, None)
    return build_input(info, given, request.prompt, request.message_id, checked=True)


def _check_input_removals(info: GraphInfo, given: Any, state: dict[str, Any]) -> None:
    for item in info.fields:
        if item.reducer == "add_messages" and isinstance(given, dict) and item.name in given:
            check_removals(given[item.name], state.get(item.name, []))


def _check_next(place: Place, thread: Thread, info: GraphInfo) -> None:
    upcoming = thread.latest[""].next
    if not upcoming:
        raise Refused(
            f"Nothing is next at snapshot {place.snapshot.index}: the graph has finished. "
            "Send a follow-up prompt, or continue from an earlier snapshot."
        )
    for node in set(upcoming) - set(info.node_names()):
        raise Refused(f"{node!r} is next, but {place.origin.name} has no such node. Use the graph that made this run.")


def _answers(run: Run, at: int, halt: Halt | None, value: Any) -> dict[str, Any]:
    """By interrupt id, the only form in which LangGraph takes None or an empty dict as an answer."""
    waiting = [item.id for item in halt.interrupts] if halt else []
    if not waiting:
        places = sorted({other.last for other in run.halts if other.interrupts})
        hint = f"It waited at snapshot {', '.join(map(str, places))}." if places else "Continue without an answer."
        raise Refused(f"Run {run.id} is not waiting for an answer at snapshot {at}. {hint}")
    if isinstance(value, dict) and value and value.keys() <= set(waiting):
        return value
    if len(waiting) > 1:
        raise Refused(
            f'{len(waiting)} interrupts are waiting. Answer by id, as in {{"{waiting[0]}": "yes"}}. Ids: '
            f"{', '.join(waiting)}."
        )
    return {waiting[0]: value}


def _begin(session: Session, call: _Call, pristine: bool = False) -> Run:
    run = new_run(call.origin.name)
    run.pristine = pristine
    invocation = _invocation(run, call, first=0)
    run.prompt = _prompt_of(run, invocation, call.info.graph)[:200]
    run.invocations.append(invocation)
    session.store.create(run)
    return _record(session, run, Thread([]), call)


def _extend(session: Session, place: Place, thread: Thread, call: _Call) -> Run:
    with session.store.writing(place.run):
        invocation = _invocation(place.run, call, first=place.snapshot.index + 1)
        name = call.guide or _branch_name(place, invocation, call.info.graph)
        run = session.store.claim(place.run, place.snapshot.index, name)
        session.store.add_record(run, invocation)
        session.store.set_outcome(run, Outcome("running"))
    return _record(session, run, thread, call)


def _branch_name(place: Place, invocation: Invocation, info: GraphInfo) -> str:
    run, earlier = place.run, place.run.invocation_at(place.snapshot)
    if invocation.kind == "resume":
        answer, halt = run.view(invocation.input), run.question_at(place.snapshot.index)
        ids = {item.id for item in halt.interrupts} if halt else set()
        is_by_id = isinstance(answer, dict) and answer and answer.keys() <= ids
        return "answered " + ", ".join(map(short, answer.values() if is_by_id else [answer]))
    if invocation.kind == "turn":
        return f"sent {short(_prompt_of(run, invocation, info) or run.view(invocation.input))}"
    before, after = ((run.view(item.context) or {}, run.view(item.config) or {}) for item in (earlier, invocation))
    return difference_name(before[0], after[0]) or difference_name(before[1], after[1]) or "continued"


def _prompt_of(run: Run, invocation: Invocation, info: GraphInfo) -> str:
    given = run.view(invocation.input)
    value = given.get(info.prompt_field) if isinstance(given, dict) and not info.bare_input else given
    last = value[-1] if isinstance(value, list) and value else value
    last = last[-1] if isinstance(last, list) and last else last
    return text_of(last.get("content") if isinstance(last, dict) else last)


def _invocation(run: Run, call: _Call, first: int) -> Invocation:
    encoder, settings = Encoder(run.table), call.settings
    return Invocation(
        call.kind,
        first,
        run.table.add_json(to_data(call.info)),
        call.origin.target,
        input=None if call.kind == "continue" else encoder.put(call.shown, "input"),
        context=None if settings.context is None else encoder.put(settings.context, "context"),
        config=encoder.put(settings.config, "config") if settings.config else None,
        endpoint=settings.endpoint,
        pause_before=call.options.pause_before,
        guide=call.guide,
        versions=versions(),
    )


def _record(session: Session, run: Run, thread: Thread, call: _Call) -> Run:
    progress, loaded = session.progress, call.loaded
    progress.started(run)
    recorder = Recorder(session.store, run, thread, call.options, progress, call.settings.api_key)
    store = None if loaded.store is None else WatchedStore(loaded.store, recorder.evidence)
    graph = loaded.graph.copy({"checkpointer": recorder.saver, "store": store})
    refill(graph.cache, run.snapshots)
    callbacks: list[BaseCallbackHandler] = [
        recorder.evidence,
        *([Tokens(progress.token)] if progress.token else []),
    ]
    config: RunnableConfig = {
        "configurable": {"thread_id": run.tree, **call.settings.config},
        "callbacks": callbacks,
    }
    limit = (graph.config or {}).get("recursion_limit", _DEFAULT_RECURSION_LIMITS)
    if call.options.max_steps >= limit >= _DEFAULT_RECURSION_LIMITS:
        config["recursion_limit"] = call.options.max_steps + 2
    try:
        # The recorder saves each step itself, so LangGraph need not build checkpoints on the way.
        output = loaded.call(graph, call.input, config, context=call.settings.context, durability="exit")
    except StoreError as error:
        with suppress(StoreError):
            session.store.set_outcome(run, Outcome("stopped", error=Failure("StoreError", str(error))))
        raise
    except KeyboardInterrupt:
        _finish(session, run, recorder, Outcome("stopped", error=stopped("Stopped from the keyboard.")))
        raise
    except (Exception, SystemExit) as error:
        failure = failure_of(error, secret=call.settings.api_key)
        outcome = Outcome("stopped" if isinstance(error, Stopped) else "failed", error=failure)
    else:
        if isinstance(output, dict):
            output = {key: value for key, value in output.items() if key != INTERRUPT}
        outcome = Outcome("paused" if thread.latest[""].next else "done", recorder.encoder.put(output, "output"))
    _finish(session, run, recorder, outcome)
    return run


def _finish(session: Session, run: Run, recorder: Recorder, outcome: Outcome) -> None:
    with recorder.lock, session.store.writing(run):
        if outcome.status != "done":
            halt = recorder.halt(outcome.error, outcome.status == "failed")
            outcome.interrupts = halt.interrupts
            session.store.add_record(run, halt)
        session.store.set_outcome(run, outcome)
