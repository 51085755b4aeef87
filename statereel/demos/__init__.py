"""The demos, in learning order. Each is an ordinary graph in a file of its own; nothing here imports one."""

from importlib.metadata import PackageNotFoundError, version

from statereel.errors import Refused

DEMO_GROUPS = {
    "Agents": [
        "calculator",
        "greeter",
        "edit-history",
        "refund",
        "approve-tools",
        "structured",
        "greeter-no-schema",
        "greeter-no-result",
    ],
    "Chance": ["late-fee"],
    "Reducers": ["qa", "counter", "counter-add", "parallel", "parallel-add", "revise", "trim"],
    "Schemas": ["validated", "private", "research", "memory"],
    "Fan-out": ["incident", "incident-no-reducer"],
    "Running twice": ["approval", "retry", "retry-idempotent", "cache"],
    "Over time": ["evolve", "evolve-v2", "long-run"],
}
DEMO_NAMES = [name for names in DEMO_GROUPS.values() for name in names]
_WITH_CREATE_AGENT = DEMO_GROUPS["Agents"]
_WITH_EFFECTS = ("refund",)
"""These stand for an agent whose tools change the world, so a rerun reuses their results, as for a user's graph."""


def is_harmless_demo(module: str) -> bool:
    """Whether this is a demo whose tools may simply be called again."""
    return module.startswith(f"{__name__}.") and module.rpartition(".")[2] not in _WITH_EFFECTS


def check_runs_here(module: str) -> None:
    """Raises `Refused` if this module is a demo that needs a newer LangChain than the installed one."""
    name = module.removeprefix(f"{__name__}.").replace("_", "-")
    if not module.startswith(f"{__name__}.") or name not in _WITH_CREATE_AGENT:
        return
    try:
        installed = version("langchain")
    except PackageNotFoundError:
        installed = None
    if installed is None or installed.startswith("0."):
        found = f"has {installed}" if installed else "has none"
        raise Refused(
            f"The demo {name} needs LangChain 1.0 or later, and this environment {found}. Choose a demo outside "
            "the Agents group, such as revise, or install statereel as a tool of its own, as the README says."
        )
