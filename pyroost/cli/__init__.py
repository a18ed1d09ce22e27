"""The ``pyroost`` command. Its modules import little, since a call to the daemon is short."""
