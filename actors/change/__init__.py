"""The only code that changes environments.

``actor`` takes plans from callers, and hands them to a ``child`` process. That takes each
plan's ``lock``, writes its ``journal``, and takes its ``steps``. What those displace goes to
the ``trash``. Only ``actor`` imports Trio.
"""
