"""Benchmarks, run beside the peers: ``python -m bench``."""
