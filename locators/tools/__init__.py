"""One module for each tool. Each exports a ``LOCATOR``, which ``search/registry.py`` lists.

A module's docstring has the tool's facts on disk. Its code reads in the order of the work:
settings, finding, choosing, changing.
"""
