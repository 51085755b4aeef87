"""Finds the lines of a project that a prompt's text comes from. Files are only read as text, never imported.

Texts are compared by their words, so that quotes, indentation and escapes do not matter. A source line is split at its
placeholders, which lets a template match the text that was made from it.
"""

import os
import re
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypedDict

from statereel.model.run import Run

_SECONDS = 2.0
_MOST_FILES = 5_000
_LARGEST_FILE = 500_000
_MOST_PROMPT_CHARACTERS = 500_000
_SUFFIXES = (".py", ".md", ".txt", ".yaml", ".yml", ".toml", ".json", ".j2", ".jinja", ".jinja2", ".prompt", ".tmpl")
_SKIPPED = {"node_modules", "site-packages", "dist-packages", "__pycache__", "build", "dist", "venv"}
_SELDOM_PROMPTS = {"test", "tests", "docs", "examples"}
_PROJECT_FILES = ("pyproject.toml", "langgraph.json", "setup.py", "requirements.txt", ".git")
_HIGHEST_ROOT = 5

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(f"[{_CJK}]|[^\\W{_CJK}]+")
_BREAK = re.compile(r"""\\[nt]|\{[^{}]*\}|%(?:\(\w+\))?[sdr]|\$\w+|"|(?<!\w)[frb]*'|'(?!\w)""")
_YAML_KEY = re.compile(r"^[\s-]*[\w-]+:\s")
_RUN = 3
"""The fewest words in a row that count as a match."""
_LEAST_SHARE, _ENOUGH_WORDS = 0.4, 8
_MOST_LINES_WITH_A_RUN = 20
_MOST_SKIPPED_LINES = 3

Words = tuple[str, ...]


class PromptSource(TypedDict):
    """Says that some lines of a text come from a file."""

    text: int
    """Which of the part's texts."""
    start: int
    end: int
    """The lines of that text from `start` up to `end`, counted from 0."""
    file: str
    """Relative to the project's folder."""
    line: int


@dataclass(frozen=True)
class ProjectFiles:
    """Where to search."""

    root: Path
    first: Path | None = None
    """The file that defines the graph."""
    is_only_first: bool = False


def project_of(run: Run) -> ProjectFiles | None:
    """Returns the project that a run's graph is in. A run from a file has none, since it may name any folder."""
    target = next((item.target for item in reversed(run.invocations) if item.target), None)
    if target is None or not target.location or any(item.foreign for item in run.invocations):
        return None
    if target.location.startswith("statereel.demos."):
        demos = Path(__file__).parents[1] / "demos"
        return ProjectFiles(demos, demos / f"{target.location.rpartition('.')[2]}.py", is_only_first=True)
    file = Path(target.location)
    if not file.is_absolute():  # a module
        return ProjectFiles(Path(target.folder)) if target.folder and not _is_too_wide(Path(target.folder)) else None
    folders = [folder for folder in file.parents[:_HIGHEST_ROOT] if not _is_too_wide(folder)]
    marked = (folder for folder in folders if any(os.path.exists(folder / name) for name in _PROJECT_FILES))
    outside_packages = (folder for folder in folders if not os.path.exists(folder / "__init__.py"))
    root = next(marked, None) or next(outside_packages, file.parent)
    return ProjectFiles(root, file, is_only_first=_is_too_wide(root))


def _is_too_wide(folder: Path) -> bool:
    return Path(os.path.expanduser("~")).is_relative_to(folder) or folder == folder.parent


def _files(project: ProjectFiles, deadline: float) -> Iterator[Path]:
    """Yields the graph's file, then those around it, then the rest. Tests and docs come last."""
    if project.first:
        yield project.first
    starts = [project.first.parent, project.root] if project.first else [project.root]
    seen, last = set[Path](), deque[Path]()
    for todo in () if project.is_only_first else (*(deque([start]) for start in starts), last):
        while todo and time.monotonic() < deadline:
            if (folder := todo.popleft()) in seen:
                continue
            seen.add(folder)
            entries = []
            with suppress(OSError), os.scandir(folder) as listing:
                entries = sorted((entry for entry in listing if entry.name[0] != "."), key=lambda entry: entry.name)
            if any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
                continue
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED:
                    (last if entry.name in _SELDOM_PROMPTS else todo).append(Path(entry))
                elif entry.name.endswith(_SUFFIXES) and entry.is_file(follow_symlinks=False):
                    yield from {Path(entry)} - {project.first}


def _read(file: Path) -> str:
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= _LARGEST_FILE:
            return file.read_text(encoding="utf-8", errors="replace")
    return ""


def _words(text: str) -> Words:
    return tuple(_WORD.findall(text))


def _runs(words: Words) -> Iterator[Words]:
    return zip(*(words[start:] for start in range(_RUN)), strict=False)


class _Match(NamedTuple):
    """How one file matches one line of a prompt."""

    words: int
    lines: list[int]
    """Each line of the file at which the prompt's line may begin."""


class _Wanted:
    """The distinct lines to look for."""

    def __init__(self, texts: list[str]) -> None:
        self.words: dict[str, Words] = {}
        self._by_run: dict[Words, list[tuple[str, int]]] = {}
        room = _MOST_PROMPT_CHARACTERS
        for line in dict.fromkeys(line for text in texts for line in text.split("\n")):
            if (room := room - len(line)) < 0:
                break
            self.words[line] = _words(line)
            for position, run in enumerate(_runs(self.words[line])):
                if len(places := self._by_run.setdefault(run, [])) < _MOST_LINES_WITH_A_RUN:
                    places.append((line, position))
        self._short = {text for text in texts if 0 < len(self.words.get(text, ())) < _RUN}
        """Whole texts that are too short to know by their words. They must stand in quotes."""

    def matches(self, source: str, is_yaml: bool) -> dict[str, _Match]:
        covered: dict[str, set[int]] = {}
        starts: dict[str, dict[int, list[int]]] = {}
        short = [text for text in self._short if text in source]
        for number, code in enumerate(source.split("\n"), 1):
            found = [(text, 0, _RUN) for text in short if f'"{text}"' in code or f"'{text}'" in code]
            if code.count(" ") >= _RUN - 1 or not code.isascii():
                found += self._in_line(_YAML_KEY.sub("", code) if is_yaml else code)
            for line, start, length in found:
                covered.setdefault(line, set()).update(range(start, start + length))
                starts.setdefault(line, {}).setdefault(start, []).append(number)
        return {
            line: _Match(len(words), starts[line][min(starts[line])])
            for line, words in covered.items()
            if len(words) >= min(_ENOUGH_WORDS, _LEAST_SHARE * len(self.words[line]))
        }

    def _in_line(self, code: str) -> Iterator[tuple[str, int, int]]:
        """Yields each prompt line that holds a whole literal piece of this line, with where and how many words."""
        for piece in {code, *_BREAK.split(code.replace("\\'", "'"))}:
            words = _words(piece)
            for line, start in self._by_run.get(words[:_RUN], ()):
                if self.words[line][start : start + len(words)] == words:
                    yield line, start, len(words)


def find_sources(project: ProjectFiles, parts: list[list[str]]) -> list[list[PromptSource]]:
    """Takes the texts of each part, and returns where each part's lines come from.

    The search ends after a few seconds, with what it has found by then.
    """
    wanted, deadline = _Wanted([text for texts in parts for text in texts]), time.monotonic() + _SECONDS
    by_line: dict[str, dict[str, _Match]] = {}
    for count, file in enumerate(_files(project, deadline) if wanted.words else ()):
        if count == _MOST_FILES or time.monotonic() > deadline:
            break
        for line, match in wanted.matches(_read(file), file.suffix in (".yaml", ".yml")).items():
            by_line.setdefault(line, {})[file.relative_to(project.root).as_posix()] = match
    return [
        [span for position, text in enumerate(texts) for span in _spans(position, text, by_line)] for texts in parts
    ]


def _spans(position: int, text: str, by_line: dict[str, dict[str, _Match]]) -> list[PromptSource]:
    """Chooses a file and a line for each line of a text, and joins those that follow each other."""
    found = [(number, by_line[line]) for number, line in enumerate(text.split("\n")) if line in by_line]
    totals = Counter[str]()
    for _, matches in found:
        totals.update({file: match.words for file, match in matches.items()})
    spans: list[PromptSource] = []
    last_line = 0
    for number, matches in found:
        file = max(matches, key=lambda name: totals[name])
        is_same_file = bool(spans) and spans[-1]["file"] == file
        lines = matches[file].lines
        line = next((line for line in lines if is_same_file and line >= last_line), lines[0])
        skipped = number - spans[-1]["end"] if spans else 0
        if is_same_file and skipped <= _MOST_SKIPPED_LINES and 0 <= line - last_line <= skipped + _MOST_SKIPPED_LINES:
            spans[-1]["end"] = number + 1
        else:
            spans.append(PromptSource(text=position, start=number, end=number + 1, file=file, line=line))
        last_line = line
    return spans
