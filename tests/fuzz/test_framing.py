import io
import re

from hypothesis import given
from hypothesis import strategies as st

from pyroost.supervision.wire import MAX_HEADER, Deframer, FramingError, frame
from tests.fuzz.inputs import damaged, soup

MOST = 40
PIECES = (
    b"\r\n",
    b"\r\n\r\n",
    b"\n",
    b" ",
    b":",
    b"0",
    b"7",
    b"-",
    b"content-LENGTH:",
    b"A: b\r\n",
)
STREAMS = damaged(
    st.lists(soup(*PIECES, size=4).map(frame), max_size=4).map(b"".join),
    *PIECES,
    b"Content-Length: 2\r\n",
    b"0" * 30,
    b" " * (MAX_HEADER - 18),
)


def read_bytewise(data):
    """A slow, plain reader: the bodies, and how the stream ends."""
    stream, bodies = io.BytesIO(data), []
    while True:
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if len(head) == MAX_HEADER + 4:
                return bodies, "refused"
            if not (byte := stream.read(1)):
                return bodies, "cut" if head else "whole"
            head += byte
        fields = (
            re.match(rb"(?is)\s*content-length\s*(?::|\Z)(.*)", f) for f in head.split(b"\r\n")
        )
        lengths = [field[1].strip() for field in fields if field]
        if len(set(lengths)) != 1 or not re.fullmatch(rb"[0-9]{1,20}", lengths[0]):
            return bodies, "refused"
        if (length := int(lengths[0])) > MOST:
            return bodies, "refused"
        if len(body := stream.read(length)) < length:
            return bodies, "cut"
        bodies.append(body)


@given(STREAMS, st.integers(1, 60))
def test_any_stream_in_any_pieces_reads_as_a_bytewise_reader_reads_it(data, size):
    deframer, bodies = Deframer(MOST), []
    try:
        for start in range(0, len(data), size):
            deframer.feed(data[start : start + size])
            while (body := deframer.next_message()) is not None:
                bodies.append(body)
        ending = "cut" if deframer.mid_message else "whole"
    except FramingError as error:
        assert str(error).isprintable()
        ending = "refused"
    assert (bodies, ending) == read_bytewise(data)
