"""What every page shares: the row of page buttons, the spacing, and safe ways to show the user's text and errors."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st

from components import browser_session
from statereel.errors import Refused

# An underscore inside a word is not markup. It is not escaped, because screen readers read a label's backslashes.
_MARKUP = re.compile(r"[!-/:-@\[-^`{-~]|(?<![^\W_])_|_(?![^\W_])")
# Streamlit finds emoji, icons, arrows and links after undoing escapes, so they are split with an empty span.
_SPLIT_AT = re.compile(r"(?<=:)(?=[\w+/-]+:|//)|(?<=[<>~-])(?=[=>-])|(?<=www)(?=\.)|(?<=@)", re.IGNORECASE)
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
    """Draws the row of page buttons and the current page. The first page is the default."""
    st.set_page_config(page_icon="🎞️", layout="wide", initial_sidebar_state=270)
    made = {
        name: st.Page(draw, title=f"{name} · statereel", url_path=name.lower(), default=i == 0)
        for i, (name, draw) in enumerate(pages.items())
    }
    browser_session.put("pages made", made)
    current = st.navigation(list(made.values()), position="hidden")
    st.html(_STYLE)
    run, at = browser_session.cursor()
    # These are buttons because a link would drop the cursor, which is only in the URL.
    with st.container(horizontal=True, gap="medium", key="pages"):
        for name, page in made.items():
            here = page.title == current.title
            if st.button(f"**{name}**" if here else name, type="tertiary", key="current-page" if here else name):
                go(name, run=run, at=at)
    with refusals():
        current.run()


def go(name: str, **address: Any) -> None:
    """Switches to another page, with these query parameters."""
    given = {key: str(value) for key, value in address.items() if value is not None}
    st.switch_page(browser_session.get("pages made")[name], query_params=given)


def encodable(text: str) -> str:
    """Replaces lone surrogates with escapes, because Streamlit cannot send them."""
    return text.encode(errors="backslashreplace").decode()


def plain(text: str) -> str:
    """Escapes text so that a Streamlit element that reads Markdown shows it literally."""
    pieces = [_MARKUP.sub(r"\\\g<0>", piece) for piece in _SPLIT_AT.split(encodable(text))]
    return ":gray[]".join(pieces).replace("\n", "  \n")


@contextmanager
def refusals() -> Iterator[None]:
    """Shows a Refused error where it happens, and lets the rest of the page draw."""
    try:
        yield
    except Refused as refusal:
        st.error(plain(str(refusal)))
