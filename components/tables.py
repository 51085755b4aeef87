"""Draws pandas tables. Their text is never read as Markdown, or as a formula once it is downloaded."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import streamlit as st

from components.page_layout import encodable
from statereel.export.sample_table import CSV_ENCODING, as_cell

Rows = list[dict[str, Any]]


def _table(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame([{k: encodable(v) if isinstance(v, str) else v for k, v in row.items()} for row in rows])


def show(rows: Rows, key: str, select: bool = False, **options: Any) -> list[int]:
    """Draws a table, and returns the positions of the selected rows."""
    if not select:
        st.dataframe(_table(rows), hide_index=True, key=key, **options)
        return []
    event = st.dataframe(
        _table(rows), hide_index=True, key=key, on_select="rerun", selection_mode="multi-row", **options
    )
    return [row for row in event["selection"]["rows"] if row < len(rows)]


def has_selection(key: str) -> bool:
    """Returns whether any row of a table is selected. It can be called before the table is drawn."""
    return bool(st.session_state.get(key, {}).get("selection", {}).get("rows"))


def download(rows: Callable[[], Rows], name: str) -> None:
    """Draws a Download CSV button. `rows` is called only when it is pressed."""

    def text() -> bytes:
        return _table(rows()).map(as_cell).to_csv(index=False).encode(CSV_ENCODING)

    st.download_button("Download CSV", text, name, "text/csv", on_click="ignore")
