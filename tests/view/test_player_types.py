"""The player's types are those of Python, and what Python really sends fits them."""

import json
import subprocess

import statereel
from statereel.checks import findings
from statereel.model.records import to_data
from statereel.project.prompt_sources import project_of
from statereel.view.request_payload import all_requests
from statereel.view.run_payload import PARTS, run_payload
from tests.support import jsdoc, real_agents
from tests.support.paths import ROOT
from tests.support.requirements import missing

TSC = ROOT / "node_modules" / ".bin" / "tsc"


def test_the_types_file_is_up_to_date():
    assert jsdoc.PATH.read_text(encoding="utf-8") == jsdoc.typedefs(), "Run python -m tests.support.jsdoc"


def type_errors(folder, typed):
    """An object literal with a key too many or too few does not compile."""
    if not TSC.exists():
        missing("TypeScript: run `npm ci`")
    (folder / "types.js").write_text(jsdoc.typedefs(), encoding="utf-8")
    lines = [
        f'/** @type {{import("./types.js").{kind}}} */\nexport const sent{i} = {json.dumps(value)};'
        for i, (kind, value) in enumerate(typed)
    ]
    (folder / "sent.js").write_text("\n".join(lines), encoding="utf-8")
    command = [TSC, "--allowJs", "--checkJs", "--strict", "--noEmit", "sent.js"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def sent(run):
    yield "Payload", run_payload(run, [run.summary()])
    yield "RunParts", {name: part(run) for name, part in PARTS.items()}
    yield "AllRequests", all_requests(run, project_of(run))
    yield from (("Finding", to_data(finding)) for finding in findings(run))


def test_what_is_sent_fits_the_types(tmp_path):
    runs = [statereel.run(name) for name in ("incident", "parallel", "approval", "memory", "cache", "retry")]
    refund = statereel.run("refund")
    runs += [refund.edit(at=0, append="Refund all of it").invoke(replay="all"), real_agents.record_deep()]
    runs += [real_agents.record_chat(10)]
    assert type_errors(tmp_path, [item for run in runs for item in sent(run)]) == ""


def test_a_key_that_the_types_lack_is_noticed(tmp_path):
    payload = run_payload(statereel.run("counter"), [])
    payload["snapshots"][1]["tasks"][0]["colour"] = "red"
    assert "colour" in type_errors(tmp_path, [("Payload", payload)])
