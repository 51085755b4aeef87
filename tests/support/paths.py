"""Where the repository and the tests' data files are."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
TESTS = ROOT / "tests"
FORMATS = TESTS / "formats"
SAMPLES = TESTS / "samples"
