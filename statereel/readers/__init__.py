"""Makes runs from what people bring. Reading never imports or runs what the data names, nor changes it."""

from statereel.readers.sources import Opened, list_threads, open_bytes, open_source

__all__ = ["Opened", "list_threads", "open_bytes", "open_source"]
