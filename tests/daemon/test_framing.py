import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyroost.supervision.wire import MAX_HEADER, Deframer, FramingError, MessageTooLarge, frame


def first_message(data, **options):
    deframer = Deframer(**options)
    deframer.feed(data)
    return deframer.next_message()


@given(st.lists(st.binary(max_size=60) | st.just(b"\r\n\r\n"), max_size=6), st.integers(1, 50))
def test_messages_survive_being_cut_anywhere(bodies, size):
    stream, deframer, received = b"".join(map(frame, bodies)), Deframer(), []
    for start in range(0, len(stream), size):
        deframer.feed(stream[start : start + size])
        received += iter(deframer.next_message, None)
        deframer.check_unfinished()
    assert received == bodies
    assert not deframer.mid_message


@pytest.mark.parametrize(
    "headers",
    [
        b"content-length:2",
        b"Content-Type: application/vscode-jsonrpc; charset=utf-8\r\nContent-Length:  2 ",
        b"\r\nContent-Length: 2\r\nContent-Length: 2",
    ],
)
def test_other_headers_case_and_spacing_are_accepted(headers):
    assert first_message(headers + b"\r\n\r\n{}") == b"{}"


@pytest.mark.parametrize("value", [b"", b"-1", b"+2", b"0x2", b"1_0", b"2\r\nContent-Length: 3"])
def test_a_length_that_is_not_one_plain_number_is_refused(value):
    with pytest.raises(FramingError, match="no valid Content-Length"):
        first_message(b"Content-Length: %b\r\n\r\n{}" % value)


@pytest.mark.parametrize("length", [b"11", b"9" * 4000])
def test_a_large_message_is_refused_before_its_body_arrives(length):
    assert first_message(frame(bytes(10)), max_body=10) == bytes(10)
    with pytest.raises(MessageTooLarge, match="at most 10 bytes"):
        first_message(b"Content-Length: %b\r\n\r\n" % length, max_body=10)


def test_endless_headers_are_refused():
    assert first_message(b"x" * MAX_HEADER) is None
    with pytest.raises(FramingError, match="no end of headers"):
        first_message(b"x" * (MAX_HEADER + 4))
