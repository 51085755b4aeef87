"""Reads what a sample did: whether it shows a behaviour, and the label under which it is counted with its like."""

from collections import Counter
from typing import Literal

from statereel.model.calls import Call, Effect, HttpCall, ToolRun, name_of
from statereel.model.experiments import Behaviour, Experiment, Sample
from statereel.model.json_text import brief, cut
from statereel.model.messages import call_text, calls_of, text_of
from statereel.model.values import Ref, Values

Grouping = Literal["tool", "path", "text"]

NO_TOOL, NO_TEXT = "no tool call", "no text"
_LONGEST_LABEL = 300
_ENDINGS = {"new call": "a new call", "question": "an interrupt", "error": "an error", "limit": "the limit"}


def _message(table: Values, ref: Ref | None) -> dict[str, object]:
    """Returns a reply. Redaction may have left something else in its place."""
    return table.parsed(ref) if ref and table.kind(ref) == "message" else {}


def texts_said(table: Values, sample: Sample) -> list[str]:
    replies = sample.said or filter(None, [sample.reply])
    texts = [text_of(_message(table, ref).get("content")) for ref in replies]
    return [text for text in texts if text.strip()]


def tools_called(table: Values, sample: Sample) -> list[str]:
    if sample.ending:
        return [name_of(call) for call in sample.calls]
    return [str(call.get("name")) for call in calls_of(_message(table, sample.reply))]


def shows(behaviour: Behaviour, table: Values, sample: Sample) -> bool:
    """Returns whether a sample calls the tools, or says the text. The user's own function is not applied here."""
    if behaviour.calls:
        return set(behaviour.calls) <= set(tools_called(table, sample))
    return any(_plain(behaviour.says) in _plain(text) for text in texts_said(table, sample))


def _plain(text: str) -> str:
    return " ".join(text.split()).casefold().replace("’", "'")


def _call_label(table: Values, call: Call) -> str:
    if isinstance(call, ToolRun):
        return call_text({"name": call.name, "args": call.args and table.view(call.args)})
    return f"HTTP request to {call.host}" if isinstance(call, HttpCall) else name_of(call) + _effect(call)


def _effect(call: Call) -> str:
    return f" ({call.effect})" if isinstance(call, Effect) else ""


def calls_label(table: Values, sample: Sample) -> str:
    """Returns the sample's tool calls, such as `search(q="fee"), waive(fee=5)`, or "" if it has none."""
    if sample.ending:
        return ", ".join(_call_label(table, call) for call in sample.calls)
    return ", ".join(sorted(map(call_text, calls_of(_message(table, sample.reply)))))  # they run in parallel


def path_label(sample: Sample) -> str:
    ending = _ENDINGS.get(sample.ending or "")
    return " → ".join([*sample.path, *([f"ended by {ending}"] if ending else [])])


def _text_label(table: Values, sample: Sample) -> str:
    if texts := texts_said(table, sample):
        return " ".join(texts[-1].split())
    values = [
        f"{name} = {brief(table.view(ref))}" for name, ref in sample.written.items() if not table.is_messages(ref)
    ]
    return ", ".join(values) or NO_TEXT


def label_of(table: Values, sample: Sample, grouping: Grouping) -> str:
    """Returns the outcome of a sample that did not fail."""
    if grouping == "tool":
        return calls_label(table, sample) or NO_TOOL
    return path_label(sample) if grouping == "path" else _text_label(table, sample)


def groupings_of(table: Values, experiment: Experiment) -> list[Grouping]:
    """Returns the groupings that suit an experiment. The first is the coarsest that tells its samples apart."""
    samples = [sample for sample in experiment.samples if not sample.error]
    offered: list[Grouping] = ["tool"] if any(calls_label(table, sample) for sample in samples) else []
    offered += ["path", "text"] if experiment.is_whole else ["text"]
    telling = [item for item in offered if len({label_of(table, sample, item) for sample in samples}) > 1]
    best = telling[0] if telling else "tool" if "tool" in offered and not experiment.is_whole else "text"
    return [best, *(item for item in offered if item != best)]


def outcomes_of(table: Values, samples: list[Sample], grouping: Grouping) -> list[tuple[str, list[int]]]:
    """Returns each outcome with the positions of its samples, the commonest first. Failed samples are in none."""
    labels = {at: label_of(table, sample, grouping) for at, sample in enumerate(samples) if not sample.error}
    groups: dict[str, list[int]] = {label: [] for label, _ in Counter(labels.values()).most_common()}
    for at, label in labels.items():
        groups[label].append(at)
    return [(cut(label, _LONGEST_LABEL), positions) for label, positions in groups.items()]
