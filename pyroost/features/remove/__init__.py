"""Removing environments: ``rm``, ``clean`` and ``trash``."""
