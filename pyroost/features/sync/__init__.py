"""``sync``: what a project wants installed, and the plan that installs it."""
