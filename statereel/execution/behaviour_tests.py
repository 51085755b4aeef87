"""Applies an experiment's test to its samples. The test may be a function of the user's."""

import inspect
from collections.abc import Callable
from typing import Any

from statereel.errors import Refused
from statereel.loading.importing import explaining_user_errors, import_target
from statereel.model.experiment_plans import Source
from statereel.model.experiments import Behaviour, Sample
from statereel.model.json_text import cut
from statereel.model.records import Target
from statereel.model.sample_outcomes import shows
from statereel.model.values import Ref, Values
from statereel.replay.deserialize import value_or_placeholder

Check = Callable[[Any], Any]


def imported_check(file: Target) -> Check:
    module, name = import_target(file)
    function = getattr(module, name or "", None)
    if not callable(function):
        raise Refused(f"{file.location} has no function {name!r}. Name the test as file.py:function.")
    check: Check = function
    return check


class BehaviourTest:
    """Says whether a sample shows the behaviour."""

    def __init__(self, behaviour: Behaviour, check: Check | None, table: Values, sources: list[Source]) -> None:
        """`table` holds the samples' values."""
        if behaviour.check and check is None:
            raise Refused(f"This experiment's test is the function {behaviour.check}. Name it again, with --check.")
        self._behaviour, self._check, self._table, self._sources = behaviour, check, table, sources

    def try_on_recording(self) -> None:
        """Calls the user's function with what was recorded, so that a mistake in it costs no model call."""
        source = self._sources[0]
        if not self._behaviour.check:
            return
        if source.found is None and source.run.status == "done":
            self._apply(_values(source.run.table, source.state_at(len(source.run.snapshots) - 1)), "the run's state")
        elif source.found and source.found.call.reply:
            self._apply(value_or_placeholder(source.run.table, source.found.call.reply), "the recorded reply")

    def __call__(self, sample: Sample) -> bool:
        if not self._behaviour.check:
            return shows(self._behaviour, self._table, sample)
        if not sample.ending:
            return self._apply(value_or_placeholder(self._table, sample.reply), "a sample")
        source = self._sources[sample.variant]
        before = _values(source.run.table, source.state_at(source.at))
        return self._apply(before | _values(self._table, sample.written), "a sample")

    def _apply(self, value: Any, what: str) -> bool:
        assert self._check is not None
        name = self._behaviour.check
        with explaining_user_errors(f"Testing {what} with {name}"):
            result = self._check(value)
        if inspect.iscoroutine(result):
            result.close()
            raise Refused(f"The test {name} is async. Make it a plain function that returns True or False.")
        # Any other value may be a slip, as with an `assert` that returns None, and would give a wrong rate.
        if type(result).__name__ not in ("bool", "bool_"):
            raise Refused(f"The test {name} returned {cut(repr(result))} for {what}. It must return True or False.")
        return bool(result)


def _values(table: Values, state: dict[str, Ref]) -> dict[str, Any]:
    return {name: value_or_placeholder(table, ref) for name, ref in state.items()}
