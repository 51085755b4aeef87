"""Lists the samples of a run's experiments, one row each, as a CSV file or a pandas DataFrame."""

import csv
import io
import re
from typing import Any, BinaryIO

from statereel.errors import Refused
from statereel.model.experiments import Experiment, numbers_in
from statereel.model.run import Run
from statereel.model.sample_outcomes import calls_label, groupings_of, label_of, path_label, texts_said

COLUMNS = [
    *("experiment", "kind", "at", "call", "sample", "variant", "test", "hit", "outcome", "tool_calls", "text", "path"),
    *("ending", "error", "model_calls", "input_tokens", "output_tokens", "ms", "sentences_left_out", "confirming"),
]
CSV_ENCODING = "utf-8-sig"  # a spreadsheet reads a file as UTF-8 only if it has this mark
_FORMULA = re.compile(r"\s*[=+\-@]")


def sample_rows(run: Run, experiment: Experiment) -> list[dict[str, Any]]:
    table, rows = run.table, []
    grouping, is_search = groupings_of(table, experiment)[0], experiment.kind == "why"
    for number, sample in enumerate(experiment.samples):
        usage = sample.usage or {}
        values = [
            *(experiment.id, experiment.kind, experiment.at, experiment.call, number),
            experiment.variants[sample.variant].name,
            experiment.behaviour and str(experiment.behaviour),
            sample.hit,
            None if sample.error else label_of(table, sample, grouping),
            calls_label(table, sample),
            "".join(texts_said(table, sample)[-1:]),
            path_label(sample) if experiment.is_whole else None,
            sample.ending,
            sample.error.message if sample.error else sample.detail or None,
            *(sample.model_calls, usage.get("input_tokens"), usage.get("output_tokens"), sample.ms),
            len(numbers_in(sample.left_out)) if is_search else None,
            sample.attempt > 0 if is_search else None,
        ]
        rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows


def as_cell(value: Any) -> Any:
    """Keeps a spreadsheet from reading a text as a formula, with the apostrophe that marks a cell as text."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write(runs: list[Run]) -> bytes:
    rows = [row for experiment in runs[0].experiments for row in sample_rows(runs[0], experiment)]
    if not rows:
        raise Refused("This run has no samples. Open one of its requests and press Sample, or use `statereel sample`.")
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *(map(as_cell, row.values()) for row in rows)])
    return text.getvalue().encode(CSV_ENCODING, errors="backslashreplace")


def is_export(file: BinaryIO) -> bool:
    return file.readline(1_000) == f"{','.join(COLUMNS)}\r\n".encode(CSV_ENCODING)
