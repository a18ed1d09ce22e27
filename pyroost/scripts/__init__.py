"""The life cycle of PEP 723 script environments: route, build, run and prune."""
