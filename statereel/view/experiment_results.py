"""Says what an experiment found: in words, and as the JSON that users' scripts rely on."""

from typing import Any, NamedTuple, TypedDict

from statereel.experiments.statistics import CHANCE, interval, largest_gap, p_value, samples_to_tell
from statereel.model.experiment_plans import MOST_SAMPLES
from statereel.model.experiments import Cause, Conclusion, Experiment, Tally
from statereel.model.model_calls import model_calls_at
from statereel.model.run import Run
from statereel.model.sample_outcomes import Grouping, groupings_of, outcomes_of
from statereel.project.prompt_sources import ProjectFiles
from statereel.view.request_reader import RequestReader


class Result(NamedTuple):
    """An experiment's result in plain words."""

    headline: str
    detail: str = ""
    is_clear: bool = False
    """Whether it found a cause, or a difference that is more than chance."""
    samples_wanted: int | None = None
    """How many samples of each variant would settle it."""


def share(tally: Tally) -> str:
    return f"{tally.hits} of {tally.samples}"


def rate_text(tally: Tally) -> str:
    """Returns a rate with its interval, such as "14 of 20 (70%, likely 48% to 85%)"."""
    bounds = interval(tally)
    if bounds is None:
        return "no samples"
    return f"{share(tally)} ({tally.hits / tally.samples:.0%}, likely {bounds[0]:.0%} to {bounds[1]:.0%})"


def comparison_p_value(experiment: Experiment) -> float | None:
    tallies = [experiment.tally(variant) for variant in range(len(experiment.variants))]
    return p_value(*tallies) if len(tallies) == 2 and all(tally.samples for tally in tallies) else None


def result_of(experiment: Experiment) -> Result | None:
    """Returns None while it runs: a verdict that may be read after every sample is too often wrong."""
    if experiment.status == "running":
        return None
    if experiment.kind == "why":
        return _search_result(experiment, experiment.conclusion) if experiment.conclusion else None
    if (chance := comparison_p_value(experiment)) is not None:
        return _comparison(experiment, chance)
    if len(experiment.variants) == 1 and (tally := experiment.tally(0)).samples:
        low, high = interval(tally) or (0, 1)
        detail = f"Its true rate is likely between {low:.0%} and {high:.0%}."
        return Result(f"It {experiment.behaviour} in {share(tally)} samples.", detail)
    return None


def _comparison(experiment: Experiment, chance: float) -> Result:
    one, other = experiment.tally(0), experiment.tally(1)
    p = "p < 0.001" if chance < 0.001 else f"p = {chance:.2g}"
    if chance < CHANCE:
        is_rarer = other.hits / other.samples < one.hits / one.samples
        names = [f"the {variant.name}".replace("the this", "this") for variant in experiment.variants]
        if not experiment.variants[1].run:
            detail = f"With the change it {experiment.behaviour} {'less' if is_rarer else 'more'} often"
        else:
            detail = f"It {experiment.behaviour} more often in {names[not is_rarer]} than in {names[is_rarer]}"
        return Result("The difference is more than chance.", f"{detail} ({p}).", is_clear=True)
    wanted = samples_to_tell(one, other)
    if wanted is None or wanted > MOST_SAMPLES:
        hidden = f"The true rates may still differ by up to {100 * largest_gap(one, other):.0f} points."
        return Result("These samples show no difference.", f"{hidden} More samples would narrow that down.")
    wanted = max(wanted, min(MOST_SAMPLES, experiment.most + 5))
    more = (
        f"About {wanted - experiment.most} more samples of each would tell whether a difference of this size is real."
    )
    return Result("The difference could be chance.", f"{more} So far, {p}.", samples_wanted=wanted)


def _search_result(experiment: Experiment, conclusion: Conclusion) -> Result:
    does, present, absent = experiment.behaviour, conclusion.with_cause, conclusion.without_cause
    if conclusion.verdict == "found":
        is_one_sentence = len({place.quote for place in conclusion.causes[0].places}) == 1
        headline, having, lacking = {
            None: (f"One {'sentence' if is_one_sentence else 'part, as a whole,'} brings it about.", "it", "it"),
            "all": ("Two sentences bring it about, and both are needed.", "both", "one of them"),
            "any": ("Two sentences bring it about, and each is enough.", "one of them", "both"),
        }[conclusion.combined]
        detail = f"In fresh samples the model {does} in {share(present)} with {having}, and in {share(absent)} without"
        return Result(headline, f"{detail} {lacking}.", is_clear=True)
    whole = f"The model {does} in {share(present)} samples of the whole request"
    if conclusion.verdict == "none":
        kept = "" if experiment.with_question else "the user's question, which was kept in, "
        reasons = f"The cause may be {kept}the model itself, or many sentences that each add a little."
        return Result("No part explains it.", f"{whole}, and in {share(absent)} with sentences left out. {reasons}")
    if conclusion.verdict == "rare":
        return Result("It is too rare to find.", f"{whole}. Check the test, or sample more to learn its rate.")
    more = "A larger budget continues from here."
    return Result(f"The budget of {experiment.most} calls ran out.", f"{whole}, and no cause was confirmed. {more}")


class CauseOrigin(TypedDict):
    """Where a cause's text came from."""

    part: str
    message_id: str | None
    message_type: str | None
    at: int | None
    node: str | None
    """With `at`, who wrote the message, if the state has it."""
    file: str | None
    line: int | None


def origins_of(run: Run, experiment: Experiment, project: ProjectFiles | None = None) -> list[CauseOrigin]:
    """Returns the origin of each of a search's causes. With `project`, the files there are searched too."""
    causes = experiment.conclusion.causes if experiment.conclusion else []
    calls = [found for found in model_calls_at(run, experiment.at) if causes and found.number == experiment.call]
    reader = RequestReader(run)
    parts = {part.name: part for found in calls for part in reader.read(found).parts}

    def origin(cause: Cause) -> CauseOrigin:
        place = cause.places[0]
        found = CauseOrigin(
            part=place.part, message_id=None, message_type=None, at=None, node=None, file=None, line=None
        )
        if (part := parts.get(place.part)) is None:  # redaction may have removed it
            return found
        message = {} if part.kind == "tool" else reader.content(part)
        found["message_id"], found["message_type"] = message.get("id"), message.get("type")
        found["at"], found["node"] = part.at, part.node
        for source in reader.sources([part], project).get(part, []):
            lines = reader.texts(part)[source["text"]].split("\n")[source["start"] : source["end"]]
            if source["text"] == place.text and place.quote in "\n".join(lines):
                offset = "\n".join(lines).partition(place.quote)[0].count("\n")
                found["file"], found["line"] = source["file"], source["line"] + offset
        return found

    return list(map(origin, causes))


def experiment_json(
    run: Run, experiment: Experiment, grouping: Grouping | None = None, project: ProjectFiles | None = None
) -> dict[str, Any]:
    """Returns what `sample --json` or `why --json` prints."""
    result, error = result_of(experiment), experiment.error
    about = {name: getattr(experiment, name) for name in ("id", "kind", "at", "call", "status")} | {
        "calls": experiment.model_calls,
        "test": experiment.behaviour and str(experiment.behaviour),
        "summary": result and f"{result.headline} {result.detail}",
        "error": error and {"type": error.type, "message": error.message},
    }
    if experiment.kind == "why":
        conclusion = experiment.conclusion or Conclusion("undecided")
        origins = zip(conclusion.causes, origins_of(run, experiment, project), strict=True)
        return about | {
            "verdict": conclusion.verdict,
            "combined": conclusion.combined,
            "causes": [{"kind": cause.kind, "text": cause.text, **origin} for cause, origin in origins],
            "with": vars(conclusion.with_cause).copy(),
            "without": vars(conclusion.without_cause).copy(),
            "sentences": experiment.sentences,
        }
    grouping = grouping or groupings_of(run.table, experiment)[0]
    return about | {
        "p_value": comparison_p_value(experiment),
        "samples_wanted": result and result.samples_wanted,
        "grouping": grouping,
        "variants": [_variant_json(run, experiment, at, grouping) for at in range(len(experiment.variants))],
    }


def _variant_json(run: Run, experiment: Experiment, position: int, grouping: Grouping) -> dict[str, Any]:
    samples, tally = experiment.samples, experiment.tally(position)
    own = [number for number, sample in enumerate(samples) if sample.variant == position]
    failed, bounds = sum(samples[number].error is not None for number in own), interval(tally)
    outcomes = outcomes_of(run.table, experiment.samples_of(position), grouping)
    return {
        "name": experiment.variants[position].name,
        "samples": len(own) - failed,
        "failed": failed,
        "hits": tally.hits if experiment.behaviour else None,
        "interval": bounds and [round(bound, 4) for bound in bounds],
        "outcomes": [
            {"label": label, "count": len(members), "samples": [own[member] for member in members]}
            for label, members in outcomes
        ],
    }
