"""Writes the player and its runs as one HTML file, which needs no server and cannot fetch anything."""

import gzip
import html
import posixpath
import re
from base64 import b64encode
from typing import Any, BinaryIO

from statereel import checks
from statereel.model.json_text import dumps
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.project.app_options import player_css, ui_folder
from statereel.project.prompt_sources import ProjectFiles
from statereel.view.experiments import experiments_payload
from statereel.view.request_payload import all_requests
from statereel.view.run_payload import PARTS, AlreadySent, run_payload

_IMPORT = re.compile(r'from "(\.[\w./-]+)\.js"')
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:">
<title>{title} · statereel</title>
<link rel="icon" href="data:,">
<style>
html {{ color-scheme: light dark; }}
body {{ margin: 0; padding: 10px 16px; font-family: system-ui, sans-serif; background: light-dark(#fff, #11151c); }}
main {{ --reel-height: calc(100dvh - 20px); }}
{css}
</style>
<main><noscript>This page needs JavaScript to play the run.</noscript></main>
<script>
function unpack(packed) {{
  const bytes = Uint8Array.from(atob(packed), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}}
async function show(parent, data) {{
  const imports = await unpack("{modules}");
  for (const name in imports)
    imports[name] = `data:text/javascript;charset=utf-8,${{encodeURIComponent(imports[name])}}`;
  const map = Object.assign(document.createElement("script"), {{ type: "importmap" }});
  map.textContent = JSON.stringify({{ imports }});
  document.head.append(map);
  const {{ default: mount }} = await import("page");
  await mount(parent, await unpack(data));
}}
show(document.querySelector("main"), "{data}");
</script>
</html>
"""


def is_export(file: BinaryIO) -> bool:
    head = file.read(4_000)
    return head.startswith(_PAGE.partition("<title>")[0].encode()) and " · statereel</title>".encode() in head


def _modules() -> dict[str, str]:
    """A data: URL has no folder for "./dom.js" to be in, so an import map names each module instead."""
    folder = ui_folder() / "components" / "player"
    modules, todo = {}, ["page"]
    while todo:
        name = todo.pop()
        source = (folder / f"{name}.js").read_text(encoding="utf-8")
        for relative in _IMPORT.findall(source):
            other = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))
            source = source.replace(f'from "{relative}.js"', f'from "{other}"')
            if other not in modules and other not in todo:
                todo.append(other)
        modules[name] = source
    return modules


def _packed(value: Any) -> str:
    """Returns JSON as gzip in base64, so that no text in the run can end the script element."""
    return b64encode(gzip.compress(dumps(value).encode(), 6, mtime=0)).decode()


def write(runs: list[Run], project: ProjectFiles | None = None) -> bytes:
    """Returns the page. With `project`, prompts name the lines that they come from, by relative paths."""
    data: dict[str, Any] = {"first": runs[0].id, "runs": {}, "nodes": {}}
    written: set[Ref] = set()
    for run in runs:
        payload: Any = run_payload(run, [other.summary() for other in runs], AlreadySent(values=written))
        data["nodes"] |= payload.pop("nodes")
        tried = experiments_payload(run, run.experiments)
        data["nodes"] = tried["nodes"] | data["nodes"]
        payload["head"]["outcome"]["status"] = "stopped" if run.status == "running" else run.status
        data["runs"][run.id] = {
            "payload": payload,
            "experiments": tried["experiments"],
            "checked": checks.for_player(run),
            "parts": {name: part(run) for name, part in PARTS.items()},
            "requests": all_requests(run, project),
        }
    return _PAGE.format(
        title=html.escape(runs[0].graph),
        css=player_css(),
        modules=_packed(_modules()),
        data=_packed(data),
    ).encode(errors="backslashreplace")
