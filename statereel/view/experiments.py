"""Builds what the player receives about a run's experiments."""

from typing import NotRequired, TypedDict

from statereel.experiments.statistics import interval
from statereel.model.calls import ModelCall
from statereel.model.experiment_plans import ExperimentCost, planned
from statereel.model.experiments import Behaviour, Cause, Experiment, ExperimentKind, ExperimentStatus, Sample
from statereel.model.graph import GuidedExperiment
from statereel.model.model_calls import UNKNOWN_MODEL, find_call, model_calls_at
from statereel.model.records import Failure, to_data
from statereel.model.request_changes import RequestChange, Rewrite, changed_request
from statereel.model.request_diff import PartDiff, change_name, request_diff
from statereel.model.request_parts import RequestData
from statereel.model.requests import Cursor, RunExperiment
from statereel.model.run import Run
from statereel.model.sample_outcomes import Grouping, calls_label, groupings_of, outcomes_of
from statereel.model.values import EMPTY_LIST
from statereel.view.experiment_results import CauseOrigin, origins_of, result_of
from statereel.view.snapshot_payload import WithValues, values_in


class SentVariant(TypedDict):
    name: str
    model: str
    diff: list[PartDiff]
    """How its request differs from the recorded one."""
    change: str
    """For the whole graph, a short name for what is changed in its requests."""
    hits: int
    tested: int
    interval: list[float] | None


class SentOutcome(TypedDict):
    label: str
    samples: list[int]
    """Positions in the experiment's samples."""


class SentGrouping(TypedDict):
    by: Grouping
    outcomes: list[SentOutcome]


class SentResult(TypedDict):
    headline: str
    detail: str
    isClear: bool
    samplesWanted: int | None


class SentCause(TypedDict):
    cause: Cause
    origin: CauseOrigin


class SentExperiment(TypedDict):
    id: str
    kind: ExperimentKind
    at: int
    call: int | None
    status: ExperimentStatus
    error: Failure | None
    variants: list[SentVariant]
    isAgainst: bool
    """Whether it compares this run with another."""
    canGrow: bool
    behaviour: Behaviour | None
    test: str
    """The behaviour in words."""
    most: int
    taken: int
    modelCalls: int
    result: SentResult | None
    samples: list[Sample]
    """Empty for a search. After "new call", the `detail` of a sample of the whole graph is that call."""
    groupings: list[SentGrouping]
    """The one to show first comes first."""
    stage: str
    """For a search, what it is doing."""
    causes: list[SentCause]


class SentRefusal(TypedDict):
    message: str
    needs: NotRequired[str]
    """The program, host or tool that the user would have to allow."""


class ExperimentsPayload(WithValues):
    experiments: list[SentExperiment]
    # The remaining keys are about an experiment that the player has started.
    isBusy: NotRequired[bool]
    isStopping: NotRequired[bool]
    liveText: NotRequired[str]
    refusal: NotRequired[SentRefusal]


class SentPlan(TypedDict):
    """What the player shows before an experiment is started."""

    cost: ExperimentCost | None
    problem: str
    """Why it cannot be started as it is."""
    variants: list[str]
    likely: Behaviour | None
    tools: list[str]
    checks: list[str]
    """The names of the functions that the app was started with."""


class EditedText(TypedDict):
    part: str
    text: int
    """Its position among the part's texts."""
    value: str


class GuidedSetup(TypedDict):
    """An experiment that a "Try this" step asks the player to set up."""

    at: int
    call: int
    kind: ExperimentKind
    most: int
    behaviour: Behaviour | None
    texts: list[EditedText]


def guided_setup(run: Run, step: GuidedExperiment) -> GuidedSetup:
    """Fits a guided step to a run. Raises Refused if the run lacks its model call, its tool or its text."""
    found = find_call(run, step.at)
    behaviour = Behaviour([step.calls] if step.calls else [], step.says) if step.calls or step.says else None
    change = RequestChange(rewrites=[Rewrite(step.rewrite[0], step.rewrite[-1])] if step.rewrite else [])
    wanted = RunExperiment(Cursor(run.id, found.at), step.kind, change=change, most=step.most, behaviour=behaviour)
    planned(wanted, run, lambda id: run)
    request = RequestData.of(run.table, found.call)
    pairs = zip(request.texts().items(), changed_request(request, [change]).texts().values(), strict=True)
    texts = [
        EditedText(part=part, text=position, value=new)
        for (part, before), after in pairs
        for position, (old, new) in enumerate(zip(before, after, strict=False))
        if old != new
    ]
    sent = behaviour and to_data(behaviour)
    return GuidedSetup(at=found.at, call=found.number, kind=step.kind, most=step.most, behaviour=sent, texts=texts)


def experiments_payload(run: Run, experiments: list[Experiment]) -> ExperimentsPayload:
    """Returns these experiments of the run, with the values of their replies."""
    sent = [_sent(run, experiment) for experiment in experiments]
    return {"experiments": sent, **values_in(run.table, sent, set())}


def _sent(run: Run, experiment: Experiment) -> SentExperiment:
    result, is_search = result_of(experiment), experiment.kind == "why"
    causes = zip(
        experiment.conclusion.causes if experiment.conclusion else [], origins_of(run, experiment), strict=True
    )
    return {
        "id": experiment.id,
        "kind": experiment.kind,
        "at": experiment.at,
        "call": experiment.call,
        "status": experiment.status,
        "error": experiment.error and to_data(experiment.error),
        "variants": [_sent_variant(run, experiment, position) for position in range(len(experiment.variants))],
        "isAgainst": bool(experiment.variants[-1].run),
        "canGrow": not experiment.is_foreign,
        "behaviour": experiment.behaviour and to_data(experiment.behaviour),
        "test": str(experiment.behaviour or ""),
        "most": experiment.most,
        "taken": len(experiment.samples),
        "modelCalls": experiment.model_calls,
        "result": result
        and SentResult(
            headline=result.headline, detail=result.detail, isClear=result.is_clear, samplesWanted=result.samples_wanted
        ),
        "samples": [] if is_search else [_sent_sample(run, sample) for sample in experiment.samples],
        "groupings": _groupings(run, experiment) if experiment.kind == "sample" else [],
        "stage": _stage(experiment) if is_search else "",
        "causes": [{"cause": to_data(cause), "origin": origin} for cause, origin in causes],
    }


def variant_diff(run: Run, experiment: Experiment, position: int) -> list[PartDiff]:
    """Returns how a variant's request differs from the recorded one."""
    sent = experiment.variants[position].sent
    calls = [found.call for found in model_calls_at(run, experiment.at) if found.number == experiment.call]
    # A redacted export may lack the saved messages that implied the call.
    return request_diff(run.table, calls[0] if calls else ModelCall(UNKNOWN_MODEL, EMPTY_LIST), sent) if sent else []


def _sent_variant(run: Run, experiment: Experiment, position: int) -> SentVariant:
    variant, tally = experiment.variants[position], experiment.tally(position)
    bounds = interval(tally) if experiment.kind == "sample" else None
    return {
        "name": variant.name,
        "model": variant.sent.model if variant.sent else "",
        "diff": [to_data(diff) for diff in variant_diff(run, experiment, position)],
        "change": change_name(variant.change) if experiment.is_whole and variant.name == "changed" else "",
        "hits": tally.hits,
        "tested": tally.samples,
        "interval": list(bounds) if bounds else None,
    }


def _sent_sample(run: Run, sample: Sample) -> Sample:
    sent = to_data(sample, without={"graph_run", "calls", "written"})
    written = {name: ref for name, ref in sample.written.items() if not run.table.is_messages(ref)}
    if sample.ending == "new call":
        sent["detail"] = calls_label(run.table, Sample(ending="new call", calls=sample.calls[-1:]))
    return sent | ({"written": written} if written else {})


def _groupings(run: Run, experiment: Experiment) -> list[SentGrouping]:
    def outcomes(by: Grouping) -> list[SentOutcome]:
        return [{"label": label, "samples": at} for label, at in outcomes_of(run.table, experiment.samples, by)]

    return [{"by": by, "outcomes": outcomes(by)} for by in groupings_of(run.table, experiment)]


def _stage(experiment: Experiment) -> str:
    if experiment.samples and experiment.samples[-1].attempt:
        return "Confirming a suspect on fresh samples"
    if any(sample.left_out for sample in experiment.samples):
        return f"Leaving out some of the {experiment.sentences:,} sentences"
    return "Checking that it happens again"
