"""One browser's state. The cursor lives in the address; this remembers it across pages."""

from typing import Any

import streamlit as st


def get(key: str, default: Any = None) -> Any:
    return st.session_state.get(key, default)


def put(key: str, value: Any) -> None:
    st.session_state[key] = value


def take(key: str) -> Any:
    return st.session_state.pop(key, None)


def has_changed(key: str, value: Any) -> bool:
    """Whether `value` differs from what this was last asked about."""
    changed = get(f"last {key}", ...) != value
    put(f"last {key}", value)
    return changed


def draft(part: str, owner: str, recorded: Any) -> str:
    """The key for widgets that start from `recorded`. What is typed there stays until a run has used it."""
    name = f"{owner} {part} {hash(repr(recorded))}"
    drafts = st.session_state.setdefault("drafts", {})
    if drafts.get(part, name) != name and take(f"typed {part}") == recorded:
        _forget(drafts[part])
    drafts[part] = name
    return f"{name} {get(f'{name} uses', 0)}"


def typed(part: str, value: Any) -> None:
    put(f"typed {part}", value)


def forget_drafts() -> None:
    """The drafts on screen have started a run, so their own run shows its own values again."""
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
    if "run" in st.query_params:
        put("cursor", (st.query_params["run"], number_in_address("at")))
    run, at = get("cursor", (None, None))
    return run, at


def is_following() -> bool:
    """Whether Play is to show the newest run. components/player/following.js sets this too."""
    return st.query_params.get("follow") == "1"


def move(run: str | None, at: int | None = None, follow: bool = False) -> None:
    """Sends the player there; with no `at` it follows the run's end."""
    put("cursor", (run, at))
    put("jump", get("jump", 0) + 1)
    address = {"run": run, "at": at, "follow": 1 if follow else None}
    st.query_params.from_dict({key: str(value) for key, value in address.items() if value is not None})
