"""A redacted value is removed however a program has formatted or escaped it, and what is missed is named."""

import base64
import html
import json
import operator
import os
import quopri
import random
import re
import shlex
import textwrap
from decimal import Decimal
from typing import Annotated, TypedDict
from urllib.parse import quote, quote_plus
from xml.sax.saxutils import escape

import pytest

import statereel
from statereel.export.redaction.copies import Copies
from tests.export.test_redaction import exported, exports
from tests.support.graphs import chain, said

SEEDS = range(int(os.environ.get("STATEREEL_SEEDS", 8)))
NAMES = [
    "San Diego",
    "Sean O'Brien",
    "Müller & Söhne",
    'Jo "Zip" Ng',
    "a.b+c@mail.test",
    "张三丰",
    "R/D <Lab> 7",
    "Zoë 🎉 Li",
]


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


NUMBER_FORMATS = [
    str,
    *(spec.format for spec in ("{:.2f}", "{:,.2f}", "{:012.2f}", "{:.6f}", "{:.17g}", "{:g}", "{:.4e}")),
    lambda number: german(f"{number:,.2f}"),
    lambda number: german(f"{number:.2f}"),
    lambda number: f"{float(number):_.2f}",
    lambda number: f"{number:,.2f}".replace(",", "\u202f").replace(".", ","),
    lambda number: f"{number:,.2f}".replace(",", "'"),
    lambda number: f"{number:,.0f}",
]
TEXT_FORMATS = [
    str,
    str.upper,
    lambda text: text.replace(" ", "-").lower(),
    lambda text: text.replace(" ", "_"),
    lambda text: text.replace("'", "''").replace('"', '""'),
    lambda text: textwrap.fill(text, 4, break_long_words=False, subsequent_indent="  "),
    shlex.quote,
    re.escape,
    lambda text: quopri.encodestring(text.encode()).decode(),
]
ESCAPES = [
    str,
    quote,
    quote_plus,
    html.escape,
    lambda text: escape(text, {"'": "&apos;", '"': "&#34;", " ": "&nbsp;"}),
    lambda text: text.encode("ascii", "xmlcharrefreplace").decode(),
    json.dumps,
    lambda text: json.dumps(text).replace("/", "\\/").replace("&", "\\u0026").replace("'", "\\u0027"),
    repr,
    ascii,
    lambda text: repr(text.encode()),
]


def redacted(value, messages, **choices):
    """The messages as they are exported, and the export."""
    run = statereel.run(chain(a=lambda state: {}), {"value": value, "messages": messages})
    data, made = exported(run, redact=["value"], **choices)
    return said(data["output"]), made


def amount(chance):
    cents = chance.randrange(10_000, 10 ** chance.randint(5, 8))
    return chance.choice([cents / 100, cents // 10 / 10, float(cents), cents, -cents / 100, Decimal(cents).scaleb(-2)])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_value_is_removed_however_a_program_writes_it(seed):
    chance = random.Random(seed)
    name, number = NAMES[seed % len(NAMES)], amount(chance)
    written = [*(form(name) for form in TEXT_FORMATS), *(form(number) for form in NUMBER_FORMATS)]
    messages = [
        outer(inner(f"from {text} to")) for text in written for inner in ESCAPES for outer in chance.sample(ESCAPES, 1)
    ]
    cleaned, made = redacted({"name": name, "amount": number}, messages)
    for before, after in zip(messages, cleaned, strict=True):
        # Once, so that no part of the value stands between two marks; and the words around it stay.
        assert re.fullmatch(r".*from.*\[redacted\].*to.*", after, re.DOTALL) and after.count("[redacted]") == 1, before
        assert not re.search("Diego|Brien|ller|Zip|mail|Lab|Zo", after, re.IGNORECASE), before
    assert made.warnings == []


def test_amounts_go_whole_and_other_numbers_stay():
    paid = "$7345.50, $49.90 and $1250 at 12.5%; 7345.50,49.90"
    others = "7345.4, 49.95, 50, 12500 and 1.25"
    cleaned, made = redacted([7345.5, "49.9", 1250.0, 0.125], [paid, others])
    assert cleaned == ["$[redacted], $[redacted] and $[redacted] at [redacted]%; [redacted],[redacted]", others]
    assert made.warnings == []
    assert redacted(None, [paid], texts=["1,250.00"])[0] == [paid.replace("1250", "[redacted]")]


def test_a_text_in_base64_goes_whole():
    mail = b"To: Sean O'Brien\n\n" + b"Thank you for the order. " * 9
    encoded = [base64.urlsafe_b64encode(mail).decode(), base64.encodebytes(b"Hello. " * 8 + mail).decode().strip()]
    other = base64.b64encode(b"To: somebody else").decode()
    assert redacted("Sean O'Brien", [*encoded, other])[0] == ["[redacted]", "[redacted]", other]


@pytest.mark.parametrize(
    ("value", "altered"), [("José Núñez", "Jose Nunez"), ("San Diego", "SanDiego"), (7345.5, "734550"), (5.0, "5")]
)
def test_a_form_that_is_not_removed_is_named_and_can_then_be_removed(value, altered):
    assert f'"{altered}"' in redacted(value, [f"It is {altered} now"])[1].warnings[0]
    cleaned, made = redacted(value, [f"It is {altered} now"], texts=[altered])
    assert (cleaned, made.warnings) == (["It is [redacted] now"], [])


def test_the_check_for_leftovers_does_not_depend_on_the_search_for_copies(monkeypatch):
    monkeypatch.setattr(Copies, "spans", lambda self, text: ())
    messages = ["?q=San+Diego", "Sean O&#x27;Brien", "$49.90", json.dumps("Zoë")]
    [warning] = redacted(["San Diego", "Sean O'Brien", 49.9, "Zoë"], messages)[1].warnings
    assert '"49.90", "San+Diego", "Sean O\'Brien", "Zoë".' in warning


def test_the_key_names_of_a_redacted_dict_cause_no_warning():
    customer = {"name": "Sean O'Brien", "city": "San Diego"}
    cleaned, made = redacted(customer, [json.dumps(customer)])
    assert cleaned == ['{"name": "[redacted]", "city": "[redacted]"}'] and made.warnings == []
    assert '"city", "name"' in made.done[-1]


@pytest.mark.parametrize(
    ("key", "length", "is_known"),
    [
        *(("sk-ZqxwErTyuiOPasd12345GH", length, is_known) for length in (5, 11, 18) for is_known in (False, True)),
        ("sk-zqxwertyuiopasd12345GH", 9, True),
        ("ZqxwErTyuiOPasd12345GH", 7, True),
    ],
)
def test_a_key_that_was_never_finished_is_masked(key, length, is_known):
    tokens = ["use ", *textwrap.wrap(key[:length], 3), ", sorry. Say sk-SK or task-A1"]
    nodes = {f"step{n}": lambda state, piece=piece: {"doc": piece} for n, piece in enumerate(tokens)}
    state = TypedDict("Doc", {"doc": Annotated[str, operator.add], "api_key": str})
    run = statereel.run(chain(state, **nodes), {"api_key": key} if is_known else {})
    data, made = exported(run)
    assert data["output"]["doc"] == "use [masked], sorry. Say sk-SK or task-A1" and "Masked 1 " in made.done[0]
    writes = [write["value"] for item in data["snapshots"][1:] for write in item["changes"][0]["writes"]]
    assert set(writes[1:-1]) == {"[masked]"}
    assert [suffix for suffix, whole, _ in exports(run) if key[:5] in whole] == []
