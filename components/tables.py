"""pandas tables. Their text is never read as Markdown, nor as a formula once downloaded."""

from typing import Any

import pandas as pd
import streamlit as st

from components.text import encodable


def show(rows: list[dict[str, Any]] | pd.DataFrame, key: str, select: bool = False, **options: Any) -> list[int]:
    """Returns the positions of the selected rows."""
    table = (
        pd.DataFrame([{k: encodable(v) if isinstance(v, str) else v for k, v in row.items()} for row in rows])
        if isinstance(rows, list)
        else rows
    )
    if not select:
        st.dataframe(table, hide_index=True, key=key, **options)
        return []
    event = st.dataframe(table, hide_index=True, key=key, on_select="rerun", selection_mode="multi-row", **options)
    return [row for row in event["selection"]["rows"] if row < len(table)]
