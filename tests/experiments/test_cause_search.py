"""Finding the sentences that bring a reply about."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from statereel.errors import Refused
from statereel.model.request_changes import changed_request
from statereel.model.request_parts import RequestData
from statereel.model.request_sentences import RequestSentences, texts_without
from tests.support.library import NOTE, Librarian
from tests.support.planted import Planted
from tests.support.providers import Reply


def test_the_sentence_is_found_confirmed_and_traced_to_its_node(cli, run, provider, effects):
    found = cli("why", run.id, "--at", 3)
    [cause] = found["causes"]
    assert (found["verdict"], found["combined"], found["calls"]) == ("found", None, len(provider.requests))
    result = run.snapshots[2].values["messages"][-1]["id"]
    assert cause | {"kind": "message", "text": NOTE, "message_id": result, "at": 2, "node": "tools"} == cause
    confirming = run.samples().query("confirming")
    assert len(confirming) == found["with"]["samples"] + found["without"]["samples"]
    assert found["with"]["hits"] == confirming["hit"].sum() > 0 == found["without"]["hits"]
    assert effects() == ["look_up", "waive"] and run.samples()["error"].isna().all()
    command = cli.text("experiments", run.id, found["id"]).partition("without it: ")[2].splitlines()[0]
    provider.reply = Librarian([5])
    assert cli(*shlex.split(command)[1:])["output"]["messages"][-1]["content"] == "You owe $5."


@pytest.mark.parametrize(("sentence", "kind"), [("You work at a library.", "system"), ("Use it first.", "tool")])
def test_a_cause_in_the_code_comes_with_its_line(run, provider, agent, sentence, kind):
    provider.reply = lambda request: Reply("Sorry!" if sentence in json.dumps(request.body) else "Hello.")
    [cause] = run.why(3, says="sorry")["causes"]
    assert (cause["kind"], cause["text"], cause["at"]) == (kind, sentence, None)
    with open(agent.rpartition(":")[0]) as file:
        assert sentence in file.readlines()[cause["line"] - 1]


@pytest.mark.parametrize("kind", ["one", "all", "any", "none"])
def test_noise_and_pairs_are_handled(kind):
    planted = Planted(100, kind, seed=1_000)
    found = planted.record().why(calls="waive")
    assert planted.is_right(found), found
    assert found["verdict"] == ("none" if kind == "none" else "found") and found["calls"] <= 200


def test_a_behaviour_that_never_shows_again_costs_twenty_calls():
    found = Planted(30, "none", 0, rates=(0, 0)).record().why(calls="waive")
    assert (found["verdict"], found["calls"], found["causes"]) == ("rare", 20, [])


def test_a_search_that_ran_out_of_budget_names_nothing_and_continues_with_more():
    planted = Planted(300, "one", seed=1_000)
    run = planted.record()
    short = run.why(calls="waive", budget=24)
    assert (short["verdict"], short["calls"], short["causes"]) == ("undecided", 24, [])
    longer = run.why(calls="waive")
    assert longer["id"] == short["id"] and planted.is_right(longer)


def test_a_message_whose_every_sentence_is_enough_is_named_whole(run, provider):
    provider.reply = lambda request: Reply("Blank." if request.turns[-1].text == "…" else "Read.")
    found = run.why(3, says="Read")
    assert [cause["text"] for cause in found["causes"]] == [f"The fee is $5. {NOTE} Two books are on hold."]
    assert "as a whole" in found["summary"]


def test_the_question_is_kept_unless_asked(run, provider):
    provider.reply = lambda request: Reply("Five." if "owe" in request.turns[1].text else "Pardon?")
    kept = run.why(3, says="five")
    assert kept["verdict"] == "none" and "question" in kept["summary"]
    assert [cause["text"] for cause in run.why(3, says="five", with_question=True)["causes"]] == ["What do I owe?"]
    with pytest.raises(Refused, match="cut at random"):
        run.invoke(sample=(kept["id"], 0))


def split(text):
    request = RequestData([{"type": "tool", "id": "t", "content": text}])
    sentences = RequestSentences(request)
    return request, sentences, [sentences.cause([number]).text for number in range(len(sentences))]


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Ask Dr. Li, e.g. by mail. It costs $1.50! Sure?", ["Ask Dr. Li, e.g. by mail.", "It costs $1.50!", "Sure?"]),
        (
            "# Rules\r\n1. Be kind\r\n- never lie. be brief.\r\n---",
            ["# Rules", "1. Be kind", "- never lie.", "be brief."],
        ),
        ("He is 5. She said “go.” Done.", ["He is 5.", "She said “go.”", "Done."]),
        ("请付款。谢谢！好吗？", ["请付款。", "谢谢！", "好吗？"]),
        (f"{'word ' * 12}and\n  goes on. Next.", [f"{'word ' * 12}and\n  goes on.", "Next."]),
        ("Twice. Once. Twice.", ["Twice.", "Once."]),
        (
            json.dumps(
                {"vip": True, "fee": 5, "note": 'Said "hi". Never pays.\nCafé open', "tags": ["old"], "x": None}
            ),
            ['"vip": true', '"fee": 5', 'Said "hi".', "Never pays.", "Café open", "old"],
        ),
    ],
)
def test_a_text_is_cut_where_a_reader_would(text, sentences):
    assert split(text)[2] == sentences


TEXTS = st.text(st.sampled_from('ab .!\n\r"\\é。😀:{'), max_size=30)
DATA = st.recursive(
    st.none() | st.integers() | st.booleans() | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner)
)


@given(st.dictionaries(TEXTS, DATA, max_size=4), st.booleans(), st.randoms(use_true_random=False))
def test_json_stays_json_with_the_same_keys(data, is_ascii, chance):
    request, sentences, _ = split(json.dumps(data, ensure_ascii=is_ascii))
    left_out = [number for number in range(len(sentences)) if chance.random() < 0.5]
    cut = changed_request(request, [sentences.change_without(left_out)]).messages[0]["content"]
    assert list(json.loads(cut)) == list(data)


@given(TEXTS)
def test_leaving_a_cause_out_gives_the_text_that_was_tested(text):
    request, sentences, _ = split(text)
    for number in range(len(sentences)):
        cut = changed_request(request, [sentences.change_without([number])]).messages[0]["content"]
        assert cut.strip() and cut != text
        assert texts_without(request, [sentences.cause([number])]) == {("t", 0): cut}
