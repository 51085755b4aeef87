"""Each printed fix is pasted into the program that it was printed for. The finding goes, and the result is right."""

import pytest

from statereel.checks.catalog import CODES
from tests.support import field_bugs, graph_bugs, message_bugs, request_bugs, schema_bugs
from tests.support.pasting import pasted, run_program, unmet_imports

pytestmark = pytest.mark.slow

CASES = [
    *message_bugs.CASES.items(),
    *graph_bugs.CASES.items(),
    *schema_bugs.CASES.items(),
    *request_bugs.CASES.items(),
    *field_bugs.cases(),
]
# Where the bug is the caller's and the field a library's, no line of the graph is at fault.
WITHOUT_A_LINE = ("resent", "no-checkpointer", "system-each-turn", "nothing-to-resume", "two-users", "context-left-out")


@pytest.mark.parametrize(("name", "case"), CASES, ids=[f"{case.code}-{name}" for name, case in CASES])
def test_the_printed_fix_cures_it(name, case, tmp_path):
    before = run_program(case.source, tmp_path)
    finding = next((item for item in before.findings if item.code == case.code), None)
    assert finding, (before.result, before.findings)
    assert before.result != case.right and case.at in (None, finding.at)
    if name not in WITHOUT_A_LINE:
        assert finding.file == before.file and before.lines[finding.line - 1].strip()
    assert not unmet_imports(finding.fix)

    after = run_program(pasted(case.source, finding.fix), tmp_path)
    assert after.result == case.right, finding.fix
    assert after.findings == []  # whatever the mended twin gets is noise


def test_every_code_has_a_case():
    assert {case.code for _, case in CASES} == set(CODES) - {"check-failed", "unexplained-failure"}
