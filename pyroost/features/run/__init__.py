"""``run`` and ``activate``: what it takes to run a program in an environment."""
