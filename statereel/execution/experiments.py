"""Starts an experiment or continues one, and turns a sample into a branch."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from statereel.errors import Refused
from statereel.execution.behaviour_tests import BehaviourTest, imported_check
from statereel.execution.experiment_log import ExperimentLog
from statereel.execution.graph_samples import GraphSampler
from statereel.execution.invoke import continue_run
from statereel.execution.request_samples import RequestSampler
from statereel.execution.session import Session
from statereel.loading.source_files import SOURCE_FILES
from statereel.model.experiment_plans import Source, extended, options_for, planned, sources_of
from statereel.model.experiments import Experiment, Sample
from statereel.model.reel_format import refs_of
from statereel.model.requests import Continue, ContinueSample, Cursor, RunExperiment
from statereel.model.run import Run
from statereel.replay.outside_steps import despite_missing_keys


def run_experiment(session: Session, request: RunExperiment) -> str:
    """Takes an experiment's samples, stores each with the run as it arrives, and returns the experiment's id."""
    store, run = session.store, session.store.load(request.cursor.run)
    earlier = store.experiment(run.id, request.add_to) if request.add_to else None
    if earlier:
        experiment = extended(request, earlier, run, store.load)
    else:
        experiment = planned(request, run, store.load, has_graph=session.graph is not None)
    sources = sources_of(experiment, run, store.load)
    with ExitStack() as stack:
        sampler = (GraphSampler if experiment.is_whole else RequestSampler)(
            session, request, experiment, sources, stack
        )
        if earlier and not _asks_the_same(session, earlier, experiment):
            raise Refused(
                f"The code or the model has changed since experiment {earlier.id}, so new samples would not belong "
                "with its own. Start a new experiment."
            )
        earlier = earlier or _left_unfinished(session, request, experiment)
        test = None
        if experiment.behaviour:
            check = imported_check(request.check) if request.check else session.check
            test = BehaviourTest(experiment.behaviour, check, run.table, sources)
            test.try_on_recording()
        if earlier:
            _take_over(experiment, earlier, test)
            store.reopen_experiment(run, experiment)
        else:
            store.save_experiment(run, experiment)
        log = ExperimentLog(session, run, experiment, test)
        with log.running():
            sampler.fill(log)
    return experiment.id


def _asks_the_same(session: Session, earlier: Experiment, new: Experiment) -> bool:
    """Returns whether the samples of the two may be counted together."""

    def asked(item: Experiment) -> object:
        variants = [(variant.change, variant.sent, variant.run, variant.at) for variant in item.variants]
        return item.kind, item.at, item.call, item.calls_a_sample, item.with_question, variants

    return asked(earlier) == asked(new) and not (new.is_whole and SOURCE_FILES.has_any_saved_since(earlier.created))


def _left_unfinished(session: Session, request: RunExperiment, new: Experiment) -> Experiment | None:
    """Returns the same experiment, if it was stopped or ran out of budget. Its answers have been paid for."""
    # Nothing tells whether a graph object is still the same.
    if request.fresh or new.kind == "try" or (new.is_whole and session.graph is not None):
        return None
    for earlier in reversed(session.store.experiments(request.cursor.run, at=new.at)):
        if earlier.behaviour == new.behaviour and _asks_the_same(session, earlier, new):
            has_answers = earlier.partial or any(not sample.error for sample in earlier.samples)
            wants_more = earlier.conclusion and earlier.conclusion.verdict == "undecided" and new.most > earlier.most
            is_open = earlier.status in ("stopped", "failed") or wants_more
            return earlier if is_open and has_answers and not earlier.is_foreign else None
    return None


def _take_over(experiment: Experiment, earlier: Experiment, test: BehaviourTest | None) -> None:
    """Gives an experiment the id and the samples of an earlier one. They are tested anew, since the test may differ."""
    samples = list(earlier.samples)
    while earlier.status == "failed" and samples and samples[-1].error and not samples[-1].said:
        samples.pop()  # these ended it, and would use up the budget
    for sample in samples:
        sample.hit = test(sample) if test and not sample.error else None
    experiment.id, experiment.created = earlier.id, earlier.created
    experiment.samples, experiment.partial = samples, earlier.partial


# Continuing from a sample


def continue_sample(session: Session, request: ContinueSample) -> Run:
    """Returns a new branch in which the graph got this sample."""
    store, run = session.store, session.store.load(request.cursor.run)
    experiment = store.experiment(run.id, request.experiment)
    sample = _chosen(experiment, request.sample)
    variant, source = experiment.variants[sample.variant], sources_of(experiment, run, store.load)[sample.variant]
    if source.run.view_only:
        raise Refused(f"Run {source.run.id} is view-only. {source.run.view_only}")
    name = f"sample {request.sample} of {variant.name}" if len(experiment.variants) > 1 else f"sample {request.sample}"
    if source.found is None:
        return _as_branch(session, source, experiment, sample, run, name)
    options = options_for(experiment, variant, request.options)
    if options.endpoint and options.endpoint.is_uncalled:  # a file does not choose the model
        options = request.options
    wanted = Continue(
        Cursor(source.run.id, source.at, request.cursor.target), options=options, call=source.found.number
    )
    wanted.change, wanted.reply, wanted.name = replace(variant.change, endpoint=None), sample.reply, name
    with store.writing(source.run):
        source.run.table.take(run.table, refs_of([sample]))
    go_on = partial(continue_run, session, wanted)
    return despite_missing_keys(go_on) if options.endpoint else go_on()


def _chosen(experiment: Experiment, number: int) -> Sample:
    if experiment.kind == "why":
        raise Refused("The requests of a search were cut at random, so the graph cannot continue from their replies.")
    if not 0 <= number < len(experiment.samples):
        raise Refused(f"Experiment {experiment.id} has {len(experiment.samples)} samples, numbered from 0.")
    if experiment.samples[number].error:
        raise Refused(f"Sample {number} failed, so there is nothing to continue from. Choose another.")
    return experiment.samples[number]


def _as_branch(session: Session, source: Source, experiment: Experiment, sample: Sample, home: Run, name: str) -> Run:
    """Stores what the graph did in a sample as a branch. Nothing runs again."""
    store, made, invocation = session.store, sample.graph_run, experiment.variants[sample.variant].invocation
    assert made is not None and invocation is not None
    source.run.table.take(home.table, refs_of([made, invocation]))
    with store.writing(source.run):
        branch = store.claim(source.run, source.at, name)
        store.add_record(branch, invocation)
        for snapshot in made.snapshots:
            snapshot.invocation = len(branch.invocations) - 1
            store.add_snapshot(branch, snapshot.bind(branch.table))
        if made.unfinished:
            store.add_record(branch, made.unfinished)
        store.set_outcome(branch, made.outcome)
    return branch
