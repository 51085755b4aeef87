"""Loads, records and edits graphs. No other part of statereel runs one."""

from statereel.adapter.selfcheck import check

check()  # the modules here import LangGraph's private names: one that has moved is named, rather than an ImportError
