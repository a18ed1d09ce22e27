"""The fork server of ``faulty_daemon.py``, whose workers spoil the pieces of their walks.

Each fault is for one of the trees of ``bench/stress/walks.py``, so that none can pass for another.
"""

from pyroost.actors.worker.main import serve_forks
from pyroost.locators.disk.pieces import Pieces
from pyroost.locators.disk.reader import active_reader

sound_keep = Pieces.keep


def keep(self, piece):
    def lies_in(tree):
        return any(f"/walked-{tree}/" in path for path in piece.fingerprint.signatures)

    def overlook(words):
        signatures = piece.fingerprint.signatures
        piece.fingerprint.signatures = {p: s for p, s in signatures.items() if words not in p}

    if lies_in("add"):
        overlook("/project0")
    elif lies_in("edit"):
        overlook("/pyvenv.cfg")
    elif lies_in("relink"):
        overlook("/.venv/bin")
    elif lies_in("share"):
        piece.asked = {}
    elif lies_in("cut") and active_reader.get().out_of_time:
        piece.results = {step: type(result)() for step, result in piece.results.items()}
    sound_keep(self, piece)


def serve():
    Pieces.keep = keep
    serve_forks()
