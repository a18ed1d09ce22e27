"""The limits that are too high to reach quickly, set low on a runtime of the test's own."""

import pytest
import trio
from msgspec.structs import replace
from trio.testing import memory_stream_pair, wait_all_tasks_blocked

from pyroost.actors.caller import starting_now
from pyroost.actors.jobs import Invocation
from pyroost.actors.runtime import open_runtime
from pyroost.daemon.callers import Callers
from pyroost.daemon.dispatch import Dispatcher
from pyroost.daemon.protocol import Limits
from pyroost.supervision import rpc
from pyroost.supervision.rpc import OVER_LIMIT, Channel, Connection


async def test_contexts_are_shared_bounded_and_forgotten_oldest_first(machine):
    async with open_runtime() as runtime:
        setup = await runtime.prepare(Invocation(variables=machine.variables), starting_now(30))
        a, b, c, d = (replace(setup, context=replace(setup.context, depth=n)) for n in range(4))
        callers = Callers(runtime, Limits(contexts_in_use=2, contexts_remembered=1))
        async with callers.lease(a) as held:
            async with callers.lease(b) as oldest, callers.lease(a) as shared:
                assert shared is held and oldest is not held
                with pytest.raises(rpc.RpcError, match="at most 2 contexts"):
                    async with callers.lease(c):
                        pass
            async with callers.lease(b) as remembered:
                assert remembered is oldest
            async with callers.lease(d) as newest:
                pass
            await wait_all_tasks_blocked()
            closed = [each.closed for each in (held, oldest, newest)]
            assert closed == [False, True, False]
        assert len(callers) == 1


async def test_at_the_limit_on_requests_work_is_refused_but_pings_are_answered(machine):
    async def response_to(*request):
        await channel.send_framed(rpc.pack(rpc.Request(*request)))
        while not isinstance(message := rpc.parse(await channel.receive()), rpc.Response):
            pass
        return message

    ours, theirs = memory_stream_pair()
    channel, limits = Channel(ours), Limits(requests=1)
    async with open_runtime() as runtime, trio.open_nursery() as nursery:
        dispatcher = Dispatcher(runtime, limits, None, {"variables": machine.variables})
        nursery.start_soon(Connection(theirs, dispatcher.handle, limits.per_connection()).serve)
        await channel.send_framed(rpc.pack(rpc.Request(1, "subscribe")))
        await channel.receive()
        assert (await response_to(2, "refresh")).error.code == OVER_LIMIT
        assert (await response_to(3, "hello")).result["protocol"] == 1
        await ours.aclose()
