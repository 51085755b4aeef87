"""Reads `[tool.statereel]` from a project's pyproject.toml."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from statereel.errors import Refused, unknown
from statereel.model.records import Target
from statereel.project.langgraph_json import read_text

_KEYS = ("ignore", "fail-on", "keep-size", "keep-days", "replay")


def settings_table(start: Path) -> tuple[Path | None, Any]:
    """Finds the nearest pyproject.toml, in this folder or above, that has the table. Returns its path and the table."""
    for path in (folder / "pyproject.toml" for folder in (start, *start.parents)):
        if not path.is_file():
            continue
        try:
            tools = tomllib.loads(read_text(path).replace("\r\n", "\n").replace("\r", "\n")).get("tool")
        except tomllib.TOMLDecodeError as error:
            raise Refused(f"{path} is not valid TOML: {error}. Correct it, and try again.") from None
        if isinstance(tools, dict) and "statereel" in tools:
            return path, tools["statereel"]
    return None, {}


def checked_settings(start: Path) -> tuple[Path | None, dict[str, Any]]:
    """Is `settings_table`, but refuses a setting that does not exist. Names may be written with underscores."""
    path, table = settings_table(start)
    where = f"In [tool.statereel] of {path}"
    if not isinstance(table, dict):
        raise Refused(f'{where}: It must be a table, with a line such as ignore = ["large-field"].')
    settings = {key.replace("_", "-"): value for key, value in table.items()}
    for key in settings.keys() - _KEYS:
        raise Refused(f"{where}: {unknown('setting', key, _KEYS)}")
    return path, settings


@dataclass
class ReplaySettings:
    """The `[tool.statereel.replay]` table. It applies to all of a project's graphs, so a name that one graph lacks
    is not an error.
    """

    live: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)


def replay_settings(target: Target | None) -> ReplaySettings:
    """Returns the settings of the project that holds the graph's file, or else those of the folder where the target
    was named.
    """
    file = Path(target.location) if target else Path()
    path, table = settings_table(file.parent) if file.is_absolute() else (None, {})
    if path is None:
        path, table = settings_table(Path(target.folder) if target and target.folder else Path.cwd())
    given = table.get("replay", {}) if isinstance(table, dict) else {}
    try:
        if not isinstance(given, dict):
            raise Refused('It must be a table, with a line such as live = ["search"].')
        return ReplaySettings(**{key: _names(key, value) for key, value in given.items()})
    except Refused as error:
        raise Refused(f"In [tool.statereel.replay] of {path}: {error}") from None


def _names(key: str, value: Any) -> list[str]:
    if key not in ("live", "ignore"):
        raise unknown("setting", key, ["live", "ignore"])
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise Refused(f'{key} must be a list of names, such as ["{"search" if key == "live" else "updated_at"}"].')
    return [name.strip() for name in names]
