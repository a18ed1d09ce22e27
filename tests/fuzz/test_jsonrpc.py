import json

from hypothesis import given
from hypothesis import strategies as st

from pyroost.supervision import rpc
from pyroost.supervision.rpc import MAX_NESTING, Notification, Request, Response, RpcError
from tests.fuzz.inputs import damaged, soup

TEXT = soup("a", "é", "😀", "\udc80", "\\", '"', "[", "{", "]", "\0", "\\ud", size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)
ERRORS = st.fixed_dictionaries({}, optional={"code": VALUES, "message": VALUES, "data": VALUES})
MESSAGES = st.fixed_dictionaries(
    {"method": TEXT | VALUES}, optional={"id": VALUES, "params": VALUES}
) | st.fixed_dictionaries({"id": VALUES}, optional={"result": VALUES, "error": ERRORS})
BODIES = damaged(
    MESSAGES.map(lambda message: json.dumps(message).encode()),
    *(b"NaN", b"1e999", b"9" * 30, b"9" * 5000, b"\\ud800", b"\\", b'"', b",", b"[" * 70, b" "),
    *(b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\xff", b"\0"),
)


def strictly(body):
    """The standard library's reading, without the constants and encodings that it adds to JSON."""
    return json.loads(body.decode(), parse_constant=int)


def parsed(body):
    try:
        return rpc.parse(body)
    except RpcError as error:
        return error


@given(BODIES)
def test_a_message_means_what_the_standard_library_says(body):
    message = parsed(body)
    try:
        fields = strictly(body)
    except ValueError:
        assert isinstance(message, RpcError)
        return
    if isinstance(message, Request | Notification):
        assert (message.method, message.params) == (fields["method"], fields.get("params"))
        assert isinstance(message, Request) == ("id" in fields)
    if isinstance(message, Response) and message.error is None:
        assert message.result == fields["result"]
    if isinstance(message, Request | Response):
        assert message.id == fields.get("id")


@given(st.integers() | TEXT, TEXT, VALUES.filter(lambda value: "Infinity" not in json.dumps(value)))
def test_a_sound_request_is_never_refused(id, method, params):
    body = json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    assert rpc.parse(body.encode()) == Request(id, method, params)


@given(BODIES)
def test_whatever_arrives_can_be_answered_in_json_under_its_id(body):
    message = parsed(body)
    if not isinstance(message, Notification):
        error = message if isinstance(message, RpcError) else None
        answer = rpc.pack(Response(message.id, error=error)).partition(b"\r\n\r\n")[2]
        assert strictly(answer)["id"] == message.id


@given(st.lists(st.none() | TEXT, min_size=MAX_NESTING - 3, max_size=MAX_NESTING + 1), TEXT)
def test_only_real_nesting_counts_to_the_limit(keys, value):
    for key in keys:
        value = [value] if key is None else {key: value}
    message = parsed(json.dumps({"method": "m", "params": value}).encode())
    assert isinstance(message, RpcError) == (1 + len(keys) > MAX_NESTING)
