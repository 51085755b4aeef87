"""An export follows what changed: in its size, and in how much text is built and searched for it."""

from collections import Counter

import pytest

import statereel
from benchmarks import shapes
from statereel.export import ScrubOptions, render
from statereel.export.redaction import secret_patterns
from statereel.export.redaction.copies import Copies
from statereel.model.values import Values
from statereel.storage import Store

SHAPES = {"string": "doc", "one_model": "value", "files": "files", "chat": "messages"}


@pytest.fixture
def work(monkeypatch):
    """Characters, by the function that got or gave them."""
    counts = Counter()

    def count(owner, name, length):
        real = getattr(owner, name)

        def counting(*arguments):
            result = real(*arguments)
            counts[name] += length(arguments[-1], result)
            return result

        monkeypatch.setattr(owner, name, counting)

    count(secret_patterns, "secret_spans", lambda text, _: len(text))
    count(Copies, "spans", lambda text, _: len(text))
    count(Values, "text", lambda _, text: len(text))
    return counts


@pytest.mark.parametrize("shape", SHAPES)
def test_five_times_the_steps_cost_at_most_six_times_as_much(work, shape):
    def costs(steps):
        graph, given = getattr(shapes, shape)(steps)
        run = statereel.run(graph, given, config={"api_key": "Zq7wErTy12345uIoP"})
        work.clear()
        with Store() as store:
            plain = render(store, run.id, ".reel", ScrubOptions(mask=False))
            masked = render(store, run.id, ".reel", ScrubOptions())
            redacted = render(store, run.id, ".reel", ScrubOptions(redact=[SHAPES[shape]]))
        assert "Masked 1" in masked.report[0] and len(redacted.data) < len(masked.data) < 1.1 * len(plain.data)
        return Counter(work, plain=len(plain.data), masked=len(masked.data), redacted=len(redacted.data))

    small, large = costs(24), costs(120)
    assert {name: large[name] / small[name] for name in large if large[name] > 6 * small[name]} == {}
