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


def move(run: str | None, at: int | None = None) -> None:
    """Sends the player there; with no `at` it follows the run's end."""
    put("cursor", (run, at))
    put("jump", get("jump", 0) + 1)
    st.query_params.from_dict({key: str(value) for key, value in {"run": run, "at": at}.items() if value is not None})
