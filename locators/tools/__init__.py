"""One module per tool. Each exports a ``LOCATOR``, and is found by being here."""
