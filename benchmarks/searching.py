"""How often the search for a cause is right, and at what cost, beside leaving out each sentence in turn.

Each trial records a run of a seeded, scripted model and calls `run.why()` with the default budget.
"""

import statistics
import time
from pathlib import Path

from benchmarks.measures import Table
from statereel.experiments.statistics import CHANCE, p_value
from statereel.model.experiments import Tally
from tests.support.planted import Planted

_TRIALS, _SAMPLES_A_PART = 100, 10
_CASES = [
    ("one sentence", 100, "one", (0.7, 0.05)),
    ("two, both needed", 100, "all", (0.7, 0.05)),
    ("two, each enough", 100, "any", (0.7, 0.05)),
    ("no cause, always 70%", 100, "none", (0.7, 0.7)),
    ("no cause, always 30%", 100, "none", (0.3, 0.3)),
    ("no cause, always 5%", 100, "none", (0.05, 0.05)),
    ("one of 2,000 sentences", 2_000, "one", (0.7, 0.05)),
]


def _leave_one_out_is_right(planted: Planted) -> bool:
    """Names each sentence without which the rate is lower than in the other samples, with Bonferroni's correction."""
    whole, count = " ".join(planted.sentences), len(planted.sentences)
    hits = {
        sentence: sum(planted.shows(whole.replace(sentence, "")) for _ in range(_SAMPLES_A_PART))
        for sentence in planted.sentences
    }
    total, others = sum(hits.values()), (count - 1) * _SAMPLES_A_PART
    named = [
        sentence
        for sentence, own in hits.items()
        if p_value(Tally(total - own, others), Tally(own, _SAMPLES_A_PART), "greater") <= CHANCE / count
    ]
    return sorted(named) == sorted(planted.causes)


def _row(name: str, count: int, kind: str, rates: tuple[float, float]) -> list[str]:
    right = wrong = plain = 0
    calls, seconds = [], 0.0
    for seed in range(_TRIALS):
        planted = Planted(count, kind, seed, rates)
        run, started = planted.record(), time.perf_counter()
        found = run.why(calls="waive")
        seconds += time.perf_counter() - started
        calls.append(found["calls"])
        right += planted.is_right(found)
        wrong += any(cause["text"] not in planted.causes for cause in found["causes"])
        plain += count <= 100 and _leave_one_out_is_right(planted)
    beside = f"{plain if count <= 100 else 'not run'}"
    own = [f"{right}", f"{wrong}", f"{statistics.median(calls):g}", f"{1000 * seconds / sum(calls):.0f} ms"]
    return [name, *own, beside, f"{count * _SAMPLES_A_PART:,}"]


def measure(folder: Path) -> Table:
    heading = ["The cause, in 100 trials", "right", "named a wrong sentence", "median calls", "our time a call"]
    return [[*heading, "leave-one-out: right", "its calls"], *(_row(*case) for case in _CASES)]
