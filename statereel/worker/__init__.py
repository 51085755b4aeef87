"""Graph code runs in worker processes, so that it can be stopped, can crash and can be reloaded."""
