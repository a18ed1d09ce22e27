"""``doctor``: find what is wrong with the environments, and say how to mend it."""
