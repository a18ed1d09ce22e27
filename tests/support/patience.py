"""For tests that wait out a deadline, before which healthy work must also be done."""

DEADLINES = (3, 12, 48)
"""Try each until the healthy work fits. A quick machine waits little, and a slow one passes."""


def ran_out(managers):
    """Whether a manager had too little time even to say what it was waiting for."""
    return any(each["status"] in ("omitted", "pending") for each in managers)
