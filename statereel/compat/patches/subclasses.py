"""For hooks that go on every implementation of an interface."""

from collections.abc import Iterator


def subclasses_of(base: type) -> Iterator[type]:
    """Those that have been imported, at any depth."""
    kinds: list[type] = type.__subclasses__(base)
    for kind in kinds:
        yield kind
        yield from subclasses_of(kind)
