"""The state of one browser tab. The cursor is in the URL, and is remembered here when the user changes page."""

from typing import Any

import streamlit as st


def get(key: str, default: Any = None) -> Any:
    return st.session_state.get(key, default)


def put(key: str, value: Any) -> None:
    st.session_state[key] = value


def take(key: str) -> Any:
    """Removes a value and returns it, or None if there is none."""
    return st.session_state.pop(key, None)


def has_changed(key: str, value: Any) -> bool:
    """Returns whether `value` differs from the one that was given for this key last time."""
    changed = get(f"last {key}", ...) != value
    put(f"last {key}", value)
    return changed


def draft(part: str, owner: str, recorded: Any) -> str:
    """Returns the widget key for a form that starts from `recorded`. Typed values stay until a run has used them."""
    name = f"{owner} {part} {hash(repr(recorded))}"
    drafts = st.session_state.setdefault("drafts", {})
    if drafts.get(part, name) != name and take(f"typed {part}") == recorded:
        _forget(drafts[part])
    drafts[part] = name
    return f"{name} {get(f'{name} uses', 0)}"


def typed(part: str, value: Any) -> None:
    """Remembers what a form holds now, so that `draft` can tell when a run has used it."""
    put(f"typed {part}", value)


def forget_drafts() -> None:
    """Discards the drafts after they have started a run, so that the earlier run shows its own values again."""
    for name in get("drafts", {}).values():
        _forget(name)


def _forget(name: str) -> None:
    put(f"{name} uses", get(f"{name} uses", 0) + 1)


def number_in_address(name: str) -> int | None:
    try:
        return int(st.query_params.get(name, ""))
    except ValueError:
        return None


def cursor() -> tuple[str | None, int | None]:
    """Returns the run's id and the snapshot index from the URL, or else the last ones that this browser had."""
    if "run" in st.query_params:
        put("cursor", (st.query_params["run"], number_in_address("at")))
    run, at = get("cursor", (None, None))
    return run, at


def is_following() -> bool:
    """Returns whether Play follows the newest run. The player's JavaScript also sets this parameter."""
    return st.query_params.get("follow") == "1"


def move(run: str | None, at: int | None = None, follow: bool = False, guided: object = None) -> None:
    """Moves the player to a run and snapshot. Without `at`, it stays at the end of the run.

    `guided` is an experiment for the player to set up there.
    """
    put("guided", guided)
    put("cursor", (run, at))
    put("jump", get("jump", 0) + 1)
    address = {"run": run, "at": at, "follow": 1 if follow else None}
    st.query_params.from_dict({key: str(value) for key, value in address.items() if value is not None})
