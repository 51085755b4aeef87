"""LangGraph's magic strings."""

from typing import Any

from langgraph._internal import _constants as names

INTERRUPT, RESUME, RETURN, ERROR = names.INTERRUPT, names.RESUME, names.RETURN, names.ERROR
SENDS, ROOT, NULL_TASK = names.TASKS, "__root__", names.NULL_TASK_ID
TRIGGER = "branch:to:"
Writes = list[tuple[str, Any]]
