"""Whether the drop-in reports all that PET does on the zoo."""

import os
from collections import Counter
from typing import Any

from bench.lab import Lab
from bench.results import OURS, PET, Figure, Row, Skipped, WrongAnswer
from bench.servers import warm_server


def zoo_agreement(lab: Lab, row: Row) -> None:
    scene = lab.zoo()
    if PET not in lab.peers:
        raise Skipped("PET is absent (--pet)")
    found = {}
    for finder in lab.rivals:
        lab.say(f"asking {finder}")
        with warm_server(lab, finder, scene) as server:
            found[finder] = server.refresh()[1]
    ours = {_place(each): each for each in found[OURS]}
    missing = [_place(each) for each in found[PET] if _place(each) not in ours]
    if missing:
        raise WrongAnswer(f"only PET reported the environments at {', '.join(missing)}")
    counts = {finder: [float(len(records))] for finder, records in found.items()}
    what = "The zoo, environments that only PET reports"
    row.figures.append(
        Figure(what=what, value=len(missing), unit="", limit=0, samples=counts, sample_unit="found")
    )
    kinds = Counter((each["kind"], ours[_place(each)]["kind"]) for each in found[PET])
    row.notes += [
        f"{number} that PET calls {theirs} pyroost calls {kind}."
        for (theirs, kind), number in kinds.items()
        if theirs != kind
    ]


def _place(record: Any) -> str:
    """The executable's folder. PET may spell ``/usr/bin`` as ``/bin``."""
    executable = record["executable"]
    place: str = os.path.realpath(os.path.dirname(executable) if executable else record["prefix"])
    return place
