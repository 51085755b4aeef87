"""Searches a request for the sentences that bring a behaviour about, and confirms them on fresh samples.

It first checks that the behaviour shows at all. It then sends the request with some sentences left out, as `Beliefs`
suggests, until one explanation stands out. The samples that picked that explanation cannot also prove it, so new ones
compare the whole request with and without the cause. Each step follows from the stored samples alone, so a search that
was stopped can be continued.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from statereel.experiments.beliefs import Beliefs, Explanation, Mask
from statereel.experiments.statistics import p_value
from statereel.model.experiments import Conclusion, Probe, SearchState, SearchStep, Tally, numbers_in

_ROUND = 4
_RARE_AFTER = {0: 20, 1: 32}
"""By the number of hits: after how many samples of the whole request the behaviour counts as too rare."""
_SURE, _SURE_OF_NONE, _DOUBTED = 0.93, 0.95, 0.3
_LOOKS = (6, 10, 15, 22, 32, 46)
"""After how many samples of each request a confirmation is tested."""
_CONFIRMED = 0.01
"""The p-value that each look needs. It is low because there are several looks."""

LeftOut = tuple[int, ...]
"""A request, given as in `Probe.left_out`."""


@dataclass
class _Confirmation:
    """The requests whose fresh samples can prove one explanation."""

    explanation: Explanation
    with_cause: list[LeftOut]
    without_cause: list[LeftOut]

    @staticmethod
    def of(explanation: Explanation, count: int) -> "_Confirmation":
        def lacking(sentences: Iterable[int]) -> LeftOut:
            return _left_out(~np.isin(np.arange(count), list(sentences)))

        each = [lacking(cause) for cause in explanation.causes]
        if explanation.kind == "any":
            return _Confirmation(explanation, each, [lacking(sum(explanation.causes, ()))])
        return _Confirmation(explanation, [()], each)

    @property
    def requests(self) -> list[LeftOut]:
        return [*self.with_cause, *self.without_cause]


def next_step(state: SearchState) -> SearchStep:
    """Returns the next requests to send, or the verdict."""
    answered = [probe for probe in state.probes if probe.hit is not None]
    whole = _tally(answered, ())
    if whole.samples >= _RARE_AFTER.get(whole.hits, float("inf")):
        return SearchStep(conclusion=Conclusion("rare", with_cause=whole))
    if whole.hits in _RARE_AFTER:
        return _within_budget(state, [Probe() for _ in range(_ROUND)], whole)
    masks = np.ones((len(answered), state.sentences), dtype=bool)
    for mask, probe in zip(masks, answered, strict=True):
        mask[numbers_in(probe.left_out)] = False
    beliefs = Beliefs(state.parts, masks, np.array([probe.hit for probe in answered]))
    best, chance = beliefs.best()
    if best.kind == "none" and chance >= _SURE_OF_NONE:
        cut = _pooled([Tally(bool(probe.hit), 1) for probe in answered if probe.left_out])
        return SearchStep(conclusion=Conclusion("none", with_cause=whole, without_cause=cut))
    if best.kind == "part" or (best.kind != "none" and all(len(cause) == 1 for cause in best.causes)):
        confirmation, attempt = _Confirmation.of(best, state.sentences), state.probes[-1].attempt
        sent = {tuple(probe.left_out) for probe in state.probes if probe.attempt == attempt}
        # A confirmation that has begun carries on through some doubt. A short budget leaves no time to be surer.
        if attempt and chance >= _DOUBTED and sent == set(confirmation.requests):
            return _confirm(state, confirmation, attempt, whole)
        if chance >= _SURE or (chance >= 0.5 and state.room <= 2 * len(confirmation.requests) * _LOOKS[0]):
            return _confirm(state, confirmation, 1 + max(probe.attempt for probe in state.probes), whole)
    chosen = beliefs.next_masks(_ROUND, np.random.default_rng(len(state.probes)))
    return _within_budget(state, [Probe(list(_left_out(mask))) for mask in chosen], whole)


def _confirm(state: SearchState, confirmation: _Confirmation, attempt: int, whole: Tally) -> SearchStep:
    fresh = [probe for probe in state.probes if probe.attempt == attempt and probe.hit is not None]
    tallies = {left_out: _tally(fresh, left_out) for left_out in confirmation.requests}
    fewest = min(tally.samples for tally in tallies.values())
    present = [tallies[item] for item in confirmation.with_cause]
    absent = [tallies[item] for item in confirmation.without_cause]
    is_a_look = fewest in _LOOKS or (fewest and state.room <= 0)
    if is_a_look and all(p_value(high, low, "greater") <= _CONFIRMED for high in present for low in absent):
        kind, causes = confirmation.explanation
        found = Conclusion("found", with_cause=_pooled(present), without_cause=_pooled(absent))
        found.combined = "all" if kind == "all" else "any" if kind == "any" else None
        return SearchStep(conclusion=found, causes=[list(cause) for cause in causes])
    if fewest >= _LOOKS[-1]:  # the difference is too small to prove, so the search goes on with a new attempt
        return _confirm(state, confirmation, attempt + 1, whole)
    wanted = next(look for look in _LOOKS if look > fewest)
    probes = [
        Probe(list(left_out), attempt)
        for number in range(fewest, wanted)
        for left_out in confirmation.requests
        if tallies[left_out].samples <= number
    ]
    return _within_budget(state, probes, whole)


def _left_out(mask: Mask) -> LeftOut:
    return tuple(np.flatnonzero(np.diff(mask, prepend=True, append=True)).tolist())


def _tally(probes: list[Probe], left_out: LeftOut) -> Tally:
    hits = [bool(probe.hit) for probe in probes if tuple(probe.left_out) == left_out]
    return Tally(sum(hits), len(hits))


def _pooled(tallies: list[Tally]) -> Tally:
    return Tally(sum(tally.hits for tally in tallies), sum(tally.samples for tally in tallies))


def _within_budget(state: SearchState, probes: list[Probe], whole: Tally) -> SearchStep:
    if state.room > 0:
        return SearchStep(probes[: state.room])
    return SearchStep(conclusion=Conclusion("undecided", with_cause=whole))
