"""Keeps each sample of a running experiment as it arrives, and decides when to wait and when to give up."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from statereel.errors import Refused
from statereel.execution.behaviour_tests import BehaviourTest
from statereel.execution.session import Session
from statereel.loading.model_errors import retry_after, status_of
from statereel.model.experiments import Experiment, Sample
from statereel.model.records import Failure
from statereel.model.run import Run

POLL_SECONDS = 0.02

_HOPELESS = (401, 402, 403, 404)
_RETRIES_WHEN_LIMITED, _RETRIES_WHEN_FAILING = 6, 2
_FIRST_WAIT, _LONGEST_WAIT = 1.0, 120.0
_FAILURES_AT_FIRST, _FAILURES_LATER = 3, 8
"""After how many failed samples in a row a variant is given up: before it has had any answer, and after."""


class ExperimentLog:
    """The one place where a running experiment is written."""

    def __init__(self, session: Session, run: Run, experiment: Experiment, test: BehaviourTest | None) -> None:
        self.session, self.run, self.experiment, self._test = session, run, experiment, test
        self.answered: set[int] = set()
        """The variants that have had an answer since the experiment was started or continued."""
        self._failures_in_a_row = [0] * len(experiment.variants)
        self._given_up: Failure | None = None
        self._bad_test: Refused | None = None
        self._quiet_until = 0.0

    @property
    def is_ending(self) -> bool:
        """Whether nothing more is to be sent."""
        return bool(self._given_up or self._bad_test or self.session.progress.stop)

    @property
    def is_cut_off(self) -> bool:
        """Whether the replies that are on their way are not wanted either."""
        return len(self.session.progress.stop) > (self.experiment.kind != "try")

    @property
    def must_wait(self) -> bool:
        return time.monotonic() < self._quiet_until and not self.is_ending

    def missing(self) -> list[Sample]:
        """Returns the samples that are still to be taken. The variants take turns, so that drift affects both alike."""
        experiment = self.experiment
        counts = [len(experiment.samples_of(variant)) for variant in range(len(experiment.variants))]
        return [Sample(at) for turn in range(experiment.most) for at, count in enumerate(counts) if turn >= count]

    def save(self) -> None:
        self.session.store.save_experiment(self.run, self.experiment)
        self.session.progress.experiment(self.experiment)

    def will_retry(self, error: Exception, retries: int) -> bool:
        """Returns whether a failed call is to be made again. If so, nothing is sent until its wait is over."""
        status = status_of(error) or 0
        allowed = _RETRIES_WHEN_LIMITED if status == 429 else _RETRIES_WHEN_FAILING if status >= 500 else 0
        wait = max(0.0, asked) if (asked := retry_after(error)) is not None else _FIRST_WAIT * 2**retries
        if retries >= allowed or wait > _LONGEST_WAIT or _is_hopeless(error) or self.experiment.kind == "try":
            return False
        self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
        why = "is limiting requests" if status == 429 else f"failed ({status})"
        self.experiment.error = Failure("Waiting", f"The provider {why}. Trying again in {wait:.0f} s.")
        self.save()
        return True

    def keep(self, sample: Sample, error: Exception | None = None) -> None:
        """Tests a sample and stores it. `error` is what the model raised, if the sample failed."""
        experiment, variant = self.experiment, sample.variant
        try:
            if self._test and not sample.error and not self._bad_test:
                sample.hit = self._test(sample)
        except Refused as refusal:
            self._bad_test = refusal
        finally:  # it has been paid for
            self.session.store.add_sample(self.run, experiment, sample)
        if sample.error:
            self._note_failure(sample.error, variant, error)
        else:
            self.answered.add(variant)
            self._failures_in_a_row[variant] = 0
        if experiment.error and not self.must_wait:
            experiment.error = None
            self.session.store.save_experiment(self.run, experiment)
        self.session.progress.experiment(experiment)

    def _note_failure(self, failure: Failure, variant: int, error: Exception | None) -> None:
        self._failures_in_a_row[variant] += 1
        status, is_first = (status_of(error) or 0) if error else 0, variant not in self.answered
        was_retried_in_vain = status == 429 or (status >= 500 and is_first)
        is_too_many = self._failures_in_a_row[variant] >= (_FAILURES_AT_FIRST if is_first else _FAILURES_LATER)
        if (error and _is_hopeless(error)) or was_retried_in_vain or is_too_many:
            self._given_up = self._given_up or failure

    @contextmanager
    def running(self) -> Iterator[None]:
        """Stores how the experiment ended, whether the block finishes, is stopped, or raises."""
        experiment, stop = self.experiment, self.session.progress.stop
        self.session.progress.experiment(experiment)
        try:
            yield
            if self._bad_test:
                kept = f"The samples so far are kept as {experiment.id}, and the same command continues from them."
                raise Refused(f"{self._bad_test}\n{kept}")
            failures = [sample.error for sample in experiment.samples]
            failure = self._given_up or (failures[-1] if failures and all(failures) else None)
            is_complete = experiment.conclusion if experiment.kind == "why" else not self.missing()
            if failure:
                experiment.status, experiment.error = "failed", failure
            elif is_complete:
                experiment.status, experiment.error = "done", None
            else:
                experiment.status, experiment.error = "stopped", replace(stop[0], advice="")
        except BaseException as error:
            is_stop = isinstance(error, KeyboardInterrupt)
            experiment.status = "stopped" if is_stop else "failed"
            experiment.error = Failure(type(error).__name__, "Stopped from the keyboard." if is_stop else str(error))
            raise
        finally:
            self.session.store.save_experiment(self.run, experiment)


def _is_hopeless(error: Exception) -> bool:
    """Returns whether every later call would fail in the same way, as with a wrong key or an empty account."""
    return status_of(error) in _HOPELESS or "insufficient_quota" in str(error) or isinstance(error, Refused)
