"""Records of the experiments on a run's model calls. They are stored, so their field names must not change."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Literal

from statereel.model.calls import ModelCall, Raised
from statereel.model.records import Failure
from statereel.model.request_changes import RequestChange
from statereel.model.values import Ref

ExperimentStatus = Literal["running", "done", "failed", "stopped"]


def new_experiment_id() -> str:
    return "x" + secrets.token_hex(5)


@dataclass
class Variant:
    """One form of the request that an experiment sends."""

    name: str
    change: RequestChange = field(default_factory=RequestChange)
    """How it differs from the recorded request."""
    sent: ModelCall | None = None
    """The request as it was sent, without a reply. None until the model has been reached."""


@dataclass
class Sample:
    """One answer of the model. It holds no request, because it shares its variant's."""

    variant: int = 0
    """The position of its variant."""
    reply: Ref | None = None
    error: Failure | None = None
    usage: dict[str, int] | None = None
    ms: float = 0.0


@dataclass
class Experiment:
    """Requests that were sent apart from the graph. No tool ran for them, and they changed no state."""

    id: str
    kind: Literal["try"]
    """A "try" sends one request once."""
    at: int
    call: int
    """With `at`, the recorded model call that it is about. See `model_calls.py`."""
    variants: list[Variant]
    created: float = 0.0
    status: ExperimentStatus = "running"
    error: Failure | None = None
    """Why it failed or was stopped."""
    samples: list[Sample] = field(default_factory=list)

    def last_call(self) -> ModelCall:
        """Returns the newest sample as a model call. If there is none, the call has the experiment's error."""
        return self.call_of(self.samples[-1] if self.samples else Sample(error=self.error))

    def call_of(self, sample: Sample) -> ModelCall:
        """Returns a sample as a model call, with its request."""
        sent = self.variants[sample.variant].sent
        assert sent is not None
        error = Raised(sample.error.type, sample.error.message) if sample.error else None
        return replace(sent, reply=sample.reply, error=error, usage=sample.usage, ms=sample.ms)
