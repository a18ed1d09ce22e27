from tests.repairing.conftest import caches, channel, index, shop  # noqa: F401
