"""Patches and models in exports: they come through whole, and a reel with an unsound one is refused."""

import gzip
import json
from base64 import b64encode

import ormsgpack
import pytest

import statereel
from components.reducer_values import Literals
from statereel.base import limits
from statereel.codec.typed_values import evaluate
from statereel.importers.reel_reader import checked_table
from statereel.model.json_text import dumps
from statereel.model.reel_format import ReelNode, checksum
from statereel.model.values import Values
from tests.export.test_exports import script_state
from tests.support import growing
from tests.support.graphs import last
from tests.support.paths import FORMATS

FIXTURE = FORMATS / "reel-2-patched.reel"
GRAPH = "tests.support.growing:graph"


def read(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).split(b"\n")]


def with_nodes(tmp_path, change):
    header, body = read(FIXTURE)
    change(body["nodes"])
    text, path = dumps(body).encode(), tmp_path / "changed.reel"
    path.write_bytes(gzip.compress(dumps(header | {"sha256": checksum(text)}).encode() + b"\n" + text))
    return path


@pytest.mark.parametrize("is_new", [False, True], ids=["the fixture", "a new one"])
def test_a_reel_with_patches_and_models_opens_whole_and_continues(cli, tmp_path, is_new):
    recorded, path = statereel.run(GRAPH, {}), tmp_path / "new.reel" if is_new else FIXTURE
    assert recorded.export(tmp_path / "new.reel") == []
    nodes = read(path)[1]["nodes"].values()
    assert {node[0] for node in nodes if node[5]} == {"json", "object"}
    assert ["dict", "Report"] in [node[:3:2] for node in nodes]
    run = statereel.load(cli("open", path)[0]["id"])
    assert [snapshot.values for snapshot in run.snapshots] == [snapshot.values for snapshot in recorded.snapshots]
    assert run.invoke(at=4, graph=GRAPH).output == recorded.output


def test_a_model_of_a_class_that_the_graph_does_not_name_is_not_built(cli, tmp_path):
    def rename(nodes):
        for node in nodes.values():
            if node[:3:2] == ["dict", "Report"]:
                node[1:3] = dumps([*json.loads(node[1])[:2], "argparse"]), "Namespace"

    [run] = cli("open", with_nodes(tmp_path, rename))
    failed = statereel.load(run["id"]).invoke(at=5, graph=GRAPH)
    assert failed.error.message == "'dict' object has no attribute 'sources'"


def leaf(value, kind="json"):
    return [kind, dumps(value), "", None, None]


def patch(parts, base="#hello", size=7, opening='"', blob=None, kind="json"):
    return [kind, dumps([opening, size, parts]), "", blob and b64encode(ormsgpack.packb(blob)).decode(), None, base]


def listed(*parts, base=None, length=None):
    return leaf([base, length or len(parts), parts], "list")


SOUND = {
    "#hello": leaf("Hello"),
    "#bytes": ["object", "{}", "bytes", b64encode(b"bytes:abcd").decode(), None],
    "#keys": listed('="a"'),
    "#values": listed("=1"),
    "#longer": patch([[0, 6], ', world"'], size=14),
    "#edited": patch([[0, 2], "a", [3, 7]]),
    "#more": patch([[0, 2]], "#bytes", size=2, opening="{", blob=[[0, 10], b"e"], kind="object"),
    "#model": ["dict", dumps(["#keys", "#values", "app"]), "Model", None, None],
}


def multiplying(first, following, count):
    return {"#0": first} | {f"#{n + 1}": following(f"#{n}", n) for n in range(count)}


UNSOUND = {
    "past the base's end": {"#x": patch([[0, 8]], size=8)},
    "a negative start": {"#x": patch(['"', [-6, 7]], size=14)},
    "a backward range": {"#x": patch([[0, 7], [3, 2], " "])},
    "a fraction": {"#x": patch([[0, 6.0], '"'])},
    "parts that are no list": {"#x": patch('"Hello"')},
    "its own base": {"#x": patch([[0, 7]], "#x")},
    "a cycle": {"#x": patch([[0, 7]], "#y"), "#y": patch([[0, 7]], "#x")},
    "a list for a base": {"#x": patch([[0, 7]], "#keys", opening="[")},
    "a short value for a base": {"#x": patch([[0, 7]], '="Hello"')},
    "a list with a leaf's base": {"#x": [*listed("=1"), "#hello"]},
    "an addition that is no text": {"#x": patch([[0, 6], '\\"'], size=8)},
    "an edit that makes no JSON": {"#x": patch([[0, 2], '"', [3, 7]])},
    "a false opening": {"#x": patch([[0, 2], "a", [3, 7]], opening="[")},
    "an addition's false opening": {"#x": patch([[0, 6], '!"'], size=8, opening="[")},
    "too small a size": {"#x": patch([[0, 7]], size=6)},
    "too large a size": {"#x": patch([[0, 7]], size=29)},
    "a message that is none": {"#x": patch([[0, 2]], "#bytes", size=2, opening="{", kind="message")},
    "past the blob's end": {"#x": patch([[0, 2]], "#bytes", size=2, opening="{", blob=[[0, 11]], kind="object")},
    "text in a blob": {"#x": patch([[0, 2]], "#bytes", size=2, opening="{", blob=["ab"], kind="object")},
    "more keys than values": {"#x": leaf(["#keys", "=[]"], "dict")},
    "a number for a key": {"#x": leaf(["#values", "#values"], "dict")},
    "a number among kept keys": {"#k": listed([0, 1], base="#values"), "#x": leaf(["#k", "#values"], "dict")},
    "a module that is no name": {"#x": ["dict", dumps(["#keys", "#values", 5]), "Model", None, None]},
    "a module and no class": {"#x": leaf(["#keys", "#values", "app"], "dict")},
    "a list's false length": {"#x": listed("=1", length=2)},
    "a leaf for a list's base": {"#pair": leaf([0, 5]), "#x": listed([0, 1], base="#pair")},
    "a text that doubles": multiplying(
        leaf("abcd"),
        lambda base, n: patch(['"', *[[1, 4 * 64**n + 1]] * 64, '"'], base, size=4 * 64 ** (n + 1) + 2),
        4,
    ),
    "a blob that doubles": multiplying(
        SOUND["#bytes"], lambda base, n: patch([[0, 2]], base, 2, "{", [[0, 10 * 2**n]] * 2, "object"), 30
    ),
    "lists that double": multiplying(listed("=1"), lambda base, n: listed(base, base), 40),
    "lists without end": multiplying(listed("=1"), lambda base, n: listed(base), limits.JSON_NESTING),
}


def test_sound_nodes_are_read():
    table = checked_table({ref: ReelNode(*node) for ref, node in SOUND.items()})
    assert [table.view(ref) for ref in ("#longer", "#edited", "#model")] == ["Hello, world", "Hallo", {"a": 1}]
    assert table.blob("#more") == b"bytes:abcde"


@pytest.mark.parametrize("fault", UNSOUND)
def test_a_reel_with_an_unsound_node_is_refused(cli, tmp_path, fault):
    path = with_nodes(tmp_path, lambda nodes: nodes.update(SOUND | UNSOUND[fault]))
    assert "damaged or was altered" in cli.refusal("open", path)


def test_checking_does_not_build_every_version(monkeypatch):
    built, text = [], Values.text
    monkeypatch.setattr(Values, "text", lambda table, ref: (built.append(len(made := text(table, ref))), made)[1])
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100_000)
    nodes = multiplying(leaf("a" * 9_998), lambda base, n: patch([[0, 50], "b", [51, 10_000]], base, size=10_000), 300)
    checked_table({ref: ReelNode(*node) for ref, node in nodes.items()})
    assert 100_000 < sum(built) < 300_000


def test_a_large_model_is_written_as_its_class_in_a_script_and_for_the_reducers_page(tmp_path):
    report = growing.Report(sources=[growing.Source(growing.page(n), growing.date(2020, 1, 1)) for n in range(5)])
    run = statereel.run(GRAPH, {})
    literals = Literals(run.table)
    text = literals.ref(run.at().state["report"])
    own = {"Report": growing.Report, "Source": growing.Source}
    assert evaluate(text, "It", own) == growing.graph.invoke({})["report"] and literals.has_own_classes
    run = statereel.run(GRAPH, {"turns": 5, "report": report})
    texts = [source["text"] for source in last(run)["report"]["sources"]]
    assert [source["text"] for source in script_state(run, tmp_path)["report"]["sources"]] == texts
