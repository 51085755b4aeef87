"""Sending one request many times, comparing variants, and what that may cost."""

import itertools
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import psutil
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from scipy.stats import fisher_exact

import statereel
from statereel.errors import Refused
from statereel.storage import Store
from tests.support.kills import is_gone, until
from tests.support.library import NOTE, Librarian
from tests.support.paths import SAMPLES
from tests.support.providers import Failure, Providers, Reply


def outcomes(variant):
    return {outcome["label"]: outcome["count"] for outcome in variant["outcomes"]}


def stored(run):
    with Store() as store:
        return store.experiments(run.id)


def test_samples_are_grouped_and_no_tool_runs(cli, run, provider, effects):
    provider.reply = Librarian([5, 5, 4, None])
    found = cli("sample", run.id, "--at", 3, "-n", 12, "--calls", "waive")
    [variant] = found["variants"]
    assert (found["calls"], found["p_value"], len(provider.requests)) == (12, None, 12)
    assert (variant["name"], variant["samples"], variant["failed"], variant["hits"]) == ("original", 12, 0, 9)
    assert variant["interval"] == pytest.approx([0.468, 0.911], abs=0.001)
    assert outcomes(variant) == {"waive(fee=5)": 6, "waive(fee=4)": 3, "no tool call": 3}
    assert "At most 12 model calls" in cli.stderr
    assert effects() == ["look_up", "waive"] and len(cli("runs")) == 1
    assert {(request.key, request.body["model"]) for request in provider.requests} == {("own-key", "own")}
    by_text = cli("experiments", run.id, found["id"], "--group-by", "text")
    assert outcomes(by_text["variants"][0]) == {"no text": 9, "You owe $5.": 3}
    assert "9 of 12" in cli.text("experiments", run.id)
    untested = cli("sample", run.id)["variants"][0]
    assert (untested["hits"], untested["interval"], outcomes(untested)) == (None, None, {"It is waived.": 10})


def test_a_change_is_compared_in_turn_and_limits_set_the_exit_status(cli, run, provider):
    provider.reply, arguments = Librarian([5]), ["sample", run.id, "--at", 3, "--rewrite", NOTE, "", "--calls", "waive"]
    found = cli(*arguments, "--parallel", 1)
    assert [NOTE in request.turns[-1].text for request in provider.requests] == [True, False] * 10
    assert [(item["name"], item["hits"]) for item in found["variants"]] == [("original", 10), ("changed", 0)]
    assert found["p_value"] == pytest.approx(fisher_exact([[10, 0], [0, 10]]).pvalue)
    assert "more than chance" in found["summary"] and "less often" in found["summary"]
    cli(*arguments, "-n", 2, "--at-most", 0.5, status=1)
    assert "“original” calls waive in 2 of 2 samples, which is more than the limit of 0.5" in cli.stderr
    assert len(cli(*arguments, "-n", 2, "--at-most", 0, "--only-changed")["variants"]) == 1
    cli(*arguments, "-n", 2, "--at-least", 0.5, "--only-changed", status=1)
    with pytest.raises(AssertionError, match="more than the limit"):
        run.sample(3, n=2, calls="waive", at_most=0.1)


def test_an_unclear_difference_says_how_many_more_samples_would_tell(cli, run, provider):
    before, after = Librarian([5, 5, 5, None, None]), Librarian([5, None, None, None, None])
    provider.reply = lambda request: (after if "wordy" in request.system else before)(request)
    first = run.sample(3, rewrite=("brief", "wordy"))
    assert (first["p_value"], first["summary"]) == (None, None)
    assert f"--add-to {first['id']} --calls waive" in cli.text("experiments", run.id, first["id"])
    tested = run.sample(add_to=first["id"], calls="waive")
    assert len(provider.requests) == 20 and "could be chance" in tested["summary"]
    assert tested["samples_wanted"] == 28  # Fleiss's table gives 27.1 for 60% against 20%
    more = run.sample(add_to=first["id"], n=tested["samples_wanted"])
    assert (more["id"], len(provider.requests)) == (first["id"], 56) and more["p_value"] < 0.05
    same = run.sample(3, n=4, rewrite=("library", "school"), says="never said")
    assert "no difference" in same["summary"] and "49 points" in same["summary"]


def test_another_model_is_compared_and_each_key_stays_with_its_server(run, provider, monkeypatch):
    monkeypatch.setenv("STATEREEL_API_KEY", "for-the-named-one")
    with Providers(Reply("No.")) as second, Providers(Reply("Nor I.")) as third:
        found = run.sample(3, n=3, model="m", base_url=f"{second.url}/v1")
        assert outcomes(found["variants"][1]) == {"no tool call": 3}
        assert [request.key for request in provider.requests] == ["own-key"] * 3
        branch = run.invoke(at=2, model="m", base_url=f"{second.url}/v1")
        second.requests.clear()
        branch.sample(n=2, model="m", base_url=f"{third.url}/v1")
        assert [request.key for request in third.requests] == ["for-the-named-one"] * 2
        assert len(second.requests) == 2 and all(request.key != "for-the-named-one" for request in second.requests)
        run.sample(3, n=1, model="m", base_url=f"{third.url}/v1", rewrite=("brief", "wordy"), for_both=True)
        assert (len(third.requests), len(provider.requests)) == (4, 3)


def test_another_branch_is_compared(run, provider):
    result = run.snapshots[2].values["messages"][-1]["id"]
    branch = run.edit(at=2, replace=(result, "The fee is $5.")).invoke()
    provider.reply = Librarian([5])
    found = run.sample(3, n=6, against=branch, calls="waive")
    assert [(item["name"], item["hits"]) for item in found["variants"]] == [("original", 6), ("branch", 0)]
    with pytest.raises(Refused, match=r"no model call that corresponds.*--against-at"):
        run.sample(5, against=branch)


def test_an_opened_conversation_is_sampled_on_a_named_model(cli, provider):
    [opened] = cli("open", SAMPLES / "openai.json")
    provider.reply = Reply("Twenty.")
    assert "Name a model" in cli.refusal("sample", opened["id"])
    found = cli("sample", opened["id"], *provider.flags, "-n", 2, "--says", "TWENTY", "--system", "Be brief.")
    assert [(item["name"], item["hits"]) for item in found["variants"]] == [("original", 2), ("changed", 2)]


def test_no_cache_answers(run, provider):
    set_llm_cache(InMemoryCache())
    try:
        run.sample(3, n=4, parallel=1)
        run.sample(2, n=4, whole=True)
    finally:
        set_llm_cache(None)
    assert sum(len(request.turns) == 4 for request in provider.requests) == 8


def test_the_graph_continues_from_a_sample_without_asking_the_model_again(cli, run, provider, effects):
    provider.reply = Librarian([4, None])
    found = run.sample(3, n=2, parallel=1, rewrite=("brief", "wordy"))
    provider.requests.clear()
    refusing = cli("continue", run.id, "--sample", found["id"], 1)
    assert (refusing["status"], refusing["parent"]["at"]) == ("done", 2) and provider.requests == []
    [call] = cli("show", refusing["id"], "--at", 3)["calls"]
    assert (call["answered"], call["response"]["content"]) == ("sampled", "You owe $5.")
    assert "wordy" in call["request"]["messages"][0]["content"]
    waiving = run.invoke(sample=(found["id"], 0))
    assert waiving.error.type == "ReplayMiss" and effects() == ["look_up", "waive"]
    assert waiving.invoke(on_miss="live").output["messages"][-1]["content"] == "It is waived."
    assert statereel.load(refusing["id"]).replay().report == ""
    assert "numbered from 0" in cli.refusal("continue", run.id, "--sample", found["id"], 9)


CHECKS = """
def is_generous(reply):
    return any(call["args"]["fee"] > 4 for call in reply.tool_calls)

def has_a_slip(reply):
    return reply.tool_calls[0]["args"]["fee"] > 4

def always_raises(reply):
    raise KeyError("oops")

def returns_nothing(reply):
    assert reply
"""


def test_a_function_tests_the_samples_and_a_mistake_in_it_costs_little(cli, run, provider, write):
    checks, arguments = write("checks.py", CHECKS), ["sample", run.id, "--at", 3, "-n", 6, "--parallel", 1, "--check"]
    for name, said in (
        ("always_raises", "KeyError: 'oops'"),
        ("returns_nothing", "True or False"),
        ("no", "no function"),
    ):
        assert said in cli.refusal(*arguments, f"{checks}:{name}")
    assert "file.py:function" in cli.refusal(*arguments, checks)
    assert provider.requests == [] and stored(run) == []
    provider.reply = Librarian([5, 4, None])
    assert "line 6" in cli.refusal(*arguments, f"{checks}:has_a_slip") and len(provider.requests) == 3
    time.sleep(0.01)
    checks.write_text(CHECKS + "has_a_slip = is_generous\n")
    found = cli(*arguments, f"{checks}:has_a_slip")
    assert (found["variants"][0]["hits"], len(provider.requests), len(stored(run))) == (2, 6, 1)
    assert run.sample(3, n=3, check=lambda reply: reply.type == "ai")["variants"][0]["hits"] == 3


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["sample", "--at", 2], "No model was called at snapshot 2"),
        (["sample", "-n", 10**9], "from 1 to 1,000"),
        (["sample", "-n", 0], "from 1 to 1,000"),
        (["sample", "--calls", "wave"], "Did you mean 'waive'"),
        (["sample", "--calls", "waive", "--says", "x"], "Give one test"),
        (["sample", "--says", " "], "Give one test"),
        (["sample", "--at-most", 0.5], "Add --calls"),
        (["sample", "--at-most", 50, "--says", "x"], "--at-most"),
        (["sample", "--rewrite", "absent", "x"], "nothing to replace"),
        (["sample", "--whole", "--at", 5], "Nothing is next"),
        (["sample", "--add-to", "x0"], "no experiment"),
        (["sample", "--against", "r0"], "r0"),
        (["why"], "say what to look for"),
        (["why", "--at", 3, "--budget", 3], "budget must be"),
    ],
)
def test_bad_input_is_refused_before_any_call(cli, run, provider, arguments, said):
    assert said in cli.refusal(arguments[0], run.id, *arguments[1:])
    assert provider.requests == []


@pytest.mark.parametrize("command", [["sample", "-n", 100], ["why", "--at", 3], ["sample", "--whole", "-n", 100]])
@pytest.mark.parametrize(("status", "calls"), [(401, 1), (400, 3), (500, 3)])
def test_a_model_that_always_fails_is_given_up_early(cli, run, provider, command, status, calls):
    provider.reply = Failure(status, "It is broken", retry_after=0)
    found = cli(command[0], run.id, *command[1:], status=1)
    assert (len(provider.requests), found["status"]) == (calls, "failed")
    assert cli.stderr.count("It is broken") == 1


def test_a_failed_call_is_no_outcome(run, provider):
    replies = itertools.cycle([Reply("Yes."), Failure(400, "Filtered"), Reply("No.")])
    provider.reply = lambda request: next(replies)
    found = run.sample(3, n=9, says="yes", parallel=1)
    variant = found["variants"][0]
    assert (found["status"], variant["samples"], variant["failed"], variant["hits"]) == ("done", 6, 3, 3)


@pytest.mark.parametrize("whole", [False, True])
def test_nothing_is_sent_while_the_provider_asks_for_a_pause(run, provider, whole):
    times = []

    def limited(request):
        times.append(time.monotonic())
        return Failure(429, "Slow down", retry_after=1) if len(times) == 2 else Reply("Fine.")

    provider.reply = limited
    found = run.sample(2 if whole else 3, n=4, parallel=1, whole=whole)
    assert (found["calls"], found["variants"][0]["failed"], len(times)) == (4, 0, 5)
    assert times[2] - times[1] >= 1


def test_a_few_calls_are_made_at_once(run, provider):
    lock, together, seen = threading.Lock(), threading.Event(), {"now": 0, "most": 0, "all": 0}

    def counting(request):
        with lock:
            seen.update(now=seen["now"] + 1, most=max(seen["most"], seen["now"] + 1), all=seen["all"] + 1)
            must_wait = seen["all"] > 3
            if seen["now"] == 4:
                together.set()
        assert not must_wait or together.wait(30)
        with lock:
            seen["now"] -= 1
        return Reply("Fine.")

    provider.reply = counting
    assert run.sample(3, n=20)["variants"][0]["samples"] == 20
    assert seen["most"] == 4


def hanging_after(count, answer):
    calls = itertools.count(1)

    def reply(request):
        given = answer(request)
        given.hang = "before" if next(calls) > count else None
        return given

    return reply


def started(*arguments):
    command = [sys.executable, "-m", "statereel", *map(str, arguments)]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits it as ignored
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c)


@pytest.mark.parametrize(
    ("arguments", "total"),
    [(["sample", "--at", 3, "-n", 8], 8), (["sample", "--whole", "--at", 0, "-n", 3], 9), (["why", "--at", 3], None)],
)
def test_the_same_command_continues_after_a_kill_and_pays_for_nothing_twice(cli, run, provider, arguments, total):
    arguments = [arguments[0], run.id, *arguments[1:], "--parallel", 1]
    provider.reply = hanging_after(5, Librarian([5]))
    with started(*arguments) as process:
        assert provider.hanging.wait(60)
        workers = psutil.Process(process.pid).children()
        process.kill()
    until(lambda: all(map(is_gone, workers)))
    [killed] = stored(run)
    assert (killed.status, killed.model_calls) == ("stopped", 5)
    provider.reply = Librarian([5])
    provider.requests.clear()
    found = cli(*arguments)
    assert (found["id"], found["status"], found["calls"]) == (killed.id, "done", total or found["calls"])
    assert len(provider.requests) == found["calls"] - 5 and "Continuing" in cli.stderr
    assert cli(*arguments)["id"] != killed.id


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_keeps_the_replies_that_are_on_their_way(cli, run, provider):
    provider.reply = hanging_after(3, Librarian())
    with started("sample", run.id, "--at", 3, "-n", 50) as process:
        until(lambda: len(provider.requests) == 7)
        process.send_signal(signal.SIGINT)
        until(lambda: "on their way" in process.stderr.readline())
        time.sleep(0.3)
        provider.release()
        assert "--add-to" in process.communicate()[1]
    [stopped] = stored(run)
    assert (process.returncode, stopped.status, len(stopped.samples), len(provider.requests)) == (1, "stopped", 7, 7)
    provider.reply = Librarian()
    assert cli("sample", run.id, "--at", 3, "-n", 2, "--fresh")["id"] != stopped.id
