"""Experiments in the store, in exports and as tables."""

import re

import pandas as pd
import pytest

import statereel
from statereel.errors import Refused
from statereel.storage import Store
from tests.export.test_changed_runs import opened_elsewhere, tamper
from tests.support.exports import everything_in
from tests.support.library import NOTE
from tests.support.planted import Planted
from tests.support.providers import Reply


def test_samples_come_as_a_table_and_text_stays_text(cli, run, provider, tmp_path):
    path = tmp_path / "out.csv"
    assert "no samples" in cli.refusal("export", run.id, "--to", path)
    provider.reply = Reply('=SUM(1,2)\n"café"')
    first, _ = run.sample(3, n=2, says="CAFÉ", system="Count."), run.sample(2, n=1, whole=True)
    table = run.samples(first["id"])
    assert table[["variant", "hit"]].values.tolist() == [["original", True], ["changed", True]] * 2
    assert set(table["text"]) == {'=SUM(1,2)\n"café"'} and table["output_tokens"].sum() == 28
    for _ in range(2):
        cli("export", run.id, "--to", path)
    written = pd.read_csv(path)
    assert list(written) == list(table) and set(written["text"]) == {'\'=SUM(1,2)\n"café"'} and len(written) == 5


def test_samples_share_their_request():
    run = Planted(2_000, "one", seed=0).record()

    def size():
        with Store() as store, store.one_transaction() as db:
            query = "SELECT total(length(text) + coalesce(length(blob), 0)) FROM nodes"
            return db.execute(query).fetchone()[0] + db.execute("SELECT total(length(body)) FROM records").fetchone()[0]

    before = size()
    run.sample(n=100)
    assert size() - before < 200_000


@pytest.fixture
def experimented(run):
    branch = run.invoke(at=2, rewrite=(NOTE, "Others pay."))
    made = [run.why(3), run.sample(3, n=2, rewrite=(NOTE, "")), run.sample(whole=True, n=2, against=branch)]
    return run, made


def test_a_reel_keeps_experiments_and_names_no_code(cli, experimented, agent, provider, tmp_path, monkeypatch):
    run, made = experimented
    run.export(path := tmp_path / "out.reel")
    opened = opened_elsewhere(path, monkeypatch)
    without_files = [
        item | {"causes": [cause | {"file": None, "line": None} for cause in item["causes"]]} for item in made[:1]
    ]
    assert cli("experiments", opened.id) == [*without_files, *made[1:]]
    provider.requests.clear()
    branch = opened.invoke(sample=(made[2]["id"], 1))
    assert branch.status == "done" and branch.invocations[-1].foreign and not branch.invocations[-1].target
    with pytest.raises(Refused, match="came from a file"):
        opened.sample(add_to=made[1]["id"], n=3, graph=agent)
    assert provider.requests == []
    monkeypatch.setenv("STATEREEL_HOME", str(tmp_path / "home"))
    for spoil in (
        lambda items: items[0]["samples"][-1].update(left_out=[0, 10**12]),
        lambda items: items[0]["conclusion"].update(causes=[]),
        lambda items: items[0]["conclusion"].update(with_cause={"hits": 3, "samples": 1}),
        lambda items: items[2]["variants"][1].update(run="r0"),
        lambda items: items[2]["samples"][0]["graph_run"]["snapshots"][0].update(index=0),
    ):
        run.export(path)
        tamper(path, lambda item, spoil=spoil: spoil(item["experiments"]), position=0)
        with pytest.raises(Refused, match="damaged"):
            statereel.load(path)


@pytest.mark.parametrize("suffix", [".reel", ".html", ".json", ".csv"])
def test_redaction_reaches_causes_and_samples(cli, experimented, provider, tmp_path, suffix):
    run, _ = experimented
    provider.reply = Reply("A private paraphrase")
    run.sample(2, n=1, whole=True, says="private paraphrase")
    run.export(path := tmp_path / f"out{suffix}", redact=["messages"])
    assert re.findall(r"Loyal|never pay|paraphrase|You owe", everything_in(path)) == []
    if suffix == ".reel":
        listed = cli("experiments", statereel.load(path).id)
        assert [item["kind"] for item in listed] == ["why", "sample", "sample", "sample"]
        assert listed[0]["verdict"] == "found" and listed[3]["variants"][0]["hits"] == 1


def test_an_export_holds_nothing_of_an_unrelated_run(run, agent, tmp_path):
    other = statereel.run(agent, prompt="A secret of another reader")
    run.sample(3, n=1, against=other)
    [report] = run.export(path := tmp_path / "out.reel")
    assert "Left out 1 experiment" in report and "another reader" not in everything_in(path)
