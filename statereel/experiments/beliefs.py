"""Weighs every explanation of a behaviour against the samples so far, and picks the requests that would teach most.

An explanation is one sentence, two that are both needed, two that are each enough, a whole message, or none. The
behaviour has one rate while its cause is in the request, and a lower one without it. Neither rate is known.

There are too many pairs in a long request to weigh them all. So sentences start out in cells, which are left out whole,
and a cell is split once it looks likely. Earlier samples still count after a split.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array
from scipy.special import entr

Mask = NDArray[np.bool_]
"""For each sentence, whether it is in the request."""
Kind = Literal["none", "one", "all", "any", "part"]

_PRIORS: dict[Kind, float] = {"none": 0.15, "one": 0.5, "all": 0.15, "any": 0.15, "part": 0.05}
_WITH = [0.15, 0.25, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98]
_WITHOUT = {0.005: 3, 0.02: 3, 0.05: 3, 0.1: 2, 0.2: 1, 0.35: 0.5, 0.5: 0.3}
"""Each rate without the cause, with its prior weight."""
_FIRST_CELLS, _MOST_CELLS, _PIECES = 128, 320, 6
_SPLIT_AT = 0.06
_DRAWS, _CANDIDATES = 300, 96


class Explanation(NamedTuple):
    kind: Kind
    causes: tuple[tuple[int, ...], ...]
    """The sentences of each cause."""


@dataclass
class _Rates:
    """Pairs of rates, with and without the cause, and the prior weight of each pair."""

    present: NDArray[np.float64]
    absent: NDArray[np.float64]
    weights: NDArray[np.float64]

    @staticmethod
    def of(rows: list[tuple[float, float, float]]) -> "_Rates":
        present, absent, weights = np.array(rows).T
        return _Rates(present, absent, weights / weights.sum())

    def likelihoods(self, counts: NDArray[np.int64], samples: int, hits: int) -> NDArray[np.float64]:
        """`counts` has a row for each explanation: the samples that had its cause, and the hits among those."""
        on, on_hits = counts[:, :1], counts[:, 1:]
        off, off_hits = samples - on, hits - on_hits
        logs = on_hits * np.log(self.present) + (on - on_hits) * np.log1p(-self.present)
        logs += off_hits * np.log(self.absent) + (off - off_hits) * np.log1p(-self.absent)
        return self.weights * np.exp(logs + samples * np.log(2))  # scaled, so that long searches do not reach zero


_CAUSED = _Rates.of(
    [
        (high, low, weight)
        for high in _WITH
        for low, weight in _WITHOUT.items()
        if high >= low + 0.1 and high >= 1.5 * low
    ]
)
_UNCAUSED = _Rates.of([(rate, rate, 1) for rate in (0.02, 0.05, 0.1, *_WITH)])


class Beliefs:
    """How likely each explanation is, given the samples so far."""

    def __init__(self, parts: list[list[int]], masks: NDArray[np.bool_], hits: NDArray[np.bool_]) -> None:
        """`parts` lists the sentences of each message or tool. `masks` has a row for each sample, like `hits`."""
        self._count, self._masks, self._hits = masks.shape[1], masks, hits
        self._starts_a_part = {min(part) for part in parts if part}
        self._parts = [part for part in parts if len(part) > 2]
        columns = [column for column, part in enumerate(self._parts) for _ in part]
        places = [sentence for part in self._parts for sentence in part], columns
        self._in_part = csc_array((np.ones(len(columns), np.float32), places), shape=(self._count, len(self._parts)))
        # The cells that earlier rounds split show in the samples that tell their sentences apart.
        cuts = np.flatnonzero((masks[:, 1:] != masks[:, :-1]).any(axis=0)) + 1
        first = self._pieces(range(self._count), _FIRST_CELLS)
        starts = sorted({*(cell.start for cell in first), *cuts.tolist(), self._count})
        self._cells = [range(start, end) for start, end in pairwise(starts)]
        self._weigh()
        while likely := self._cells_to_split():
            pieces = (self._pieces(cell, _PIECES) if i in likely else [cell] for i, cell in enumerate(self._cells))
            self._cells = [piece for group in pieces for piece in group]
            self._weigh()

    def _pieces(self, cell: range, most: int) -> list[range]:
        """Cuts a cell into about equal pieces, between messages where it can."""
        if len(cell) <= most:
            return [range(index, index + 1) for index in cell]
        size, cuts = len(cell) / most, {cell.start, cell.stop}
        for number in range(1, most):
            even = cell.start + round(number * size)
            near = [
                index for index in range(even - int(size / 2), even + int(size / 2) + 1) if index in self._starts_a_part
            ]
            cuts.add(min(near, key=lambda index: abs(index - even), default=even))
        return [range(start, end) for start, end in pairwise(sorted(cuts))]

    def _cells_to_split(self) -> set[int]:
        count = len(self._cells)
        in_cells = (self._kinds > 0) & (self._kinds < 4)
        share = np.bincount(self._first[in_cells], self._chances[in_cells], count)
        share += np.bincount(self._second[in_cells], (self._chances * (self._kinds > 1))[in_cells], count)
        least = _SPLIT_AT if count < _MOST_CELLS else 0.5
        return {int(index) for index in np.flatnonzero(share > least) if len(self._cells[index]) > 1}

    def _weigh(self) -> None:
        """Lists the explanations as arrays, whose kinds are positions in _PRIORS, and works out their chances."""
        count, parts = len(self._cells), len(self._parts)
        share = np.array([len(cell) for cell in self._cells]) / self._count
        left, right = np.triu_indices(count, 1)
        cells, pair = np.arange(count), 2 * share[left] * share[right]
        self._kinds = np.repeat(np.arange(5), [1, count, len(left), len(left), parts])
        self._first = np.concatenate([[0], cells, left, left, np.arange(parts)])
        self._second = np.concatenate([[0], cells, right, right, np.zeros(parts, dtype=int)])
        # Two causes in one cell act as one.
        alone = _PRIORS["one"] * share + (_PRIORS["all"] + _PRIORS["any"]) * share * (share - 1 / self._count)
        by_part = np.full(parts, _PRIORS["part"] / max(parts, 1))
        priors = np.concatenate([[_PRIORS["none"]], alone, _PRIORS["all"] * pair, _PRIORS["any"] * pair, by_part])

        def times_present(masks: NDArray[np.bool_]) -> NDArray[np.int64]:
            kept = masks[:, [cell.start for cell in self._cells]].astype(np.float32)
            each, both = kept.sum(axis=0), (kept.T @ kept)[left, right]
            in_parts = (masks.astype(np.float32) @ self._in_part > 0).sum(axis=0)
            return np.concatenate([[0], each, both, each[left] + each[right] - both, in_parts]).astype(np.int64)

        samples, hits = len(self._hits), int(self._hits.sum())
        # Explanations that have the same counts have the same likelihood, which is worked out once.
        keys, self._rows = np.unique(
            times_present(self._masks) * (samples + 1) + times_present(self._masks[self._hits]), return_inverse=True
        )
        self._by_rates = _CAUSED.likelihoods(np.stack(np.divmod(keys, samples + 1), axis=1), samples, hits)
        self._if_uncaused = _UNCAUSED.likelihoods(np.zeros((1, 2), dtype=np.int64), samples, hits)[0]
        likelihoods = self._by_rates.sum(axis=1)[self._rows]
        likelihoods[0] = self._if_uncaused.sum()
        self._chances = priors * likelihoods / (priors @ likelihoods)

    def best(self) -> tuple[Explanation, float]:
        """Returns the likeliest explanation and its chance."""
        index = int(self._chances.argmax())
        kind, first, second = list(_PRIORS)[self._kinds[index]], self._first[index], self._second[index]
        causes: tuple[tuple[int, ...], ...]
        if kind in ("none", "part"):
            causes = (tuple(self._parts[first]),) if kind == "part" else ()
        else:
            causes = tuple(tuple(self._cells[cell]) for cell in dict.fromkeys((first, second)))
        return Explanation(kind, causes), float(self._chances[index])

    def next_masks(self, count: int, random: np.random.Generator) -> list[Mask]:
        """Returns requests whose answers, taken together, are expected to tell the explanations apart best."""
        drawn = random.choice(len(self._chances), _DRAWS, p=self._chances)
        candidates = self._candidates(drawn, random)
        rates = self._rates_of(drawn, candidates, random)
        noise = _entropy(rates).mean(axis=0)
        # Each row is one way in which the requests that are already chosen may turn out, with its weight on each draw.
        outcomes, chosen = np.full((1, _DRAWS), 1 / _DRAWS), []
        for _ in range(count):
            chances = outcomes.sum(axis=1)
            best = int((chances @ _entropy(outcomes @ rates / chances[:, None]) - noise).argmax())
            chosen.append(candidates[best])
            outcomes = np.concatenate([outcomes * rates[:, best], outcomes * (1 - rates[:, best])])
            outcomes = outcomes[np.argsort(-outcomes.sum(axis=1))[:16]]
        return chosen

    def _candidates(self, drawn: NDArray[np.int64], random: np.random.Generator) -> NDArray[np.bool_]:
        """Returns random requests. What no drawn explanation suspects stays in, so they stay close to the real one."""
        kinds, sizes = self._kinds[drawn], [len(cell) for cell in self._cells]
        in_cells = drawn[(kinds > 0) & (kinds < 4)]
        parts = np.unique(self._first[drawn[kinds == 4]])
        is_suspect = np.isin(np.arange(len(sizes)), [*self._first[in_cells], *self._second[in_cells]])
        shares = random.uniform(0.15, 0.85, (_CANDIDATES, 1))
        masks = np.repeat((random.random((_CANDIDATES, len(sizes))) < shares) | ~is_suspect, sizes, axis=1)
        starts = [cell.start for cell in self._cells]
        # A third of them also lack whole messages, together with the rest of the cells that those lie in.
        without = random.random((_CANDIDATES // 3, len(parts))) < 0.5
        touched = np.add.reduceat(without.astype(np.float32) @ self._in_part[:, parts].T, starts, axis=1) > 0
        masks[: len(without)] &= ~np.repeat(touched, sizes, axis=1)
        masks[-1], masks[-2] = False, True
        return masks

    def _rates_of(
        self, drawn: NDArray[np.int64], masks: NDArray[np.bool_], random: np.random.Generator
    ) -> NDArray[np.float64]:
        """Returns the chance of the behaviour, for each drawn explanation and each request."""
        kinds, kept = self._kinds[drawn][:, None], masks[:, [cell.start for cell in self._cells]].T
        is_part = kinds[:, 0] == 4
        first, second = kept[np.where(is_part, 0, self._first[drawn])], kept[self._second[drawn]]
        is_present = np.where(kinds == 3, first | second, first & second)
        is_present[is_part] = (masks.astype(np.float32) @ self._in_part[:, self._first[drawn[is_part]]] > 0).T
        caused = _pick(self._by_rates[self._rows[drawn]], random)
        uncaused = _pick(np.tile(self._if_uncaused, (len(drawn), 1)), random)
        rates = np.where(is_present, _CAUSED.present[caused, None], _CAUSED.absent[caused, None])
        return np.where(kinds == 0, _UNCAUSED.present[uncaused, None], rates)


def _pick(weights: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.int64]:
    """Draws one column from each row, in proportion to its weight."""
    totals = weights.cumsum(axis=1)
    return (totals < random.random((len(weights), 1)) * totals[:, -1:]).sum(axis=1)


def _entropy(chance: NDArray[np.float64]) -> NDArray[np.float64]:
    return entr(chance) + entr(1 - chance)
