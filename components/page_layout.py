"""What surrounds every page: the row of page buttons and the spacing."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st

from components import browser_session
from statereel.errors import Refused
from statereel.model.run import Run, RunSummary
from statereel.server import run_cache

# Showing users' text in Streamlit elements that would read it as Markdown.

# An underscore inside a word is no markup, and a label's backslashes would reach screen readers.
_MARKUP = re.compile(r"[!-/:-@\[-^`{-~]|(?<![^\W_])_|_(?![^\W_])")
# Emoji, icons, arrows and links are looked for after escapes are undone, so an empty span has to split them.
_SPLIT_AT = re.compile(r"(?<=:)(?=[\w+/-]+:|//)|(?<=[<>~-])(?=[=>-])|(?<=www)(?=\.)|(?<=@)", re.IGNORECASE)


def encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def plain(text: str) -> str:
    pieces = [_MARKUP.sub(r"\\\g<0>", piece) for piece in _SPLIT_AT.split(encodable(text))]
    return ":gray[]".join(pieces).replace("\n", "  \n")


@contextmanager
def refusals() -> Iterator[None]:
    """Shows a refusal where it happens, and lets the rest of the page draw."""
    try:
        yield
    except Refused as refusal:
        st.error(plain(str(refusal)))


# What surrounds every page: the row of page buttons and the spacing.

_STYLE = """<style>
[data-testid=stHeader] { background: none; pointer-events: none; }
[data-testid=stHeader] button { pointer-events: auto; }
[data-testid=stMainBlockContainer] { padding: 0.4rem 1.4rem 0; --reel-height: calc(100dvh - 4.6rem); }
[data-testid=stMainBlockContainer] > [data-testid=stVerticalBlock] { gap: 0.6rem; }
[data-testid=stSidebarHeader] { position: absolute; right: 0.6rem; z-index: 1; height: 3rem; margin: 0; }
[data-testid=stSidebarContent] { padding-inline: 1rem; scrollbar-gutter: auto; }
[data-testid=stSidebarUserContent] { padding: 0.6rem 0 1rem; }
[data-testid=stSidebarUserContent] [data-testid=stVerticalBlock] { gap: 0.55rem; }
[data-testid=stSidebar]:not(:has([data-testid=stElementContainer])) { display: none; }
[data-testid=stCaptionContainer] { opacity: 0.8; }
/* Streamlit's own CSV would turn a cell such as =1+1 into a formula; tables.download does not. */
[data-testid=stElementToolbarButton]:has([aria-label="Download as CSV"]) { display: none; }
.stApp:has([data-testid=stExpandSidebarButton]) .st-key-pages { padding-left: 2.6rem; }
.st-key-pages { border-bottom: 1px solid #8884; }
.st-key-current-page button { color: light-dark(#3350d4, #93a7ff); }
[data-testid=stSidebar] [data-testid=stCaptionContainer] p { line-height: 1.35; }
[data-testid=stSidebar] [data-testid=stWidgetLabel] { min-height: 1.2rem; margin-bottom: 0.1rem; }
.st-key-tries [data-testid=stVerticalBlock], .st-key-tries { gap: 0.15rem !important; }
.st-key-tries button { min-height: 2rem; padding-inline: 0.5rem; }
.st-key-tries [data-testid=stAlertContainer] { padding: 0.4rem 0.6rem; }
.st-key-tries [data-testid=stAlertContainer] p { font-size: 0.9rem; line-height: 1.35; }
.st-key-tries button > div { justify-content: start; text-align: left; }
.st-key-player [data-stale], [data-stale].st-key-player { opacity: 1; }
</style>"""


def show(pages: dict[str, Callable[[], None]]) -> None:
    st.set_page_config(page_icon="🎞️", layout="wide", initial_sidebar_state=270)
    made = {
        name: st.Page(draw, title=f"{name} · statereel", url_path=name.lower(), default=i == 0)
        for i, (name, draw) in enumerate(pages.items())
    }
    browser_session.put("pages made", made)
    current = st.navigation(list(made.values()), position="hidden")
    st.html(_STYLE)
    run, at = browser_session.cursor()
    # Buttons, not links: a link would drop the cursor, which only the address knows.
    with st.container(horizontal=True, gap="medium", key="pages"):
        for name, page in made.items():
            here = page.title == current.title
            if st.button(f"**{name}**" if here else name, type="tertiary", key="current-page" if here else name):
                go(name, run=run, at=at)
    with refusals():
        current.run()


def go(name: str, **address: Any) -> None:
    given = {key: str(value) for key, value in address.items() if value is not None}
    st.switch_page(browser_session.get("pages made")[name], query_params=given)


# What Play shows in place of a run that is no longer stored.

_OFFERED = 50


def remember_parent(run: Run) -> None:
    """While the run is on screen, since afterwards the store cannot say."""
    browser_session.put(f"parent of {run.id}", run.parent.run if run.parent else "")


def offer_others(id: str) -> None:
    parent = browser_session.get(f"parent of {id}")
    if parent is None:
        st.warning(plain(f"There is no run {id!r}. It has been deleted, or the link is from another data folder."))
    else:
        st.warning("The run that was open here has been deleted.")
    runs = {run.id: run for run in run_cache.summaries(_OFFERED)}
    chosen = None
    if parent and run_cache.is_stored(parent) and st.button("Open the run that it branched from", type="primary"):
        chosen = parent
    if runs:
        picked = st.selectbox(
            "Open another run", list(runs), None, lambda other: _label(runs[other]), key=f"instead of {id}"
        )
        chosen = chosen or picked
    st.write("To start a new run, pick a **Graph** in the sidebar.")
    if chosen:
        browser_session.move(chosen)
        st.rerun()


def _label(run: RunSummary) -> str:
    return encodable(" · ".join(filter(None, [run.graph, run.title, run.prompt[:60], run.id])))
