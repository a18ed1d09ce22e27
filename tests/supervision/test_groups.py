import pytest
import trio

from pyroost.supervision.supervisor import ungrouped


async def fail(error):
    raise error


async def test_an_error_comes_out_as_itself_even_if_its_caller_is_being_cancelled():
    with pytest.raises(KeyError), trio.CancelScope() as caller, ungrouped():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.sleep_forever)
            caller.cancel()
            raise KeyError


async def test_two_errors_stay_a_group():
    with pytest.raises(ExceptionGroup) as caught, ungrouped():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(fail, KeyError())
            nursery.start_soon(fail, OSError())
    assert set(map(type, caught.value.exceptions)) == {KeyError, OSError}
