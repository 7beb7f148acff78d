"""The verdict on a cut-over: whether the copy of a whole database is equal to it. `run` is the place to start."""
