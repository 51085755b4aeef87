"""Reads a project's langgraph.json, without importing the project's code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from statereel.bridge import host
from statereel.errors import Refused
from statereel.model import json_text

PROJECT_FILE = "langgraph.json"


def read_text(path: Path) -> str:
    """Reads a configuration file. Raises `Refused` if it cannot be read."""
    try:
        return json_text.decode(path.read_bytes(), str(path))
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Check the path.") from None


@dataclass
class Project:
    """The parts of a langgraph.json that statereel uses."""

    folder: Path
    graphs: dict[str, str]
    """Each name with its `file.py:name` or `package.module:name`."""
    env: str | dict[str, Any] | None
    dependencies: list[str]

    @classmethod
    def read(cls, path: Path) -> "Project":
        config = _lowered(json_text.parse(read_text(path), str(path)))
        listed = config.get("graphs")
        if not isinstance(listed, dict) or not listed:
            raise Refused(f'{path} lists no graphs. Add "graphs": {{"agent": "./agent.py:graph"}}.')
        graphs: dict[str, Any] = {name: _lowered(spec).get("path", spec) for name, spec in listed.items()}
        for name, spec in graphs.items():
            if not isinstance(spec, str) or not spec.strip():
                raise Refused(f'The graph {name!r} in {path} has no path. Give one such as "./agent.py:graph".')
        dependencies = config.get("dependencies")
        names = dependencies if isinstance(dependencies, list) else [dependencies]
        return cls(
            path.parent,
            {name: spec.strip() for name, spec in graphs.items()},
            config.get("env"),
            [name.replace("\\", "/") for name in names if isinstance(name, str)],
        )

    def import_path(self) -> list[Path]:
        """Returns the folders to put on `sys.path` so that the project's modules can be imported."""
        named = [(self.folder / name).resolve() for name in [*self.dependencies, "."]]
        # A dependency that is itself a package is imported from its parent.
        folders = [path for folder in named for path in (folder, folder / "src")]
        folders += [folder.parent for folder in named if (folder / "__init__.py").is_file()]
        return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]

    def env_path(self) -> Path | None:
        """The file that `env` names, whether or not it exists."""
        return self.folder / self.env.replace("\\", "/") if isinstance(self.env, str) and self.env else None

    def env_file(self) -> Path | None:
        path = self.env_path()
        return path if path and path.is_file() else None

    def environment(self) -> dict[str, str]:
        """Returns the variables that the `env` setting gives, directly or in a file."""
        if path := self.env_file():
            return read_variables(path)
        return _as_text(self.env) if isinstance(self.env, dict) else {}


def read_variables(path: Path) -> dict[str, str]:
    """Reads a .env file."""
    return _as_text(host.ask("parse_variables", read_text(path)))


def _as_text(values: dict[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in values.items() if value is not None}


def _lowered(data: Any) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in data.items()} if isinstance(data, dict) else {}
