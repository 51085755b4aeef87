"""Removes secrets and redacted fields from an export, with every copy of them in other texts.

`scrub` is the entry point. It has `secret_search` work out what must go, `cleaning` copy the runs without it, and
`verification` search the result for anything that is left. The words "view", "blob" and "leaf" are explained in
`statereel.codec`.
"""
