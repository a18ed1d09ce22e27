"""Checks on what the finders say. No time counts unless its answer passes."""

import json
import os
from collections.abc import Iterable
from typing import Any

from bench.lab import Scene
from bench.results import OURS, WrongAnswer


def environments_in(finder: str, output: bytes, served_by: str = "local") -> list[Any]:
    """From the JSON of ``pyroost list`` or ``pet find``."""
    try:
        answer = json.loads(output)
    except ValueError:
        raise WrongAnswer(f"{finder} printed {output[:200]!r}") from None
    if finder == OURS and not answer["complete"]:
        gaps = [each["reason"] for each in answer["managers"] if each["status"] != "ok"]
        raise WrongAnswer(f"{finder}'s answer was incomplete: {gaps}")
    if finder == OURS and answer["served_by"] != served_by:
        raise WrongAnswer(f"the answer was served by {answer['served_by']}, not {served_by}")
    environments: list[Any] = answer["environments"]
    return environments


def check(finder: str, environments: Iterable[Any], scene: Scene) -> None:
    """Both pyroost's records and PET's have the keys that this reads."""
    # In PET's protocol, a venv that a project links to goes by the link.
    placed = [(os.path.realpath(each["prefix"] or os.sep), each) for each in environments]
    found = [each for prefix, each in placed if prefix in scene.prefixes]
    missing = scene.prefixes - {prefix for prefix, _ in placed}
    if not found or (missing and (finder == OURS or scene.found_by_pet)):
        raise WrongAnswer(f"{finder} missed {len(missing)} environments, such as {min(missing)}")
    distinct = {each["executable"] or each["prefix"] for each in found}
    if finder == OURS and len(distinct) < len(found):
        raise WrongAnswer(f"{finder} listed an environment twice")
    for each in found if scene.found_by_pet else ():
        healthy = each["version"] and not (each.get("problem") or each.get("error"))
        if not healthy or each["executable"] != each["prefix"] + "/bin/python":
            raise WrongAnswer(f"{finder} misdescribed a venv: {each}")
