"""The process that stores what a recorded program sends. Each process that records starts one."""
