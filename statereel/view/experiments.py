"""Builds what the player receives about the experiments on a model call."""

from typing import NotRequired, TypedDict

from statereel.model.calls import ModelCall
from statereel.model.experiments import Experiment, ExperimentStatus, Sample
from statereel.model.model_calls import UNKNOWN_MODEL, model_calls_at
from statereel.model.records import Failure, to_data
from statereel.model.request_diff import PartDiff, request_diff
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST
from statereel.view.snapshot_payload import WithValues, values_in


class SentVariant(TypedDict):
    name: str
    model: str
    diff: list[PartDiff]
    """How its request differs from the recorded one."""


class SentExperiment(TypedDict):
    id: str
    kind: str
    at: int
    call: int
    status: ExperimentStatus
    error: Failure | None
    variants: list[SentVariant]
    samples: list[Sample]


class SentRefusal(TypedDict):
    message: str
    needs: NotRequired[str]
    """The program, host or tool that the user would have to allow."""


class ExperimentsPayload(WithValues):
    experiments: list[SentExperiment]
    # The remaining keys are about an experiment that the player has started.
    isBusy: NotRequired[bool]
    liveText: NotRequired[str]
    refusal: NotRequired[SentRefusal]


def experiments_payload(run: Run, experiments: list[Experiment]) -> ExperimentsPayload:
    """Returns these experiments of the run, with the values of their replies."""
    sent = [_sent(run, experiment) for experiment in experiments]
    return {"experiments": sent, **values_in(run.table, sent, set())}


def _sent(run: Run, experiment: Experiment) -> SentExperiment:
    calls = model_calls_at(run, experiment.at)
    # A redacted export may lack the saved messages that implied the call.
    recorded = calls[experiment.call].call if experiment.call < len(calls) else ModelCall(UNKNOWN_MODEL, EMPTY_LIST)
    return {
        "id": experiment.id,
        "kind": experiment.kind,
        "at": experiment.at,
        "call": experiment.call,
        "status": experiment.status,
        "error": experiment.error and to_data(experiment.error),
        "variants": [
            {
                "name": variant.name,
                "model": (variant.sent or recorded).model,
                "diff": [to_data(diff) for diff in request_diff(run.table, recorded, variant.sent or recorded)],
            }
            for variant in experiment.variants
        ],
        "samples": [to_data(sample) for sample in experiment.samples],
    }
