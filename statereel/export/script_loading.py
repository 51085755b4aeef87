"""The lines of an exported script that import and build its graph."""

from pathlib import Path

from statereel.model.graph import TargetInfo
from statereel.model.python import bracket
from statereel.model.records import Endpoint, Target
from statereel.project import Project
from statereel.target_syntax import Call, Part, parse_expression
from statereel.targets import is_project, project_graph, project_targets

_SUPPLIES = {"config": "config", "runtime": "server_runtime()", "checkpointer": "InMemorySaver()", "store": "store"}


def loading_lines(target: Target, endpoint: Endpoint | None, info: TargetInfo, helpers: set[str]) -> list[str]:
    """Adds the helpers that the lines call to `helpers`."""
    location, expression = target.location, target.attribute
    folders = [target.folder] if target.folder else []
    lines = []
    if is_project(location):
        project = Project.read(Path(location))
        location, expression = project_graph(project, project_targets(target)[0].name)
        folders = [str(folder) for folder in project.import_path()]
        if env := project.env_file():
            lines += ["from dotenv import load_dotenv", f"load_dotenv({str(env)!r})"]

    parts = parse_expression(expression) if expression else []
    name = parts[0] if parts else None
    if folders or location.endswith(".py"):
        helpers.add("load")
        lines.append(bracket("target = load(", [repr(location), repr(name), repr(folders)], ")"))
    else:
        lines.append(f"from {location} import {name or 'graph'} as target")

    roles, supplies = info.factory or {}, dict(_SUPPLIES)
    if "runtime" in roles.values():
        helpers.add("server_runtime")
    if endpoint:
        lines.append("from langchain_openai import ChatOpenAI")
        settings = [f"{key}={value!r}" for key, value in vars(endpoint).items() if value is not None]
        supplies["model"] = bracket("ChatOpenAI(", [*settings, 'api_key=os.environ.get("OPENAI_API_KEY", "none")'], ")")
    supplied = {key: supplies[role] for key, role in roles.items() if role in supplies}
    lines.append(f"graph = prepare({_built(parts[1:], supplied)})")
    if info.is_async:
        helpers.add("enter")
        lines.append("is_async = True")
    if info.has_store:
        lines.append("graph.store = graph.store or store")
    return lines


def _built(parts: list[Part], supplied: dict[str, str]) -> str:
    """The target's expression, with what its factories were given. `supplied` has the keys of `TargetInfo.factory`."""

    def supplied_to(call_number: str) -> list[str]:
        keys = {key: key.rpartition(".") for key in supplied}
        return [f"{name}={supplied[key]}" for key, (number, _, name) in keys.items() if number == call_number]

    source, calls = "target", 0
    for position, part in enumerate(parts, start=1):
        if not isinstance(part, Call):
            source += f".{part}"
            continue
        literals = [*map(repr, part.args), *(f"{name}={value!r}" for name, value in part.kwargs.items())]
        source = bracket(f"{source}(", [*literals, *supplied_to(str(calls))], ")")
        calls += 1
        if position < len(parts):
            source = f"awaited({source})"
    if arguments := supplied_to(""):
        source = bracket(f"{source}(", arguments, ")")
    return source
