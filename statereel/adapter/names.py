"""LangGraph's magic strings, and the classes that not every version has."""

from typing import Any

from langgraph._internal import _constants as names

INTERRUPT, RESUME, RETURN, ERROR = names.INTERRUPT, names.RESUME, names.RETURN, names.ERROR
SENDS, ROOT, NULL_TASK = names.TASKS, names.ROOT, names.NULL_TASK_ID
TRIGGER = "branch:to:"
Writes = list[tuple[str, Any]]
