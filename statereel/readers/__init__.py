"""Makes runs from what people bring. Reading never imports or runs what the data names, nor changes it."""

from statereel.readers.sources import Opened, is_database, list_threads, list_threads_in_bytes, open_bytes, open_source

__all__ = ["Opened", "is_database", "list_threads", "list_threads_in_bytes", "open_bytes", "open_source"]
