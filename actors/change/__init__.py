"""The only code that changes environments.

``actor`` takes plans from callers, and hands them to a ``child`` process. There the ``applier``
takes each plan's ``lock``, writes its ``journal`` in the ``store``, and takes its ``steps``. What
those displace goes to the ``trash``, and what a kill cuts short is left to ``recovery``.
Only ``actor`` imports Trio.
"""
