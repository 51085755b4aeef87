"""Loading a graph's code for a page."""

from statereel.model.graph import TargetInfo
from statereel.model.records import Target
from statereel.worker.pool import POOL


def describe(target: Target) -> TargetInfo:
    return POOL.describe(target)
