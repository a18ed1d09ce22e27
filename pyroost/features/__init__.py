"""One module or folder for each thing that pyroost does, shared by every host.

A feature holds its coroutines, which a host awaits with a ``Caller``, and its *errands*: plain
functions of a context, which read the disk and so run in a worker. A worker imports the whole
module, so no feature but ``watching`` imports Trio. The caller gives the clock and fanning out.
"""
