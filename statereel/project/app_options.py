"""The options that the app was started with, and where its pages are."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from statereel.model.records import Target


@dataclass
class AppOptions:
    """What the user chose on the command line that started the app. No request from a browser can change it."""

    targets: list[Target] = field(default_factory=list)
    """The targets on the command line. A langgraph.json or a file may stand for several graphs."""
    python: str | None = None
    """The interpreter that --python named. It also replaces the interpreter of a stored run."""
    checks: dict[str, Target] = field(default_factory=dict)
    """The functions that --check named, by their names. An experiment may use one as its test."""
    token: str | None = None
    """Set when the app is shared; every request must then carry it."""


APP_OPTIONS = AppOptions()


def ui_folder() -> Path:
    """Where app.py, pages/ and components/ are: the checkout, or their copy inside an installed package."""
    package = Path(__file__).parents[1]
    is_checkout = (package.parent / "pyproject.toml").is_file() and (package.parent / "components" / "player").is_dir()
    return package.parent if is_checkout else package / "_ui"


def player_css() -> str:
    """The player's stylesheets as one text, in the order in which its styles.css lists them."""
    folder = ui_folder() / "components" / "player"
    names = re.findall(r'@import "(.+)";', (folder / "styles.css").read_text(encoding="utf-8"))
    return "".join((folder / name).read_text(encoding="utf-8") for name in names)
