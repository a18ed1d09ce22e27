import pytest

from tests.pet.client import Client


@pytest.fixture
def machine(machine):
    machine.variables["PYROOST_PET_DEADLINE"] = "50"
    return machine


@pytest.fixture
def start_server(machine):
    clients = []

    def start(**variables):
        command = machine.command("server", program="pyroost-pet")
        clients.append(Client(command, machine.variables | variables, machine.home))
        return clients[-1]

    yield start
    for client in clients:
        client.close()


@pytest.fixture
def server(start_server, machine):
    """Configured as the extension does by default."""
    client, folder = start_server(), machine.workspace
    client.call(
        "configure",
        workspaceDirectories=[str(folder)],
        environmentDirectories=[f"{folder}/.venv", f"{folder}/*/.venv"],
    )
    return client
