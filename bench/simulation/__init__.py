"""Stress the real actors on a virtual clock: ``python -m bench.simulation``.

Workers, the disk and the change actor's child are played, so an operation costs little, and the
seed decides everything, down to the order of tasks. ``docs/internals/stress.md`` gives the method.
"""
