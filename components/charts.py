"""The Design page's charts."""

import altair as alt
import pandas as pd
import streamlit as st

from statereel.model.run import in_bytes
from statereel.view.design_report import Design


def writes_and_size(design: Design) -> None:
    """Draws who wrote each field at each snapshot, and how the size of the state grew."""
    left, middle, right = st.columns([2, 1, 1])
    cells, sizes = pd.DataFrame(design.survey.write_map), pd.DataFrame(design.survey.sizes)
    left.markdown("**Who wrote which field, at which snapshot**")
    if not cells.empty:
        chart = alt.Chart(cells, height=max(230, 24 * len(design.fields) + 110)).mark_rect(cornerRadius=2)
        left.altair_chart(
            chart.encode(
                alt.X("snapshot:O", axis=alt.Axis(labelAngle=0, labelOverlap=True), scale=alt.Scale(paddingInner=0.08)),
                alt.Y("field:N", sort=None, title=None, scale=alt.Scale(paddingInner=0.15)),
                alt.Color("by:N", title=None, legend=alt.Legend(orient="bottom"), scale=alt.Scale(scheme="tableau10")),
                tooltip=["snapshot", "field", "by", "writes"],
            ),
            width="stretch",
        )
    if sizes.empty:
        return
    for column, name, title in (
        (middle, "state", "State size"),
        (right, "stored", "Stored if each step is saved whole"),
    ):
        column.markdown(f"**{title}**: {in_bytes(sizes[name].iloc[-1])}")
        x = alt.X("snapshot:Q", axis=alt.Axis(tickMinStep=1, format="d"))
        y = alt.Y(f"{name}:Q", title="bytes of JSON", axis=alt.Axis(format="~s"))
        column.altair_chart(alt.Chart(sizes, height=230).mark_area(opacity=0.7).encode(x, y), width="stretch")
