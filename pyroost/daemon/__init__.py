"""The daemon, and its client. ``address``, ``protocol`` and ``client`` import next to nothing."""
