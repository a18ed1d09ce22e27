"""Stress the real daemon and check its guarantees from outside: ``python -m bench.stress``.

Nothing here imports pyroost. ``docs/internals/stress.md`` gives the method and its limits.
"""
