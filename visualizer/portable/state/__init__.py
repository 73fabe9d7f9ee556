"""See what the user's code remembers, and make it forget.

`contents` reads and writes one object. A `Snapshot` does that for all that can be reached from some
objects. `fresh` keeps the one snapshot from which every condition starts.
"""
