"""Records of the experiments on a run. They are stored, so their field names must not change."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Literal

from statereel.model.calls import Call, ModelCall, Raised
from statereel.model.records import Failure, Invocation, Outcome, Snapshot, UnfinishedStep
from statereel.model.request_changes import RequestChange
from statereel.model.values import Ref

ExperimentKind = Literal["try", "sample", "why"]
"""A "try" sends one request once, a "sample" repeats one or two variants, and "why" searches for a cause."""
ExperimentStatus = Literal["running", "done", "failed", "stopped"]
Verdict = Literal["found", "none", "rare", "undecided"]
"""How a search ended: with a cause, with no part that explains it, with too rare a behaviour, or with no budget."""
Ending = Literal["done", "new call", "question", "error", "limit"]
"""Where a sample of the whole graph ended: at its end, at a call with no recorded answer, at an interrupt, at an error
of the graph's own, or at a limit of model calls or steps."""


def new_experiment_id() -> str:
    return "x" + secrets.token_hex(5)


def numbers_in(stretches: list[int]) -> list[int]:
    """Returns the numbers of the sentences in a `Sample.left_out`."""
    return [number for bounds in zip(stretches[::2], stretches[1::2], strict=True) for number in range(*bounds)]


@dataclass(frozen=True)
class Tally:
    hits: int = 0
    samples: int = 0


@dataclass
class Behaviour:
    """The test that each sample passes or not. Exactly one field is set."""

    calls: list[str] = field(default_factory=list)
    """The tools that must all be called."""
    says: str = ""
    """A text that must be said, in upper or lower case."""
    check: str = ""
    """The name of the user's own function. Its file is not stored, since a stored record never chooses code to run."""

    def __str__(self) -> str:
        if self.calls:
            return f"calls {' and '.join(self.calls)}"
        return f"says “{self.says}”" if self.says else f"passes {self.check}"


@dataclass
class Variant:
    """One form of the request, or of the run, that an experiment samples."""

    name: str
    change: RequestChange = field(default_factory=RequestChange)
    """How it differs from the recording."""
    sent: ModelCall | None = None
    """The request as it was sent, without a reply. None for the whole graph."""
    run: str = ""
    """If it comes from another run than the experiment's, that run's id. `at` and `call` are then its place there."""
    at: int = 0
    call: int = 0
    invocation: Invocation | None = None
    """For the whole graph: the invocation that a branch gets which is made from one of its samples."""


@dataclass
class GraphRun:
    """What the graph did in one sample: all that is needed to turn the sample into a branch."""

    snapshots: list[Snapshot] = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)
    unfinished: UnfinishedStep | None = None


@dataclass
class Sample:
    """One answer of the model, or one run of the whole graph. An answer holds no request: it shares its variant's."""

    variant: int = 0
    """The position of its variant."""
    reply: Ref | None = None
    """For the whole graph, the last of `said`."""
    error: Failure | None = None
    """Why a model call failed. Such a sample is no outcome, and is counted apart."""
    usage: dict[str, int] | None = None
    ms: float = 0.0
    hit: bool | None = None
    """Whether it showed the behaviour. None if it failed, or has not been tested."""
    # For a search:
    left_out: list[int] = field(default_factory=list)
    """The stretches of sentences that its request lacked: the start and the end of each, in one flat list."""
    attempt: int = 0
    """If it was sent to confirm a cause, the number of that attempt, from 1."""
    # For the whole graph:
    ending: Ending | None = None
    detail: str = ""
    """The graph's own error, if that ended it."""
    path: list[str] = field(default_factory=list)
    """The nodes that ran, step by step."""
    model_calls: int = 1
    calls: list[Call] = field(default_factory=list)
    """The tool calls that were made or asked for, without results. After "new call", the call that was not made too."""
    said: list[Ref] = field(default_factory=list)
    """The models' replies, and any other AI message that was added to the state."""
    written: dict[str, Ref] = field(default_factory=dict)
    """The last value of each field that changed."""
    graph_run: GraphRun | None = None
    """None in a redacted export."""


@dataclass
class Place:
    """Where a sentence stands in a request. `request_parts.py` names the parts and numbers their texts."""

    part: str
    text: int
    quote: str
    """The sentence as it is written there, which in JSON may be with escapes, or with its key."""
    nth: int = 0
    """How many times the same characters stand earlier in that text."""
    blank: str = ""
    """What stands there when the sentence is left out."""


@dataclass
class Cause:
    """A sentence, or a whole part, that was confirmed to bring a behaviour about."""

    kind: Literal["system", "tool", "message"]
    text: str
    places: list[Place]
    """Everywhere that it stands in the request."""


@dataclass
class Conclusion:
    """How a search ended."""

    verdict: Verdict
    causes: list[Cause] = field(default_factory=list)
    combined: Literal["all", "any"] | None = None
    """Of two causes, whether both are needed or each is enough."""
    with_cause: Tally = field(default_factory=Tally)
    """The confirming samples that had the cause. With no cause, all the samples of the whole request."""
    without_cause: Tally = field(default_factory=Tally)
    """The confirming samples that lacked it. For the verdict "none", all the samples of a cut request."""


@dataclass
class Experiment:
    """Model calls that were made apart from the run. No tool ran for them, and they changed no state."""

    id: str
    kind: ExperimentKind
    at: int
    call: int | None
    """With `at`, the model call that it is about: see `model_calls.py`. None if the whole graph is run on from `at`."""
    variants: list[Variant]
    created: float = 0.0
    status: ExperimentStatus = "running"
    error: Failure | None = None
    """Why it failed or was stopped."""
    samples: list[Sample] = field(default_factory=list)
    behaviour: Behaviour | None = None
    is_foreign: bool = False
    """Whether it came from a file. New samples are never counted with someone else's."""
    most: int = 1
    """How many samples each variant is to have. For a search, its budget."""
    # For the whole graph:
    calls_a_sample: int = 1
    """After how many model calls a sample is ended."""
    partial: Sample | None = None
    """The sample that is under way, up to its last finished step, so that a kill loses none of its answers."""
    # For a search:
    sentences: int = 0
    """How many sentences it chooses from."""
    with_question: bool = False
    """Whether it also leaves out the user's latest question."""
    conclusion: Conclusion | None = None

    @property
    def is_whole(self) -> bool:
        return self.call is None

    def samples_of(self, variant: int) -> list[Sample]:
        return [sample for sample in self.samples if sample.variant == variant]

    def tally(self, variant: int) -> Tally:
        hits = [sample.hit for sample in self.samples_of(variant) if sample.hit is not None]
        return Tally(sum(hits), len(hits))

    def place_of(self, variant: Variant) -> tuple[int, int | None]:
        """Returns a variant's snapshot and call, in the run that it comes from."""
        return (variant.at, None if self.is_whole else variant.call) if variant.run else (self.at, self.call)

    @property
    def model_calls(self) -> int:
        """How many model calls it has made. One that was tried again after a rate limit counts once."""
        return sum(sample.model_calls for sample in [*self.samples, *filter(None, [self.partial])])

    @property
    def most_samples(self) -> int:
        return self.most * len(self.variants)

    def last_call(self) -> ModelCall:
        """Returns the newest sample as a model call. If there is none, the call has the experiment's error."""
        return self.call_of(self.samples[-1] if self.samples else Sample(error=self.error))

    def call_of(self, sample: Sample) -> ModelCall:
        """Returns a sample of one request as a model call."""
        sent = self.variants[sample.variant].sent
        assert sent is not None
        error = Raised(sample.error.type, sample.error.message) if sample.error else None
        return replace(sent, reply=sample.reply, error=error, usage=sample.usage, ms=sample.ms)


# What a worker and the search say to each other. These are not stored.


@dataclass
class Probe:
    """One request of a search. The fields are those of a Sample."""

    left_out: list[int] = field(default_factory=list)
    attempt: int = 0
    hit: bool | None = None


@dataclass
class SearchState:
    """All that the search needs in order to decide what to send next."""

    sentences: int
    parts: list[list[int]]
    """The sentences of each message or tool."""
    probes: list[Probe]
    """The requests so far."""
    room: int
    """How many more calls the budget allows."""


@dataclass
class SearchStep:
    """The requests to send next or, if there are none, the result."""

    probes: list[Probe] = field(default_factory=list)
    conclusion: Conclusion | None = None
    """Without its causes."""
    causes: list[list[int]] = field(default_factory=list)
    """The sentences of each cause."""
