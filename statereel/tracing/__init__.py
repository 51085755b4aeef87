"""Records the calls that a program makes itself. `statereel.intake` stores them, in a process of its own."""
