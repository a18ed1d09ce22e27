"""For each tool, what it reads and how to ask it. These follow its docs and source, not ours."""

from tests.agreement.sketch import Sketch
from tests.agreement.tools import conda, hatch, mise, pdm, pipenv, pixi, poetry, pyenv, uv

TOOLS = {m.TOOL.name: m.TOOL for m in (uv, poetry, pdm, pipenv, hatch, pixi, conda, pyenv, mise)}
TOOLS[pipenv.TOOL_2027.name] = pipenv.TOOL_2027


def generate(tool, seed):
    sketch = Sketch(tool.name, seed)
    tool.draw(sketch)
    return sketch.layout()
