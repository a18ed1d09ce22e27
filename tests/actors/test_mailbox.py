import pytest
from trio.testing import assert_no_checkpoints, wait_all_tasks_blocked

from pyroost.supervision.supervisor import Mailbox


async def test_messages_keep_their_order_and_cost_no_task_switch():
    mailbox = Mailbox()
    with assert_no_checkpoints():
        for number in range(3):
            mailbox.post(number)
        assert [await mailbox.receive() for _ in range(3)] == [0, 1, 2]


async def test_a_message_wakes_the_receiver(nursery):
    async def receive():
        received.append(await mailbox.receive())

    mailbox, received = Mailbox(), []
    nursery.start_soon(receive)
    await wait_all_tasks_blocked()
    mailbox.post("hello")
    await wait_all_tasks_blocked()
    assert received == ["hello"]


def test_a_handler_that_crashes_loses_only_its_own_message():
    mailbox = Mailbox()
    for number in (1, 0, 2):
        mailbox.post(number)
    with pytest.raises(ZeroDivisionError):
        [1 / each for each in mailbox.drain()]
    assert list(mailbox.drain()) == [2]


def test_closing_keeps_what_came_before_and_discards_the_rest():
    mailbox = Mailbox()
    mailbox.post("before")
    mailbox.close()
    mailbox.post("after")
    assert list(mailbox.drain()) == ["before"]
