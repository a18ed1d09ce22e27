"""Deadlines, restarts, queues, processes and framing. Knows nothing of Python environments."""
