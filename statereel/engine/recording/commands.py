"""Reading what a node or a tool returned."""

from typing import Any

from langgraph.constants import END
from langgraph.types import Command, Send


def commands_in(returned: Any) -> list[Command]:
    items = returned if isinstance(returned, list | tuple) else [returned]
    return [item for item in items if isinstance(item, Command)]


def updates_in(returned: Any) -> dict[str, Any]:
    """The keys that were returned for this graph's state, whether or not it has them."""
    items = returned if commands_in(returned) and isinstance(returned, list | tuple) else [returned]
    updates = [item.update if isinstance(item, Command) and not item.graph else item for item in items]
    return {str(key): value for update in updates if isinstance(update, dict) for key, value in update.items()}


def places_in(command: Command) -> list[str | Send]:
    return [command.goto] if isinstance(command.goto, str | Send) else list(command.goto)


def gotos_in(returned: Any) -> list[str]:
    places: list[Any] = [returned] if isinstance(returned, Send) else []
    for command in commands_in(returned):
        places += places_in(command)
    return [place.node if isinstance(place, Send) else str(place) for place in places]


def control_count(gotos: list[str]) -> int:
    return sum(place != END for place in gotos)
