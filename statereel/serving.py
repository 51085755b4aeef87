"""What the person who started the app decided. The pages read it; no request can change it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from statereel.model.records import Target


@dataclass
class Serving:
    targets: list[Target] = field(default_factory=list)
    """As they were named. A langgraph.json or a file may stand for several graphs."""
    python: str | None = None
    """What --python named. It holds for stored runs too, in place of their own."""
    token: str | None = None
    """Set when the app is shared; every request must then carry it."""


SERVING = Serving()


def ui_folder() -> Path:
    """Where app.py, pages/ and components/ are: the checkout, or their copy inside an installed package."""
    package = Path(__file__).parent
    is_checkout = (package.parent / "pyproject.toml").is_file() and (package.parent / "components" / "player").is_dir()
    return package.parent if is_checkout else package / "_ui"


def player_css() -> str:
    """The player's stylesheets as one text, in the order in which its styles.css lists them."""
    folder = ui_folder() / "components" / "player"
    names = re.findall(r'@import "(.+)";', (folder / "styles.css").read_text(encoding="utf-8"))
    return "".join((folder / name).read_text(encoding="utf-8") for name in names)
