import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyroost.supervision import rpc
from pyroost.supervision.rpc import Notification, Request, Response, RpcError, pack, parse

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text() | st.just("caf\udce9"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
ids = st.integers(0, 2**53) | st.text()


def repacked(message):
    return parse(pack(message).partition(b"\r\n\r\n")[2])


def refusal(body):
    with pytest.raises(RpcError) as caught:
        parse(body)
    return caught.value


@given(
    st.builds(Request, ids, st.text(), values)
    | st.builds(Notification, st.text(), values)
    | st.builds(Response, ids, values)
)
def test_a_message_reads_back_as_it_was_written(message):
    assert repacked(message) == message


def test_an_error_keeps_its_code_message_and_data():
    error = repacked(Response("a", error=RpcError(-5, "no", {"why": 1}))).error
    assert (error.code, error.message, error.data) == (-5, "no", {"why": 1})


@pytest.mark.parametrize(
    ("body", "code", "id"),
    [
        (b"", rpc.PARSE_ERROR, None),
        (b'{"id": 1, "method": "\xff"}', rpc.PARSE_ERROR, None),
        (b'{"id": NaN, "method": "\\udc80"}', rpc.PARSE_ERROR, None),
        (b'{"id": 1e999, "method": "\\udc80"}', rpc.PARSE_ERROR, None),
        (b'{"method": "\\udc80", "id": 1e999}', rpc.INVALID_REQUEST, None),
        (b'[{"id": 1, "method": "a"}]', rpc.INVALID_REQUEST, None),
        (b'{"id": true, "method": "a"}', rpc.INVALID_REQUEST, None),
        (b'{"id": [], "method": "a"}', rpc.INVALID_REQUEST, None),
        (b'{"id": 7, "method": 3}', rpc.INVALID_REQUEST, 7),
    ],
)
def test_a_malformed_message_gets_its_error(body, code, id):
    error = refusal(body)
    assert (error.code, error.id) == (code, id)


def test_nesting_is_refused_just_past_the_limit():
    def nested(depth):
        return b'{"method": "a", "x": [], "params": %b}' % (b"[" * depth + b"]" * depth)

    assert parse(nested(rpc.MAX_NESTING - 1)).method == "a"
    assert "at most 64 levels" in refusal(nested(rpc.MAX_NESTING)).message
    assert "at most 64 levels" in refusal(b"[" * 1_000_000).message


def test_brackets_in_strings_or_side_by_side_are_not_nesting():
    params = ["\\", '"' + "[" * 200, *[{}] * 200]
    assert parse(json.dumps({"method": "a", "params": params}).encode()).params == params
