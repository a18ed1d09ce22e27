"""``audit``: known faults, unknown start-up code and altered files, found without running anything.

``auditing.audit`` is the way in. Packages are matched here, so no list of them leaves the machine.
"""
