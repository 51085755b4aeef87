"""Masking and redaction: what is planted goes or is named, and ordinary code and prose stay."""

import argparse
import getpass
import inspect
import json
import operator
import os
import random
import re
import string
from base64 import b64encode
from dataclasses import dataclass, replace
from http import cookiejar
from pydoc_data.topics import topics
from typing import Annotated, TypedDict

import pytest
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Send, interrupt
from pydantic import BaseModel

import statereel
from statereel.export import FORMATS, ScrubOptions, render
from statereel.export.redaction.scrub import scrubbed
from statereel.export.redaction.secret_patterns import named_secrets, secrets_in
from statereel.project.targets import demo_target
from statereel.storage import Store
from tests.support.exports import unpacked
from tests.support.graphs import State, asks, chain, said

WITH_THE_RUN = [suffix for suffix in FORMATS if suffix != ".csv"]  # that one holds only samples


def exports(run, suffixes=WITH_THE_RUN, **choices):
    """Each format's suffix, its whole text and its report."""
    with Store() as store:
        for suffix in suffixes:
            made = render(store, run.id, suffix, ScrubOptions(**choices), demo_target("qa"))
            yield suffix, unpacked(made.data, suffix), made


def exported(run, **choices):
    _, text, made = next(exports(run, [".json"], **choices))
    return json.loads(text), made


@dataclass
class Box:
    held: object


class Opaque:
    def __init__(self, held):
        self.held = held

    def __repr__(self):
        return f"Opaque({self.held!r})"


class Report(BaseModel):
    pages: list[Document]
    about: object = None


WORDS = ["north", "south", "under", "table", "line", "alpha", "beta", "growth", "market"]


def prose(length, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=length // 4))[:length]


CARRIERS = {
    "large model": lambda text: Report(pages=[Document(prose(900, n)) for n in range(8)], about=text),
    "large dataclass": lambda text: Box({"page": prose(9000), "about": [text]}),
    "text": lambda text: text,
    "prose": lambda text: f"Here it is:\n{text}\nThanks.",
    "long": lambda text: "word " * 3000 + text,
    "list": lambda text: [1, {"deep": (text,)}],
    "key": lambda text: {text: 1},
    "large dict": lambda text: {text: "x " * 300, "inner": text},
    "number keys": lambda text: {1: "x " * 6000, 2: text},
    "set": lambda text: {text},
    "bytes": lambda text: b"\xff\x00" * 9000 + text.encode(),
    "dataclass": Box,
    "document": lambda text: Document("page", metadata={"about": text}),
    "repr": lambda text: Opaque(f"line\n{text}"),
    "json": lambda text: json.dumps({"said": f"\t{text}"}),
    "exception": ValueError,
    "message": HumanMessage,
    "call": lambda text: asks("1", about=text),
    "artifact": lambda text: ToolMessage("ok", tool_call_id="1", artifact=Box(text)),
}
PLACES = "input context config state send dropped store model interrupt answer error edit branch note name".split()  # noqa: SIM905
SEEDS = range(int(os.environ.get("STATEREEL_SEEDS", len(CARRIERS))))


def planted_run(places, carried, text, value=None):
    """A run with a subgraph that has `carried`, or else `text`, in each of these places, and `value` in that field."""

    def at(place, plain=False):
        return (text if plain else carried) if place in places else "nothing"

    def work(state, runtime):
        runtime.store.put(("kept",), "key", {"held": at("store")})
        FakeListChatModel(responses=["ok"]).invoke(at("model", plain=True))
        return {"log": [at("state")], "undeclared": at("dropped")}

    def ask(state):
        interrupt(at("interrupt"))
        if "error" in places:
            raise ValueError(f"Cannot use {text!r}")

    builder = StateGraph(State).add_node("work", chain(inner=work).compile()).add_node(ask).add_edge("work", "ask")
    builder.add_conditional_edges(START, lambda state: [Send("work", {"other": at("send")})])
    given = {"other": at("input"), "value": value}
    graph = builder.compile(store=InMemoryStore())
    run = statereel.run(graph, given, context={"given": at("context")}, config={"given": at("config")})
    settings = {"context": {}, "config": {}}  # what holds an Opaque cannot be read back
    try:
        run = run.invoke(resume=at("answer", plain=True), **settings)
        run = run.edit({"messages": [at("edit", plain=True)]})
        run.edit({"messages": [at("branch", plain=True)]}, at=0)
    except statereel.Refused as refusal:
        assert "could not be saved" in str(refusal)
    with Store() as store:
        store.set_note(run.id, 0, at("note", plain=True))
        store.rename(run.id, at("name", plain=True))
    return run


def plan(seed):
    """Every place and every carrier comes up, in pairs that the seed picks."""
    chance, carriers = random.Random(seed), list(CARRIERS.values())
    return chance, {PLACES[seed % len(PLACES)], *chance.sample(PLACES, 2)}, carriers[seed % len(carriers)]


def token(chance, length=28):
    return "Zq7" + "".join(chance.choices(string.ascii_letters + string.digits, k=length - 3))


FORMS = [
    "sk-proj-{}",
    "tvly-{}",
    "Authorization: Basic {}==",
    "Authorization: Bearer {}",
    "AZURE_OPENAI_KEY={}",
    "export SERVICE_TOKEN={}",
    "credentials: {}",
    "Cookie: theme=dark; session={}",
    "https://example.test/a?page=2&token={}",
    "postgresql://me:a/{}@db/x",
    "host=db password={} user=me",
    'client = Client(api_key="{}")',
    '{{"clientSecret": "{}"}}',
    "curl -u me:{} https://example.test",
    "-----BEGIN PRIVATE KEY-----\n{}\nAbCd==\n-----END PRIVATE KEY-----",
    "npm_{}Ab3dE6gH",  # known to the rule set alone
]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_secret_planted_anywhere_is_in_no_export(seed):
    chance, places, carrier = plan(seed)
    secret = token(chance)
    text = chance.choice(FORMS).format(secret)
    run = planted_run(places | {"state"} if seed % 2 else places | {"context"}, carrier(text), text)
    assert any(secret in whole for _, whole, _ in exports(run, mask=False))
    for suffix, whole, made in exports(run):
        assert secret[:8] not in whole and secret[-8:] not in whole, suffix
        assert made.warnings == [] and (suffix in (".py", ".json") or "Masked" in made.report[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_copy_of_a_redacted_value_is_gone_or_named(seed):
    chance, places, carrier = plan(seed)
    word, number = token(chance, 9), chance.randrange(10**6, 10**7)
    value, text, trace = chance.choice(
        [
            (word, word.upper(), word),
            (number, f"pin{number}.", str(number)),
            ({f"{word}@example.com": 5}, f"{word}@example.com has 5", word),
            (f'{word} said "hello"\nand left for good', f'{word} said "hello"\nand', word),
            (Box([word]), f"({word})", word),
            (word.encode(), word, word),
            (f"{word} {word[::-1]}", f"{word[:5]}…", word[:5]),
            ("§", "under § there", "§"),
            ({"zqowner": 1}, "zqowner owes", "zqowner"),
            ("я", "буква я", "я"),
        ]
    )
    run = planted_run(places | {"state"}, carrier(text), text, value)
    for suffix, whole, made in exports(run, redact=["value"]):
        assert trace.lower() not in whole.lower() or f'"{trace}"' in "".join(made.report), suffix


# Each is stored as a patch of the version before.
HOLDERS = {
    "text": lambda text: text,
    "message": lambda text: HumanMessage(text, id="1"),
    "blob": lambda text: b"\xff" + text.encode(),
    "model": lambda text: Report(pages=[], about=text),
    "lines": lambda text: {"lines": [text, *map(str, range(1000))]},
    "number keys": lambda text: {1: text},
}


def appended(chance, page, text):
    whole = f"{page}\n{text}\n{prose(50)}"
    cuts = sorted(chance.sample(range(len(page) + 2, len(page) + len(text)), 2))
    return [page, *(whole[:cut] for cut in cuts), whole, whole + prose(300)]


def inserted_then_deleted(chance, page, text):
    at, cut = chance.randrange(len(page)), chance.randrange(1, len(text))
    return [page, *(f"{page[:at]}\n{piece}\n{page[at:]}" for piece in (text[cut:], text)), page + " end"]


def joined_by_a_deletion(chance, page, text):
    at, cut = chance.randrange(len(page)), chance.randrange(1, len(text))
    return [f"{page[:at]}\n{text[:cut]}{gap}{text[cut:]}\n{page[at:]}" for gap in (f" {prose(500, 1)} ", "")]


def only_in_the_base(chance, page, text):
    return [f"{text}\n{page}", page, page + " end"]


WITH_PATCHES = [".reel", ".html"]
HISTORIES = [appended, inserted_then_deleted, joined_by_a_deletion, only_in_the_base]
VERSION_SEEDS = range(int(os.environ.get("STATEREEL_SEEDS", len(HOLDERS) * len(HISTORIES))))


def run_through(versions, **given):
    """A run whose field `other` has each of these values in turn."""
    nodes = {f"step{n}": lambda state, value=value: {"other": value} for n, value in enumerate(versions)}
    run = statereel.run(chain(**nodes), given)
    assert any(
        run.table.nodes[ref].base for ref in run.table.reachable(s.state.get("other", "=0") for s in run.snapshots)
    )
    return run


def versions_for(seed, chance, text):
    holder, history = list(HOLDERS.values())[seed // len(HISTORIES) % len(HOLDERS)], HISTORIES[seed % len(HISTORIES)]
    return list(map(holder, history(chance, prose(chance.choice([5_000, 30_000]), seed), text)))


@pytest.mark.parametrize("seed", VERSION_SEEDS)
def test_a_secret_in_any_version_of_a_long_value_is_in_no_export(seed):
    chance = random.Random(seed)
    secret = token(chance)
    run = run_through(versions_for(seed, chance, chance.choice(FORMS).format(secret)))
    pieces = [secret[at : at + 12] for at in range(len(secret) - 11)]
    assert secret in next(exports(run, [".reel"], mask=False))[1]
    for suffix, whole, _ in exports(run, WITH_PATCHES):
        assert [piece for piece in pieces if piece in whole] == [], suffix


@pytest.mark.parametrize("seed", VERSION_SEEDS)
def test_what_any_version_of_a_redacted_value_said_is_in_no_export(seed):
    chance = random.Random(seed)
    phrase = f"{token(chance, 20)} owes {token(chance, 20)}"
    versions = versions_for(seed, chance, phrase)
    in_the_field, copied = run_through(versions, log=[f"He said {phrase}."]), run_through(versions, value=phrase)
    for run, field in ((in_the_field, "other"), (copied, "value")):
        for suffix, whole, _ in exports(run, WITH_PATCHES, redact=[field]):
            assert not any(phrase[at : at + 24] in whole for at in range(len(phrase) - 23)), suffix


@pytest.mark.parametrize("seed", range(12))
def test_cleaning_by_patches_gives_what_cleaning_each_version_whole_would(seed):
    chance, key = random.Random(seed), "sk-Abc123def456ghi789jkl"
    words = [f" {key} ", " Ada Lovelace ", '"\\\n', "é😀", prose(40), prose(700, 1)]
    versions = [prose(6000)]
    for _ in range(25):
        text, new = versions[-1], "".join(chance.choices(words, k=2))
        at = chance.choice([len(text), text.find(" table ", chance.randrange(len(text))) % (len(text) + 1)])
        versions.append(text[:at] + new + text[at:])
    data, _ = exported(run_through(versions, value="Ada Lovelace"), redact=["value"])
    expected = [text.replace(key, "[masked]").replace("Ada Lovelace", "[redacted]") for text in versions]
    assert [snapshot["values"]["other"] for snapshot in data["snapshots"][1:]] == expected


@pytest.mark.parametrize("before", [0, 5_000])
def test_a_key_that_came_token_by_token_cannot_be_put_together_from_the_writes(before):
    secret = token(random.Random(1), 40)
    text = f" use sk-{secret} now"
    tokens = [prose(before), *(text[at : at + 5] for at in range(0, len(text), 5))]
    nodes = {f"step{n}": lambda state, piece=piece: {"doc": piece} for n, piece in enumerate(tokens)}
    run = statereel.run(chain(TypedDict("Doc", {"doc": Annotated[str, operator.add]}), **nodes), {})
    assert exported(run)[0]["output"]["doc"].endswith(" use [masked] now")
    for suffix, whole, _ in exports(run):
        assert [piece for piece in tokens[3:-1] if piece in whole] == [], suffix


def test_a_long_private_key_that_came_line_by_line_is_masked_whole():
    chance = random.Random(1)
    lines = ["-----BEGIN PRIVATE KEY-----", *(token(chance, 64) for _ in range(150)), "-----END PRIVATE KEY-----"]
    run = run_through([prose(30_000) + "\n" + "\n".join(lines[:count]) for count in range(0, 161, 20)])
    for suffix, whole, _ in exports(run):
        assert not any(line[:12] in whole for line in lines[1:-1]), suffix


def test_a_value_stored_as_a_patch_of_a_redacted_one_neither_brings_it_nor_goes_with_it():
    page = prose(30_000)
    given = {"value": page + " ZEBRA lives here", "other": page + " and the rest is public"}
    run = statereel.run(chain(a=lambda state: {}), given)
    assert run.table.nodes[run.at().state["other"]].base == run.at().state["value"]
    assert not any("ZEBRA" in whole for _, whole, _ in exports(run, redact=["value"]))
    assert exported(run, redact=["other"])[0]["output"]["value"].endswith("ZEBRA lives here")


@pytest.mark.parametrize("vectors", [2, 100])
def test_the_numbers_of_redacted_vectors_go_from_texts_and_other_vectors(vectors):
    draw = random.Random(1).random
    value, own = [[draw() for _ in range(300)] for _ in range(vectors)], [draw() for _ in range(300)]
    given = {"value": value, "other": {"mixed": [*own, value[1][7]]}, "log": [f"nearest: {value[0][5]}."]}
    output = exported(statereel.run(chain(a=lambda state: {}), given), redact=["value"])[0]["output"]
    assert output["other"] == {"mixed": [*own, "[redacted]"]} and output["log"] == ["nearest: [redacted]."]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_secret_is_found_also_in_a_repr(form):
    secret = token(random.Random(form))
    for text in (form.format(secret), repr(f"line\n{form.format(secret)}\nline")):
        assert any(secret in found for found in secrets_in([text])), text


def test_a_key_in_base64_is_found():
    packed = b64encode(f"the key is npm_{token(random.Random(1), 36)} for now".encode()).decode()
    assert secrets_in([f"data: {packed}"]) == {packed}


@pytest.mark.parametrize(
    "data",
    [
        {"AZURE_OPENAI_KEY": "plain-words"},
        {"credentials": "ada:s3cret"},
        {"credentials": {"user": "ada", "value": "x9Kq2mZ7pL4vT8"}},
        {"Cookie": "session=abc; theme=dark"},
        {"headers": [["Authorization", "Basic YWRhOnMzY3IzdC1wdw=="]]},
        {"password": 123456},
        {"passphrase": "correct horse battery"},
        {"token": "a1b2c3d4"},
    ],
)
def test_a_name_gives_a_secret_away(data):
    assert len(set(named_secrets(data))) == 1


ORDINARY = [
    "def connect(password=None): return None",
    "I forgot my password: please help, please",
    "login(user, password=password, api_key=self.api_key, token=get_token())",
    "password: SecretStr\napi_key: str | None = None\nsecret: Optional[str]",
    'key = os.environ["OPENAI_API_KEY"]; password = input("Password: ") or ask("again")',
    "export OPENAI_API_KEY=$KEY or OPENAI_API_KEY=your-api-key or postgresql://user:password@host/db",
    "Use Bearer authentication. Authorization: required. The secret: nobody knows.",
    "see https://example.test:8080/people/@ada and the task-management-system-for-teams",
    {"token": "hello", "max_tokens": "4096", "cookie": "chocolate chip", "credentials": "PhD in physics"},
    {"password": {"type": "string", "description": "What the user types"}, "api_key": None},
    {"cache_key": "0cc175b9c0f1b6a831c399e269772661", "sort_key": "name"},
    *(inspect.getsource(module) for module in (argparse, cookiejar, getpass)),
    *topics.values(),
]


def test_ordinary_code_and_prose_come_out_unchanged():
    run = statereel.run(chain(a=lambda state: {}), {"log": ORDINARY})
    for (_, masked, made), (_, plain, _) in zip(exports(run), exports(run, mask=False), strict=True):
        assert masked == plain and made.report == []
    with_key = statereel.run(chain(a=lambda state: {}), {"log": ORDINARY, "other": "sk-Abc123def456ghi789jkl"})
    assert exported(with_key)[0]["output"] == {"messages": [], "log": ORDINARY, "other": "[masked]"}


def test_a_password_that_is_a_word_is_masked_in_place_and_named_elsewhere():
    given = {"value": {"password": "summer"}, "other": "db://me:summer@db", "messages": ["a fine summer day"]}
    data, made = exported(statereel.run(chain(a=lambda state: {}), given))
    assert data["output"]["value"] == {"password": "[masked]"} and data["output"]["other"] == "db://me:[masked]@db"
    assert said(data["output"]) == ["a fine summer day"] and "the field messages" in made.warnings[0]


def test_short_values_keys_and_starts_go_from_messages_and_errors(cli, tmp_path):
    quoted = "pin 731, not 17310; {'a@example.com': 5}; card 4111 1111…, or 4111 11"

    def fail(state):
        raise ValueError(quoted)

    given = {"value": 731, "other": {"a@example.com": 5}, "log": ["4111 1111 1111 1111"], "messages": [quoted]}
    run, path = statereel.run(chain(fail=fail), given), tmp_path / "out.json"
    flags = ["export", run.id, "--to", path, "--redact", "value", "--redact", "other", "--redact", "log"]
    [warning] = cli(*flags)["warnings"]
    assert '"5". It is in: the field messages from snapshot 0;' in warning and "an error" in warning
    assert "Warning: Redacted text is still" in cli.stderr
    assert cli(*flags, "--redact-text", "5")["warnings"] == []
    data = json.loads(path.read_bytes())
    left = "pin [redacted], not 17310; {'[redacted]': [redacted]}; card [redacted]…, or [redacted]"
    assert said(data["snapshots"][0]["values"]) == [left] == [data["error"]["message"]]


def test_keys_that_are_redacted_alike_keep_their_entries():
    given = {"value": ["a@example.com", "b@example.com"], "other": {"a@example.com": 1, "b@example.com": 2}}
    data, _ = exported(statereel.run(chain(a=lambda state: {}), given), redact=["value"])
    assert data["output"]["other"] == {"[redacted]": 1, "[redacted] 2": 2}


def test_names_that_hold_the_run_together_stay_and_are_named():
    run = statereel.run(chain(billing=lambda state: {"value": "billing", "messages": [asks("1")]}), {})
    data, made = exported(run, redact=["value"], texts=["name", "args", "ai"])
    assert data["snapshots"][1]["nodes"] == ["billing"] and "the name of the graph, a node" in made.warnings[0]
    assert data["output"]["messages"] == run.output["messages"]


@pytest.mark.parametrize(
    ("old", "new", "choices"),
    [
        (20, 99, ScrubOptions(redact=["value"])),
        ("sk-Abc123def456ghi789jkl20", "sk-Abc123def456ghi789jkl99", ScrubOptions()),
        ({"password": "hunter20"}, {"password": "hunter99"}, ScrubOptions()),
    ],
)
def test_an_edit_and_its_branch_are_not_named_after_what_was_left_out(old, new, choices):
    run = statereel.run(chain(a=lambda state: {"other": 1}), {"value": old})
    touched, other = run.edit({"value": new}, at=0), run.edit({"other": 7}, at=0)
    with Store() as store:
        runs = {run.id: run for run in store.load_family(run.id)}
    for branch, name in ((runs[touched.id], "…20 → …99"), (runs[other.id], "unset → 7")):
        branch.cause, branch.snapshots[1].edit = name, replace(branch.snapshots[1].edit, summary=name)
    clean = {run.id: run for run in scrubbed(list(runs.values()), choices).runs}
    assert clean[touched.id].cause == clean[touched.id].snapshots[1].edit.summary == "changed value"
    assert clean[other.id].cause == clean[other.id].snapshots[1].edit.summary == "unset → 7"


def test_a_key_that_was_cut_short_is_masked_too():
    run = statereel.run(chain(a=lambda state: {}), {"value": {"api_key": "Zq7wErTy12345uIoP"}})
    with Store() as store:
        store.rename(run.id, "Zq7wE… → …5uIoP")
    assert exported(run)[0]["name"] == "[masked]… → …[masked]"
    assert not re.search("Zq7|uIoP", "".join(whole for _, whole, _ in exports(run)))
