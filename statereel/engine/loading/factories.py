"""Which of a factory's parameters we fill in, and with what."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from statereel.errors import Refused
from statereel.target_syntax import Call

Role = Literal["model", "config", "runtime", "checkpointer", "store", "default", "missing"]

_SAVER_TYPE = re.compile(r"(Saver|Checkpointer)\b")
_STORE_TYPE = re.compile(r"langgraph\.store\.|\b(Base|InMemory|(Async)?(Postgres|Sqlite|Redis))Store\b")
_ANY_TYPE = re.compile(r"\b(_empty|Any|object)\b")
_CONTAINER_TYPE = re.compile(r"\b(Callable|dict|list|type|Mapping|Sequence)\[", re.IGNORECASE)


def is_graph(thing: Any) -> bool:
    return isinstance(thing, Pregel | StateGraph)


def is_manager(thing: Any) -> bool:
    return hasattr(type(thing), "__enter__") or hasattr(type(thing), "__aenter__")


def is_factory(thing: Any) -> bool:
    """Whether a target that names this without calling it means a call."""
    return callable(thing) and not (is_graph(thing) or is_manager(thing) or isinstance(thing, type))


def roles_of(function: Any, call: Call) -> dict[str, Role]:
    """What each parameter gets that the call leaves out."""
    signature = _signature(function)
    if signature is None:
        return {}
    try:
        given = signature.bind_partial(*call.args, **call.kwargs).arguments
    except TypeError as error:
        names = ", ".join(signature.parameters) or "none"
        raise Refused(
            f"The target's arguments do not fit {_name(function)}: {error}. Its parameters: {names}."
        ) from None
    return {
        name: _role(parameter, in_constructor=isinstance(function, type))
        for name, parameter in signature.parameters.items()
        if name not in given and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def is_required(function: Any, name: str) -> bool:
    return inspect.signature(function).parameters[name].default is inspect.Parameter.empty


def filled(function: Any, call: Call, supplies: dict[Role, Callable[[], Any]]) -> Call:
    """The call, with a value for each parameter whose role is among `supplies`."""
    roles = roles_of(function, call)
    if missing := [name for name, role in roles.items() if role == "missing"]:
        example = ", ".join(f'{name}="…"' for name in missing)
        raise Refused(
            f"{_name(function)} is not a graph, and a call of it needs {', '.join(missing)}. Give literal arguments "
            f"in the target, as in {_name(function)}({example}), or name a function of your own that makes the call."
        )
    return Call(call.args, call.kwargs | {name: supplies[role]() for name, role in roles.items() if role in supplies})


def _name(function: Any) -> str:
    return getattr(function, "__name__", None) or "the factory"


def _signature(function: Any) -> inspect.Signature | None:
    with suppress(Exception):  # a postponed annotation may name what only a type checker imports
        return inspect.signature(function, eval_str=True)
    with suppress(TypeError, ValueError):  # some built-ins have none
        return inspect.signature(function)
    return None


def _role(parameter: inspect.Parameter, in_constructor: bool) -> Role:
    hint, name = str(parameter.annotation), parameter.name
    unfilled: Role = "missing" if parameter.default is parameter.empty else "default"
    if parameter.kind is parameter.POSITIONAL_ONLY:
        return unfilled
    if name == "model":
        return "model"
    # A class's `config` or `runtime` is most often a settings object of its own, so the name is not enough.
    if "ServerRuntime" in hint or (name == "runtime" and not in_constructor):
        return "runtime"
    if "RunnableConfig" in hint or (name.strip("_") in ("config", "cfg", "") and not in_constructor):
        return "config"
    # A default other than None is the author's choice of checkpointer or store, or a flag.
    if (unfilled == "default" and parameter.default is not None) or _CONTAINER_TYPE.search(hint):
        return unfilled
    is_untyped = bool(_ANY_TYPE.search(hint))
    if _SAVER_TYPE.search(hint) or (name == "checkpointer" and is_untyped):
        return "checkpointer"
    # langchain-core has a BaseStore too, for documents.
    if (_STORE_TYPE.search(hint) and "langchain_core" not in hint) or (name == "store" and is_untyped):
        return "store"
    return unfilled
