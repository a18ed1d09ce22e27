"""Environments for scripts with inline metadata (PEP 723), in a cache like VS Code's."""
