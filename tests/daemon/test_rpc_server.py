"""One connection, in memory and on a virtual clock."""

from contextlib import asynccontextmanager

import pytest
import trio
from trio.testing import lockstep_stream_pair, wait_all_tasks_blocked

from pyroost.supervision import rpc
from pyroost.supervision.rpc import (
    OVER_LIMIT,
    Channel,
    Connection,
    ConnectionLimits,
    Notification,
    Request,
    RpcError,
)

LIMITS = ConnectionLimits(message_size=1000, requests_in_flight=3, stall=30)


class Peer:
    def __init__(self):
        ours, theirs = lockstep_stream_pair()
        self.channel = Channel(ours)
        self.connection = Connection(theirs, self._handle, LIMITS)
        self.working = set()
        self.ended = trio.Event()

    async def send(self, message):
        await self.channel.send_framed(rpc.pack(message))
        await wait_all_tasks_blocked()

    async def receive(self):
        return rpc.parse(await self.channel.receive())

    async def serve(self):
        await self.connection.serve()
        self.ended.set()

    async def _handle(self, connection, request):
        self.working.add(request.id)
        try:
            match request.method:
                case "sleep":
                    await trio.sleep(request.params)
                case "refuse":
                    raise RpcError(-1, "no")
                case "crash":
                    raise KeyError("boom")
                case "unencodable":
                    return object()
                case "chatter":
                    while True:
                        await connection.notify("news", "x" * 100)
            return request.params
        finally:
            self.working.remove(request.id)


@asynccontextmanager
async def connected():
    peer = Peer()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(peer.serve)
        with trio.fail_after(1000):
            yield peer
        nursery.cancel_scope.cancel()


async def test_a_slow_request_does_not_delay_a_later_one(autojump_clock):
    async with connected() as peer:
        await peer.send(Request(1, "sleep", 100))
        await peer.send(Request("two", "sleep", 1))
        assert [(await peer.receive()).id for _ in range(2)] == ["two", 1]


async def test_a_cancelled_request_is_answered_once_its_work_has_ended(autojump_clock):
    async with connected() as peer:
        await peer.send(Request(1, "sleep", 100))
        await peer.send(Request(2, "sleep", 100))
        for id in ("unknown", [], 1):
            await peer.send(Notification("$/cancelRequest", {"id": id}))
        response = await peer.receive()
        assert (response.id, response.error.code) == (1, rpc.REQUEST_CANCELLED)
        assert peer.working == {2}


@pytest.mark.parametrize(
    ("method", "code"),
    [("refuse", -1), ("crash", rpc.INTERNAL_ERROR), ("unencodable", rpc.INTERNAL_ERROR)],
)
async def test_a_handlers_fault_costs_only_its_request(autojump_clock, method, code):
    async with connected() as peer:
        await peer.send(Request(1, method))
        assert (await peer.receive()).error.code == code
        await peer.send(Request(1, "echo", "still here"))
        assert (await peer.receive()).result == "still here"


async def test_a_repeated_id_and_one_request_too_many_are_refused(autojump_clock):
    async with connected() as peer:
        for id in (1, 2, 3, 3):
            await peer.send(Request(id, "sleep", 100))
        assert (await peer.receive()).error.message == "that id is in use"
        await peer.send(Request(4, "sleep", 100))
        assert (await peer.receive()).error.code == OVER_LIMIT
        assert peer.working == {1, 2, 3}


async def test_disconnecting_cancels_the_peers_work(autojump_clock):
    async with connected() as peer:
        await peer.send(Request(1, "sleep", 100))
        await peer.channel.stream.aclose()
        await peer.ended.wait()
        assert not peer.working and trio.current_time() < 1


async def test_closing_answers_what_is_in_flight_as_cancelled(autojump_clock):
    async with connected() as peer:
        await peer.send(Request(1, "sleep", 100))
        peer.connection.close()
        error = (await peer.receive()).error
        assert error.code == rpc.REQUEST_CANCELLED and "is stopping" in error.message
        await peer.ended.wait()


async def test_input_that_ends_inside_a_message_is_named(autojump_clock):
    async with connected() as peer:
        await peer.channel.send_framed(b"Content-Length: 10\r\n\r\n{}")
        await peer.channel.stream.send_eof()
        assert (await peer.receive()).error.message == "the input closed inside a message"


async def test_a_line_end_after_a_message_does_not_begin_another(autojump_clock):
    async with connected() as peer:
        for id in (1, 2):
            await peer.channel.send_framed(rpc.pack(Request(id, "echo")) + b"\n")
            assert (await peer.receive()).id == id
            await trio.sleep(100)


async def test_a_message_that_trickles_in_has_no_longer_than_one_that_stalls(autojump_clock):
    async with connected() as peer:
        for byte in b"Con":
            await peer.channel.send_framed(bytes([byte]))
            await trio.sleep(9)
        assert "within 30 s" in (await peer.receive()).error.message
        assert trio.current_time() == pytest.approx(30, abs=1)


async def test_a_quiet_peer_stays_but_one_that_stalls_mid_message_goes(autojump_clock):
    async with connected() as peer:
        await trio.sleep(500)
        await peer.channel.send_framed(b"Content-Length: 10\r\n\r\n{")
        assert "within 30 s" in (await peer.receive()).error.message
        await peer.ended.wait()
        assert trio.current_time() == pytest.approx(530, abs=1)


async def test_a_peer_that_never_reads_is_dropped_with_its_work(autojump_clock):
    async with connected() as peer:
        await peer.send(Request(1, "chatter"))
        assert peer.working == {1}
        await peer.ended.wait()
        assert not peer.working and trio.current_time() == pytest.approx(30, abs=1)
