"""Graphs written after public bug reports, and after the documentation's idioms. docs/findings.md has the method."""

import importlib.util
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver

import statereel
from tests.support.paths import TESTS

FOUND = {
    "agent_feedback": "mutated-in-place",
    "airport_code": "not-stored",
    "album_captions": "conflicting-writes",
    "article_assembly": "join-ran-twice",
    "article_publishing": "join-ran-twice",
    "balance_tool": "state-not-injected",
    "billing_handoff": "orphan-tool-result",
    "city_forecast": "hidden-field",
    "desk_handoff": "write-lost",
    "device_branches": "write-lost",
    "dialogue_history": "applied-twice",
    "extraction_review": "router-beside-edge",
    "formatted_chat": "write-lost",
    "history_cleanup": "remove-not-applied",
    "home_assistant_turns": "history-resent",
    "letter_review": "pause-abandoned",
    "member_shipping": "state-not-injected",
    "nested_parcel_scans": "list-doubled",
    "order_lookup": "dropped-key",
    "order_pricing": "dropped-key",
    "oven_stages": "write-lost",
    "packing_list": "default-ignored",
    "parallel_retry": "conflicting-writes",
    "parcel_events": "list-doubled",
    "project_files": "state-not-injected",
    "refund_approval": "resume-ignored",
    "report_revision": "history-wiped",
    "research_rounds": "endless-loop",
    "scale_reading": "invalid-state",
    "score_adjustment": "reducer-skipped",
    "screen_stack": "wrong-type",
    "script_variables": "not-serializable",
    "search_path_map": "unknown-destination",
    "shipment_retry": "dead-end",
    "slug_pipeline": "missing-field",
    "ticket_triage": "goto-beside-edge",
    "travel_advisers": "unanswered-tool-call",
    "trip_questions": "resume-ignored",
}
FOUND_AND_CURED = {
    "bakery_orders": "unanswered-tool-call",
    "bakery_planner": "applied-twice",
    "bicycle_workshop": "goto-beside-edge",
    "empty_reply_kept": "request-refused",
    "ferry_desk": "task-not-sent",
    "language_tutor": "history-resent",
    "lease_review": "request-too-large",
    "marina_berths": "hidden-field",
    "museum_guide": "request-refused",
    "museum_labels": "conflicting-writes",
    "orchard_bulletin": "join-ran-twice",
    "parcel_tracker": "request-refused",
    "picture_framer": "resume-ignored",
    "results_fill_context": "request-too-large",
    "revisions_unbounded": "endless-loop",
    "river_gauges": "unanswered-tool-call",
    "sibling_tool_twice": "node-ran-again",
    "subgraph_forgets": "subgraph-forgets",
    "summary_placeholder": "task-not-sent",
    "tide_almanac": "unanswered-tool-call",
    "two_users_one_thread": "thread-shared",
    "wedding_quotes": "write-lost",
    "wrapper_writes_sandbox": "conflicting-writes",
}
NOT_FOUND = {
    "allotment_diary": "the cache does hit, and only a later block is written in vain",
    "choir_channel": "a note at the end of each request is also a sound idiom",
    "cottage_appraisal": "its twin removes the user's message too, and says it in other words",
    "orchard_survey": "nothing checks what a summary is made from",
    "pottery_kiln": "the argument is replaced inside the tool, after it was recorded",
    "discount_approval": "a second answer at one checkpoint makes a branch, which does not record that it was ignored",
    "two_turn_chat": "calls with no thread are separate runs",
}


def loaded(path):
    spec = importlib.util.spec_from_file_location(f"report_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def findings_of(program):
    with statereel.record() as recording:
        program()
    assert recording.runs
    return [finding for run in recording.runs for finding in run.findings]


def recorded(path):
    """Its `main` asserts the symptom, or for a sound graph the right result."""
    return findings_of(loaded(path).main)


def play(module, fixed):
    if hasattr(module, "main"):
        return module.main(fixed)
    graph = (module.fixed if fixed else module.graph).copy({"checkpointer": InMemorySaver()})
    with suppress(*[] if fixed else [Exception]):
        return module.drive(graph, {"configurable": {"thread_id": "t"}})


def named(pattern):
    return [pytest.param(path, id=path.stem) for path in sorted(TESTS.glob(pattern))]


@pytest.mark.parametrize("path", named("bugs/reported/*.py"))
def test_a_reported_bug_is_found(path):
    codes = [finding.code for finding in recorded(path)]
    assert "check-failed" not in codes
    assert path.stem in NOT_FOUND or FOUND[path.stem] in codes


@pytest.mark.parametrize("path", [*named("bugs/twins/*.py"), *named("bugs/scored/*.py")])
def test_a_reported_bug_is_found_and_its_mended_twin_gets_nothing(path):
    module = loaded(path)
    faulty, mended = ([item.code for item in findings_of(lambda at=at: play(module, at))] for at in (False, True))
    assert "check-failed" not in faulty and (path.stem in NOT_FOUND or FOUND_AND_CURED[path.stem] in faulty)
    # In that report the model repeats a call with or without the bug, which is in the warning about it.
    assert mended == (["repeated-tool-call"] if path.stem == "parcel_tracker" else [])


def test_a_middleware_that_writes_a_field_is_named_by_its_own_line():
    module = loaded(TESTS / "bugs" / "twins" / "wrapper_writes_sandbox.py")
    [finding] = findings_of(lambda: play(module, False))
    assert Path(module.__file__).read_text(encoding="utf-8").splitlines()[finding.line].startswith("def note_sandbox")


@pytest.mark.parametrize("path", named("sound_graphs/idioms/*.py"))
def test_a_documented_idiom_gets_no_error_and_no_warning(path):
    found = recorded(path)
    assert [item for item in found if item.severity != "note" or item.code == "check-failed"] == []
