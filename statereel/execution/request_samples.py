"""Sends one recorded request many times, a few at once: as an experiment's variants, or cut as a search asks."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from statereel.bridge import host
from statereel.codec.encoder import leaf_of
from statereel.compat.interceptor import ModelRequest
from statereel.execution.experiment_log import POLL_SECONDS, ExperimentLog
from statereel.execution.request_sender import Answer, Sender, ask, sender_for
from statereel.execution.session import Session
from statereel.model.experiment_plans import Source, options_for
from statereel.model.experiments import Experiment, Probe, Sample, SearchState, SearchStep, numbers_in
from statereel.model.records import from_data, to_data
from statereel.model.reel_format import refs_of
from statereel.model.request_parts import RequestData
from statereel.model.request_sentences import RequestSentences
from statereel.model.requests import RunExperiment
from statereel.recording.call_recorder import usage_of
from statereel.recording.failures import model_failure


class RequestSampler:
    """Takes the samples of an experiment on one model call. The models stay reachable until `stack` is closed."""

    def __init__(
        self, session: Session, request: RunExperiment, experiment: Experiment, sources: list[Source], stack: ExitStack
    ) -> None:
        """Reaches each variant's model, and records the request that it will be sent."""
        self._request, self._source, self._table = request, sources[0], sources[0].run.table
        self._at_once = 1
        self._senders: list[Sender] = []
        by_run: dict[str, Sender] = {}
        for variant, source in zip(experiment.variants, sources, strict=True):
            if variant.run not in by_run:
                alike = [other for other in experiment.variants if other.run == variant.run]
                models = [options_for(experiment, other, request.options) for other in alike]
                by_run[variant.run] = stack.enter_context(sender_for(session, source, request.cursor.target, models))
            self._senders.append(sender := by_run[variant.run])
            variant.sent = sender.record_of(sender.request_with(variant.change))
            self._table.take(source.run.table, refs_of([variant.sent]))

    def fill(self, log: ExperimentLog) -> None:
        """Sends until the experiment is complete, or is to end."""
        if log.experiment.kind == "why":
            self._search(log)
        else:
            variants = log.experiment.variants
            built = [sender.request_with(item.change) for sender, item in zip(self._senders, variants, strict=True)]
            self._senders[0].loop.run(self._send(log, log.missing(), lambda sample: built[sample.variant]))

    def _search(self, log: ExperimentLog) -> None:
        experiment, sender, found = log.experiment, self._senders[0], self._source.found
        assert found is not None
        sentences = RequestSentences(RequestData.of(self._table, found.call), experiment.with_question)

        def cut(sample: Sample) -> ModelRequest:
            change = sentences.change_without(numbers_in(sample.left_out))
            return sender.request_with(replace(change, endpoint=experiment.variants[0].change.endpoint))

        while not log.is_ending:
            probes = [Probe(sample.left_out, sample.attempt, sample.hit) for sample in experiment.samples]
            state = SearchState(len(sentences), sentences.by_part(), probes, experiment.most - len(probes))
            step = from_data(SearchStep, host.ask("search_step", to_data(state)))
            if step.conclusion:
                experiment.conclusion = replace(step.conclusion, causes=list(map(sentences.cause, step.causes)))
                return
            wanted = [Sample(left_out=probe.left_out, attempt=probe.attempt) for probe in step.probes]
            sender.loop.run(self._send(log, wanted, cut))

    async def _send(self, log: ExperimentLog, wanted: list[Sample], build: Callable[[Sample], ModelRequest]) -> None:
        todo = deque((sample, 0) for sample in wanted)
        under_way: dict[asyncio.Future[Answer], tuple[Sample, int]] = {}
        on_text = log.session.progress.token if log.experiment.kind == "try" else None
        try:
            while (under_way or (todo and not log.is_ending)) and not log.is_cut_off:
                while todo and self._has_room(log, todo[0][0], len(under_way)):
                    sample, retries = todo.popleft()
                    under_way[asyncio.ensure_future(ask(build(sample), self._request.timeout, on_text))] = (
                        sample,
                        retries,
                    )
                if not under_way:
                    await asyncio.sleep(POLL_SECONDS)
                    continue
                done, _ = await asyncio.wait(under_way, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                for task in [task for task in under_way if task in done]:
                    (sample, retries), answer = under_way.pop(task), task.result()
                    if answer.error and log.will_retry(answer.error, retries):
                        todo.appendleft((sample, retries + 1))
                        self._at_once = 1
                    else:
                        log.keep(self._answered(sample, answer), answer.error)
                        self._at_once = min(self._request.parallel, self._at_once + (1 if answer.error is None else 0))
        finally:
            for task in under_way:
                task.cancel()

    def _has_room(self, log: ExperimentLog, sample: Sample, under_way: int) -> bool:
        """A variant's first call goes alone, so that a wrong key or a rejected request costs one call."""
        most = self._at_once if sample.variant in log.answered else 1
        return under_way < most and not log.must_wait and not log.is_ending

    def _answered(self, sample: Sample, answer: Answer) -> Sample:
        sample.ms = answer.ms
        if answer.reply is not None:
            sample.reply, sample.usage = self._table.add_leaf(leaf_of(answer.reply).node), usage_of(answer.reply)
        elif answer.error is not None:
            sample.error = model_failure(answer.error, [key for sender in self._senders for key in sender.keys])
        return sample
