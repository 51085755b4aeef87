"""Works out what an experiment will do and the most that it can cost, from the recording alone. Nothing is run."""

import re
import time
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace

from statereel.errors import Refused, unknown
from statereel.model.calls import ModelCall, name_of
from statereel.model.compare import align
from statereel.model.experiments import Behaviour, Experiment, Variant
from statereel.model.messages import calls_of, messages_in, text_of
from statereel.model.model_calls import FoundCall, find_call, model_calls_at, model_calls_in
from statereel.model.records import Invocation
from statereel.model.request_changes import Endpoint, RequestChange, check_matches, narrowed
from statereel.model.request_parts import RequestData, tool_name
from statereel.model.request_sentences import RequestSentences
from statereel.model.requests import Options, RunExperiment
from statereel.model.run import Run
from statereel.model.token_estimates import counted_tokens, message_tokens, tool_tokens
from statereel.model.values import Ref

MOST_SAMPLES, MOST_SENTENCES = 1_000, 20_000
LEAST_BUDGET = 24
"""Fewer calls could not even confirm a cause that was guessed at once."""

Load = Callable[[str], Run]


@dataclass
class Source:
    """Where a variant comes from."""

    run: Run
    at: int
    found: FoundCall | None = None
    """None if the whole graph is run on from `at`."""

    @property
    def invocation(self) -> Invocation:
        """The invocation that made the call, or that ran on from the snapshot. The samples use its settings."""
        run = self.run
        if self.found:
            return self.found.invocation(run)
        own, following = run.invocation_at(run.snapshots[self.at]), run.outline[self.at + 1 : self.at + 2]
        made = run.invocations[following[0].invocation] if following and following[0].source == "step" else own
        return own if made.foreign or made.kind == "open" else made

    @property
    def endpoint(self) -> Endpoint | None:
        """The model that answered. None is the graph's own."""
        endpoint = self.invocation.endpoint
        return None if self.invocation.foreign or not endpoint or endpoint.is_uncalled else endpoint

    def state_at(self, at: int) -> dict[str, Ref]:
        """Returns the outermost graph's state at a snapshot, which may be one of a subgraph."""
        return self.run.snapshots[self.run.indexes_in(None, at + 1)[-1]].state

    def recorded_calls(self) -> list[FoundCall]:
        """Returns its model call or, for the whole graph, those that followed in the same turn."""
        if self.found:
            return [self.found]
        later = range(self.at + 1, len(self.run.outline))
        end = next((at for at in later if _is_input(self.run, at)), len(self.run.outline))
        calls = model_calls_in(self.run, range(self.at, end))
        return [found for found in calls if found.at > self.at or found.is_unfinished]


def sources_of(experiment: Experiment, run: Run, load: Load) -> list[Source]:
    """Returns the source of each variant."""
    sources = []
    for variant in experiment.variants:
        own, (at, call) = load(variant.run) if variant.run else run, experiment.place_of(variant)
        sources.append(Source(own, at, None if call is None else find_call(own, at, call)))
    return sources


def planned(request: RunExperiment, run: Run, load: Load, has_graph: bool = False) -> Experiment:
    """Checks a request, and returns its experiment, still without samples. `has_graph` is for a graph object."""
    check_size(request)
    if request.against == run.id:
        raise Refused("A run cannot be compared with itself. Name another run, or leave that out to sample this one.")
    other = load(request.against) if request.against else None
    first, second = (_graph_sources if request.whole else _call_sources)(request, run, other)
    can_use_own = has_graph or bool(request.cursor.target or first.invocation.target or run.invocations[-1].target)
    can_use_own = can_use_own and not (first.found and first.found.task is None)
    variants = _variants(request, first, second, is_one_model=first.endpoint is None and not can_use_own)
    experiment = Experiment(request.id, request.kind, first.at, first.found.number if first.found else None, variants)
    experiment.created, experiment.most = time.time(), request.most
    sources = [first, *filter(None, [second])]
    experiment.behaviour = request.behaviour
    if request.kind == "why":
        _plan_search(experiment, request, first)
    if request.behaviour:
        check_behaviour(request.behaviour, sources)
    if request.whole:
        recorded = max(len(source.recorded_calls()) for source in sources)
        experiment.calls_a_sample = request.calls_a_sample or max(4, 2 * recorded + 2)
    return experiment


def extended(request: RunExperiment, earlier: Experiment, run: Run, load: Load) -> Experiment:
    """Checks a request to continue an experiment. Returns a copy of that with the request's size and test."""
    if earlier.kind != request.kind:
        command = {"try": "resend", "sample": "sample", "why": "why"}[earlier.kind]
        raise Refused(f"Experiment {earlier.id} was made by `{command}`, so only that can continue it.")
    if earlier.is_foreign:
        raise Refused(
            f"Experiment {earlier.id} came from a file, so your samples cannot be added to it. Start a new one."
        )
    if request.change or request.against:
        raise Refused("An experiment that is continued keeps its own variants. Leave out the change or the other run.")
    check_size(request)
    experiment = replace(earlier, status="running", error=None, conclusion=None, most=max(request.most, earlier.most))
    experiment.variants = [replace(variant) for variant in earlier.variants]
    if request.behaviour and request.behaviour != earlier.behaviour:
        if earlier.kind == "why":
            raise Refused("A search chose its requests for its own test. Start a new search for another one.")
        check_behaviour(request.behaviour, sources_of(earlier, run, load))
        experiment.behaviour = request.behaviour
    return experiment


def check_size(request: RunExperiment) -> None:
    most = request.most
    if not isinstance(most, int) or isinstance(most, bool):
        raise Refused(f"The number of calls must be a whole number, not {most!r}.")
    if request.kind == "why" and not LEAST_BUDGET <= most <= MOST_SAMPLES:
        raise Refused(f"The budget must be from {LEAST_BUDGET} to {MOST_SAMPLES:,} calls, not {most:,}. 200 is usual.")
    if not 1 <= most <= MOST_SAMPLES:
        raise Refused(f"The number of samples must be from 1 to {MOST_SAMPLES:,}, not {most:,}. 10 or 20 is usual.")
    if request.parallel < 1 or (request.calls_a_sample is not None and request.calls_a_sample < 1):
        raise Refused("The number of calls at once, and the limit of calls in a sample, must be 1 or more.")


# Where the variants come from


def _call_sources(request: RunExperiment, run: Run, other: Run | None) -> tuple[Source, Source | None]:
    found = find_call(run, request.cursor.at, request.call)
    first = Source(run, found.at, found)
    if other is None:
        return first, None
    at = request.against_at
    if at is None and request.cursor.at is not None:
        at = _counterpart(run, found.at, other)
        if at is None or not model_calls_at(other, at):
            raise _no_counterpart(other, f"model call that corresponds to the one at snapshot {found.at}")
    twin = find_call(other, at, request.call)
    return first, Source(other, twin.at, twin)


def _graph_sources(request: RunExperiment, run: Run, other: Run | None) -> tuple[Source, Source | None]:
    at = request.cursor.at
    if request.call is not None:
        raise Refused("The whole graph runs on from a snapshot, not from a model call. Leave the call out.")
    shared = _shared_length(run, other) if other else 0
    first = _graph_source(run, at if at is not None else _after_edits(run, shared - 1) if shared else None)
    if other is None:
        return first, None
    twin = request.against_at
    if twin is None and at is None:
        twin = _after_edits(other, shared - 1) if shared else None
    elif twin is None:
        if (twin := _counterpart(run, first.at, other)) is None:
            raise _no_counterpart(other, f"snapshot that corresponds to snapshot {first.at}")
        twin = _after_edits(other, twin)
    return first, _graph_source(other, twin)


def _graph_source(run: Run, at: int | None) -> Source:
    """By default a run is sampled from its end or, if it has finished, from the input of its last turn."""
    snapshot = run.at(at)
    if at is None and not snapshot.next:
        turn = next((index for index in range(snapshot.index, 0, -1) if _is_input(run, index)), 0)
        snapshot = run.at(_after_edits(run, turn))
    if not snapshot.next and not snapshot.task:
        raise Refused(
            f"Nothing is next at snapshot {snapshot.index} of run {run.id}, so there is nothing to sample. "
            "Choose an earlier snapshot."
        )
    return Source(run, snapshot.index)


def _no_counterpart(other: Run, what: str) -> Refused:
    return Refused(f"Run {other.id} has no {what}. Name its snapshot with --against-at.")


def _is_input(run: Run, at: int) -> bool:
    return run.outline[at].source == "input" and not run.outline[at].task


def _after_edits(run: Run, at: int) -> int:
    """Moves past the edits and the input that follow a snapshot, to where the graph ran on."""
    while at + 1 < len(run.outline) and (run.outline[at + 1].source == "edit" or _is_input(run, at + 1)):
        at += 1
    return at


def _shared_length(run: Run, other: Run) -> int:
    """Returns how many snapshots two runs have in common, because one branched from the other or both from a third."""
    both = range(min(len(run.snapshots), len(other.snapshots)) if run.tree == other.tree else 0)
    return bisect(both, False, key=lambda at: run.snapshots[at] != other.snapshots[at])


def _counterpart(run: Run, at: int, other: Run) -> int | None:
    row = next((row for row in align(run, other) if row.left_place and row.left_place.at == at), None)
    return row.right_place.at if row and row.right_place and row.moved[1] else None


def _variants(request: RunExperiment, first: Source, second: Source | None, is_one_model: bool) -> list[Variant]:
    """`is_one_model` means that the model which answered is out of reach, so that a named one answers for both."""
    options, change = request.options, request.change
    if first.found:
        recorded = RequestData.of(first.run.table, first.found.call)
        check_matches(change, [recorded])
        change = narrowed(change, recorded)

    def chosen(source: Source) -> Endpoint | None:
        return options.endpoint if options.endpoint or options.offline else source.endpoint

    if second:
        if change.changes_request:
            raise Refused("Compare with another run or with a changed request, not both. Leave one of them out.")
        names = ["this run", "other run"]
        if first.run.parent and first.run.parent.run == second.run.id:
            names = ["branch", "original"]
        elif second.run.parent and second.run.parent.run == first.run.id:
            names = ["original", "branch"]
        # Each run keeps its own model, unless another one is named.
        is_named = chosen(first) != first.endpoint or request.for_both
        twin = Variant(
            names[1],
            RequestChange(endpoint=chosen(second) if is_named else second.endpoint),
            run=second.run.id,
            at=second.at,
        )
        twin.call = second.found.number if second.found else 0
        return [Variant(names[0], RequestChange(endpoint=chosen(first))), twin]
    model = chosen(first) if request.for_both or is_one_model else first.endpoint
    original, changed = RequestChange(endpoint=model), replace(change, endpoint=chosen(first))
    if request.kind != "sample" or request.only_changed or original == changed:
        is_same = not change.changes_request and (changed.endpoint == first.endpoint or original == changed)
        return [Variant("original" if is_same else "changed", changed)]
    return [Variant("original", original), Variant("changed", changed)]


def options_for(experiment: Experiment, variant: Variant, options: Options) -> Options:
    """Returns the options with a variant's model. A key that the user gave is only for the model that they named."""
    endpoint = variant.change.endpoint
    named = options.endpoint or experiment.variants[-1].change.endpoint
    own = replace(options, endpoint=endpoint, offline=endpoint is None)
    is_same_place = endpoint and named and endpoint.base_url == named.base_url and not named.is_provider
    if endpoint is None or named is None or endpoint == named or is_same_place:
        return own
    return replace(own, api_key=None, has_endpoint_key=False)


# The behaviour


def _plan_search(experiment: Experiment, request: RunExperiment, source: Source) -> None:
    assert source.found is not None
    sentences = RequestSentences(RequestData.of(source.run.table, source.found.call), request.with_question)
    experiment.sentences, experiment.with_question = len(sentences), request.with_question
    if not len(sentences):
        but = " but the user's question. To search that too, add --with-question" if sentences.keeps_question else ""
        raise Refused(f"This request has no sentence to leave out{but}.")
    if len(sentences) > MOST_SENTENCES:
        raise Refused(
            f"This request has {len(sentences):,} sentences, and a search takes at most {MOST_SENTENCES:,}. "
            "Rerun with some messages dropped, and search that branch."
        )
    if experiment.behaviour is None:
        if not (tools := _tools_called([source])):
            raise Refused(
                "The recorded reply calls no tool, so say what to look for: --says TEXT, --calls TOOL, or "
                "--check file.py:function."
            )
        experiment.behaviour = Behaviour(tools)


def tools_offered(sources: list[Source]) -> list[str]:
    """Returns the names of the tools that the samples could call, as far as the recording shows."""
    names = _tools_called(sources)
    for source in sources:
        run = source.run
        calls = [source.found] if source.found else model_calls_in(run)
        for call in {found.call.tools: found.call for found in calls}.values():
            names += map(tool_name, RequestData.of(run.table, call).tools)
        if not source.found:
            names += [
                name_of(call) for task in run.all_tasks() for call in task.all_calls if not isinstance(call, ModelCall)
            ]
            names += run.target_info(source.invocation).graph.all_tools()
    return list(dict.fromkeys(names))


def check_behaviour(behaviour: Behaviour, sources: list[Source]) -> None:
    if sum(map(bool, (behaviour.calls, behaviour.says.strip(), behaviour.check))) != 1:
        raise Refused("Give one test, and not an empty one: a tool that is called, a text that is said, or a function.")
    offered = tools_offered(sources) if behaviour.calls else []
    is_implied = any(source.found and source.found.task is None for source in sources)
    for name in behaviour.calls:
        if is_implied:
            raise Refused("Saved messages have no tools, so a model that is sent them calls none. Test for a text.")
        if name not in offered:
            raise unknown("tool for the model to call named", name, offered)


def rates_outside(experiment: Experiment, at_least: float | None, at_most: float | None) -> list[str]:
    """Returns a sentence for each variant whose rate is not within these limits."""
    problems = []
    for position, variant in enumerate(experiment.variants if (at_least, at_most) != (None, None) else ()):
        tally = experiment.tally(position)
        seen = f"“{variant.name}” {experiment.behaviour} in {tally.hits} of {tally.samples} samples"
        if not tally.samples:
            problems.append(f"“{variant.name}” has no tested sample, so its rate is unknown.")
        elif at_most is not None and tally.hits / tally.samples > at_most:
            problems.append(f"{seen}, which is more than the limit of {at_most:g}.")
        elif at_least is not None and tally.hits / tally.samples < at_least:
            problems.append(f"{seen}, which is less than the limit of {at_least:g}.")
    return problems


def _replies(source: Source) -> list[dict[str, object]]:
    return [reply for found in source.recorded_calls() for reply in messages_in(source.run.table, found.call.reply)]


def _tools_called(sources: list[Source]) -> list[str]:
    replies = (reply for source in sources for reply in _replies(source))
    return list(dict.fromkeys(str(call.get("name")) for reply in replies for call in calls_of(reply)))


def likely_behaviour(sources: list[Source]) -> Behaviour | None:
    """Returns the test that the user most likely wants: what the recorded reply did, or what only one run did."""
    tools = [_tools_called([source]) for source in sources]
    if len({(source.run.id, source.at) for source in sources}) == 1:
        return Behaviour(tools[0][-1:]) if tools[0] else None
    if only_one := [name for name in [*tools[1], *tools[0]] if (name in tools[0]) != (name in tools[1])]:
        return Behaviour(only_one[:1])
    last = [text_of(_replies(source)[-1].get("content")) if _replies(source) else "" for source in sources]
    words = [
        word
        for own, other in (last, last[::-1])
        for word in re.findall(r"\d+(?:[.,]\d+)*|[^\W\d]{3,}", own)
        if word.casefold() not in other.casefold()
    ]
    # A number or a name says more than an ordinary word, which the model may well choose by chance.
    return Behaviour(says=min(words, key=lambda word: (not word[0].isdigit(), word.islower()))) if words else None


# The cost


@dataclass
class ExperimentCost:
    """The most that an experiment will still send."""

    calls: int
    tokens: int
    """The tokens that are sent, estimated from the largest recorded request."""


def cost_of(experiment: Experiment, sources: list[Source]) -> ExperimentCost:
    cost = ExperimentCost(0, 0)
    for position, source in enumerate(sources):
        calls = max(0, experiment.most - len(experiment.samples_of(position))) * experiment.calls_a_sample
        recorded = source.recorded_calls() or list(model_calls_in(source.run))[-1:]
        change = experiment.variants[position].change
        added = sum(len(item.new) - len(item.old) for item in change.rewrites) + len(change.system or "")
        size = max((_tokens(source.run, found.call) for found in recorded), default=0) + max(0, added) // 4
        cost.calls, cost.tokens = cost.calls + calls, cost.tokens + calls * size
    return cost


def _tokens(run: Run, call: ModelCall) -> int:
    request = RequestData.of(run.table, call)
    return counted_tokens(call) or sum(map(message_tokens, request.messages)) + sum(map(tool_tokens, request.tools))
