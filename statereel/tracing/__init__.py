"""Records the graph calls that the user's program makes itself, under `statereel record` or `statereel.record()`.

In the program, a TracedCall puts each snapshot on the send queue. The collector, a separate process, stores them.
"""
