"""The commands of ``pyroost``, each a coroutine that the daemon or the user's process runs."""
