"""Random bytes seldom get past a parser's first check. These inputs are nearly right."""

from hypothesis import strategies as st


def soup(*pieces, size=12):
    """The pieces, all text or all bytes, in any order and number."""
    return st.lists(st.sampled_from(pieces), max_size=size).map(pieces[0][:0].join)


@st.composite
def damaged(draw, sound, *pieces):
    """Bytes from ``sound``, with up to three stretches replaced by a piece or by noise."""
    data = draw(sound)
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(data)))
        end = start + draw(st.integers(0, 4))
        data = data[:start] + draw(st.sampled_from(pieces) | st.binary(max_size=2)) + data[end:]
    return data
