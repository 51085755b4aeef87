"""Graphs written after public bug reports, and after the documentation's idioms. docs/findings.md has the method."""

import importlib.util
import sys

import pytest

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
NOT_FOUND = {
    "discount_approval": "a second answer at one checkpoint makes a branch, which does not record that it was ignored",
    "two_turn_chat": "calls with no thread are separate runs",
}


def recorded(path):
    """Its `main` asserts the symptom, or for a sound graph the right result."""
    spec = importlib.util.spec_from_file_location(f"report_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with statereel.record() as recording:
        module.main()
    assert recording.runs
    return [finding for run in recording.runs for finding in run.findings]


def named(pattern):
    return [pytest.param(path, id=path.stem) for path in sorted(TESTS.glob(pattern))]


@pytest.mark.parametrize("path", [*named("bugs/reported/*.py"), *named("bugs/reported_scored/*.py")])
def test_a_reported_bug_is_found(path):
    codes = [finding.code for finding in recorded(path)]
    assert "check-failed" not in codes
    assert path.stem in NOT_FOUND or FOUND[path.stem] in codes


@pytest.mark.parametrize("path", named("sound_graphs/idioms/*.py"))
def test_a_documented_idiom_gets_no_error_and_no_warning(path):
    found = recorded(path)
    assert [item for item in found if item.severity != "note" or item.code == "check-failed"] == []
