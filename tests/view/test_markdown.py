"""Which texts are drawn as markdown, and what their layouts cost."""

import json
import random
import re

import pyromark
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statereel.model import deltas
from statereel.model.json_text import dumps
from statereel.model.values import Values
from statereel.view import markdown
from statereel.view.markdown import steps_of
from statereel.view.snapshot_payload import values_in

TRACEBACK = """Traceback (most recent call last):
  File "/app/__main__.py", line 3, in <module>
    total = a*b*c + f(*args, **kwargs)
            ~~~^~~~
TypeError: __init__() takes `2` arguments"""
PLAIN = [
    "2 * 3 * 4, 2*3*4 and 2**3**4",
    "snake_case_names, __init__ and _private_name_",
    "one line\nand the next\n\nand more",
    "log:\n\n    12:00 * started *\n      12:01 # done",
    "src/**/*.py, a/*/b/*/c and *.js",
    "Results\n-------\nfine_so_far",
    ">>> 1 + 1\n2",
    "handlers[0](event) in C:\\dir\\_x",
    "~5 to ~10, ~a~",
    "# a comment\nx = 1",
    "# Setup\n\nimport os\n\ndef main():\n    pass",
    "@@ -1 +1 @@\n- old\n+ new",
    "- old\n+ new",
    '{"note": "**bold**"}',
    "<b>raw</b> &amp; <script>alert(1)</script>",
    ">" * 10_000 + " deep",
    "> " * 10_000 + "deep",
    TRACEBACK,
]


def drawn(text):
    """As the player follows the steps, with each element as its letter and brackets."""
    units, at, shown = text.encode("utf-16-le", "surrogatepass"), 0, ""
    for sign, count, letter in re.findall(r"([+-])(\d+)|([A-Z.])(?:'[^']*')?", steps_of(text)):
        end = at + 2 * int(count or 0)
        if sign == "+":
            shown += units[at:end].decode("utf-16-le", "surrogatepass")
        elif letter:
            shown += "⟩" if letter == "." else f"{letter}⟨"
        at = end
    return shown + units[at:].decode("utf-16-le", "surrogatepass")


@pytest.mark.parametrize("text", PLAIN, ids=lambda text: text[:20])
def test_text_that_only_looks_like_markdown_has_no_steps(text):
    assert steps_of(text) == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## 😀 é\n\n中**文** \ud800 `a*b`", "H⟨😀 é⟩P⟨中B⟨文⟩ \ud800 C⟨a*b⟩⟩"),
        ("**a** 2*3*4 __init__\n  b <i>c</i>", "P⟨B⟨a⟩ 2*3*4 __init__\n  b <i>c</i>⟩"),
        ("- [x] a\n  1. b\n\n> c\n\n---", "U⟨L⟨K⟨⟩aO⟨L⟨b⟩⟩⟩⟩Q⟨P⟨c⟩⟩X⟨⟩"),
        ("|a|b|\n|-|-|\n|1|2|extra|\n|3|", "T⟨R⟨D⟨a⟩D⟨b⟩⟩R⟨D⟨1⟩D⟨2⟩D⟨extra⟩⟩R⟨D⟨3⟩D⟨⟩⟩⟩"),
        ("**See** [1]\n\n[1]: https://example.com", "P⟨B⟨See⟩ [1]⟩P⟨[1]: https://example.com⟩"),
        ("a **b**\n\n**c**\n---", "P⟨a B⟨b⟩⟩P⟨B⟨c⟩\n---⟩"),
        ("# T\n\n    a\n      b", "H⟨T⟩P⟨    a\n      b⟩"),
        ("```py\nimport os\n**never closed", "F⟨import os\n**never closed⟩"),
        (r"**In** C:\Users\_me\*.txt, \\host\a", r"P⟨B⟨In⟩ C:\Users\_me\*.txt, \\host\a⟩"),
        ("**注意：**粗体，和**“引号”**里**(a)**或**`b`**的", "P⟨B⟨注意：⟩粗体，和B⟨“引号”⟩里B⟨(a)⟩或B⟨C⟨b⟩⟩的⟩"),
        ("an _italic_ word", "P⟨an I⟨italic⟩ word⟩"),
        ("- [ ] a\n\n- [x] b", "U⟨L⟨P⟨K⟨⟩a⟩⟩L⟨P⟨K⟨⟩b⟩⟩⟩"),
        ('[a](https://b "its title")\n``` see this\nc\n```', 'P⟨A⟨a "its title"⟩⟩F⟨see this\nc\n⟩'),
    ],
    ids=range(13),
)
def test_markup_is_drawn_and_nothing_else_is_lost(text, expected):
    assert drawn(text) == expected


@pytest.mark.parametrize("line", ["| é | **b** |\n", "- a\n  - `b`\n", "1. é\n\n", "  a **b**\n", "## a\n\nb\n\n"])
def test_a_long_text_is_drawn_as_if_it_were_parsed_at_once(line, monkeypatch):
    text = "| x | y |\n|---|---|\n" * line.startswith("|") + line * 900
    in_windows = drawn(text)
    monkeypatch.setattr(markdown, "_WINDOW", len(text))
    assert in_windows == drawn(text) != text


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"*_`|>#[]()<\\é😀 \t\n\n", "- ", "1. ", "```\n", "\n|-|-|\n", "\r\n", "ж", "**ж**"])))
def test_broken_markdown_closes_its_elements_and_keeps_its_words(pieces):
    text = "## a\n\n" + "x" * 1_970 + "\n\n" + "".join(pieces * 3)  # across the end of a window
    shown = drawn(text)
    assert shown.count("⟨") == shown.count("⟩")
    if "](" not in text and "```" not in text:  # an address and a fence's language are not shown
        assert shown.count("ж") == text.count("ж")


WORDS = [
    "ж",
    "é😀",
    "粗体",
    "：",
    "“",
    r"C:\Users\_me\*.txt",
    r"\(x\)",
    r"\d+\.",
    "\\",
    "a_b",
    "&amp;",
    "<b>",
    "$5",
    "?",
]
SIGNS = [
    *"*_`|>#[] \t\n\n",
    "**",
    "~~",
    "- ",
    "- [ ] ",
    "## ",
    "\n```",
    "\n|-|-|\n",
    "\r\n",
    "[ж](https://x)",
    "\n---\n",
]


@pytest.mark.parametrize("seed", range(4))
def test_only_the_signs_of_markup_are_ever_hidden(seed):
    def words(text):
        return re.sub(r"\(https://x\)|[-*_`|>#~\[\]\s]|[A-Z]⟨|⟩", "", text)

    chance = random.Random(seed)
    for _ in range(1_500):
        start = "## a\n\n" + "x" * chance.choice([1, 1_970]) + "\n\n"
        text = start + "".join(chance.choices(WORDS + SIGNS, k=chance.randint(1, 30)))
        if not re.search(r"```\s*a_b", text):  # the name of a language
            assert words(drawn(text)) == words(text), repr(text[len(start) :])


@pytest.mark.parametrize("line", ["| {n} | **b** |\n", "- item {n}\n", "plain words {n}\n"])
def test_a_text_that_grows_costs_what_was_added(line, monkeypatch):
    table, text = Values(), "| x | y |\n|---|---|\n" * line.startswith("|") + line.format(n=0) * 2_000
    refs = [table.add_json(text)]
    for n in range(40):
        refs.append(table.add_longer(refs[-1], line.format(n=n)))
    first = values_in(table, refs[:20], sent_refs=())["nodes"]
    parsed, parse = [], pyromark.events_with_range
    monkeypatch.setattr(pyromark, "events_with_range", lambda text, **more: parsed.append(text) or parse(text, **more))
    rest = values_in(table, refs, sent_refs=first)["nodes"]
    assert sum(map(len, parsed)) < 21 * 4_000 and len(dumps(rest)) < 21 * 250
    sent = [(first | rest)[ref] for ref in refs]
    if line.startswith("plain"):
        assert {len(node) for node in sent} == {4}
    else:
        assert json.loads(deltas.patched("", [node[4] for node in sent])) == [[[], steps_of(table.view(refs[-1]))]]


def test_a_megabyte_table_is_drawn_only_at_its_start():
    assert len(steps_of("| a | b |\n|---|---|\n" + "| 12345 | 67890 |\n" * 60_000)) < 150_000
