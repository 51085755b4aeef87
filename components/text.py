"""Showing users' text in Streamlit elements that would read it as Markdown."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from statereel.errors import Refused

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
