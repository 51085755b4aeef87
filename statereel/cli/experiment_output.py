"""Prints an experiment's result for a person."""

import shlex

from statereel.cli.output import print_diffs, print_line
from statereel.model.experiments import Experiment
from statereel.model.json_text import cut
from statereel.model.messages import reply_text
from statereel.model.model_calls import FoundCall
from statereel.model.run import Run
from statereel.model.sample_outcomes import Grouping, groupings_of, outcomes_of, tools_called
from statereel.project.prompt_sources import project_of
from statereel.view.experiment_results import CauseOrigin, origins_of, rate_text, result_of
from statereel.view.experiments import variant_diff

_BAR, _MOST_OUTCOMES, _MOST_REWRITES = 20, 8, 4


def print_try(run: Run, found: FoundCall, experiment: Experiment) -> None:
    _print_changes(run, experiment)
    for title, call in (("Recorded reply", found.call), ("New reply", experiment.last_call())):
        if call.reply:
            usage = call.usage or {}
            tokens = f", {usage.get('input_tokens', 0):,} tokens in and {usage.get('output_tokens', 0):,} out"
            print_line(f"{title} ({call.model}{tokens if usage else ''})", "bold")
            print_line(reply_text(run.table.parsed(call.reply)) + "\n")


def _print_changes(run: Run, experiment: Experiment) -> None:
    if diffs := variant_diff(run, experiment, -1):
        print_line("Changed in the request", "bold")
        print_diffs(diffs)
        print_line()


def print_samples(run: Run, experiment: Experiment, grouping: Grouping | None) -> None:
    _print_changes(run, experiment)
    grouping = grouping or groupings_of(run.table, experiment)[0]
    for position, variant in enumerate(experiment.variants):
        numbers = [number for number, sample in enumerate(experiment.samples) if sample.variant == position]
        samples, behaviour = experiment.samples_of(position), experiment.behaviour
        rate = f"{behaviour} in {rate_text(experiment.tally(position))}" if behaviour else f"{len(samples)} samples"
        print_line(f"{variant.name}: {rate}", "bold")
        outcomes = outcomes_of(run.table, samples, grouping)
        for label, members in outcomes[:_MOST_OUTCOMES]:
            bar = "█" * max(1, round(_BAR * len(members) / len(samples)))
            new = ", not made" if all(samples[at].ending == "new call" for at in members) else ""
            print_line(f"  {bar:{_BAR}} {len(members):3}  {cut(label, 100)}  (sample {numbers[members[0]]}{new})")
        if others := outcomes[_MOST_OUTCOMES:]:
            print_line(f"  {'':{_BAR}} {sum(len(members) for _, members in others):3}  in {len(others)} other outcomes")
        if errors := [sample.error for sample in samples if sample.error]:
            print_line(f"  {'':{_BAR}} {len(errors):3}  failed: {cut(errors[-1].message, 100)}", "red")
        print_line()
    again = f"statereel sample {run.id} --add-to {experiment.id}"
    if result := result_of(experiment):
        print_line(f"{result.headline} {result.detail}", "bold")
        if result.samples_wanted:
            print_line(f"To take them: {again} -n {result.samples_wanted}")
    elif len(experiment.variants) == 2 and experiment.behaviour is None:
        tools = [name for sample in experiment.samples for name in tools_called(run.table, sample)]
        test = shlex.join(["--calls", min(tools, key=tools.count)] if tools else ["--says", "TEXT"])
        print_line(f"To learn whether they differ by more than chance, add a test. It makes no call: {again} {test}")
    print_line(f"Experiment {experiment.id}, {experiment.model_calls} model calls.", "dim")


def print_search(run: Run, experiment: Experiment) -> None:
    if result := result_of(experiment):
        print_line(result.headline, "bold")
        causes = experiment.conclusion.causes if experiment.conclusion else []
        for cause, origin in zip(causes, origins_of(run, experiment, project_of(run)), strict=True):
            print_line(f"\n  {cut(cause.text, 600)}", "yellow")
            print_line(f"  {_origin_text(origin)}")
        print_line(f"\n{result.detail}")
        rewrites = dict.fromkeys((place.quote, place.blank) for cause in causes for place in cause.places)
        if 0 < len(rewrites) <= _MOST_REWRITES:
            words = ["statereel", "continue", run.id, "--at", str(experiment.at), "--call", str(experiment.call)]
            words += ["--later-calls", *(word for pair in rewrites for word in ("--rewrite", *pair))]
            print_line(f"To rerun without {'it' if len(causes) == 1 else 'them'}: {shlex.join(words)}")
    print_line(f"Experiment {experiment.id}, {experiment.model_calls} model calls.", "dim")


def _origin_text(origin: CauseOrigin) -> str:
    part = origin["part"]
    place = "the system prompt" if part == "system" else f"message {part}"
    place = f"the description of {part.replace(':', ' ', 1)}" if part.startswith("tool:") else place
    if origin["at"] is not None:
        place += f", which {'the node ' + origin['node'] if origin['node'] else 'an input or an edit'} wrote"
        place += f" at snapshot {origin['at']}"
    return f"It is in {place}" + (f" ({origin['file']}:{origin['line']})." if origin["file"] else ".")
