"""Mailboxes, manager actors, the aggregator, and what runs in a worker."""
