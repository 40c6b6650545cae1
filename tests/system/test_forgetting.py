"""What learn workers let go of by themselves, and what a restart changes of what is kept."""

import asyncio
import json
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

from confluent_kafka import Producer

from stream_app import Client
from stream_app.contract.attributes import MAX_ATTRIBUTES, MAX_NAMES
from stream_app.operations.status import wait_until_learned
from tests.harness import eventually
from tests.system.conftest import PATIENT
from tests.system.inside import workers_in_this_process
from tests.system.outside import Outsider
from tests.system.stored import bytes_held, connect, contents, every_byte, key, stored_popularity

IDLE_SECONDS = 1.5


def holders(settings):
    prefix = key(settings, "interactions:")
    with connect(settings) as store:
        return {name.decode().removeprefix(prefix) for name in store.scan_iter(f"{prefix}*", count=10_000)}


def lines_of(settings, user):
    with connect(settings) as store:
        return (store.get(key(settings, f"interactions:{user}")) or b"").count(b"\n")


def did(user, kind="view", item="dune", **fields):
    return {"user_id": user, "item_id": item, "kind": kind, **fields}


@contextmanager
def sending_again_and_again(settings, interaction):
    def keep_sending():
        while not enough.wait(0.1):
            outsider.publish("interactions", interaction)

    enough = Event()
    with closing(Outsider(settings)) as outsider, ThreadPoolExecutor() as threads:
        outsider.publish("interactions", interaction)
        sending = threads.submit(keep_sending)
        try:
            yield
        finally:
            enough.set()
        sending.result()


def until(condition):
    return asyncio.to_thread(eventually, condition)


async def test_idle_visitors_and_expired_items_go_but_not_while_an_event_waits(settings):
    days = IDLE_SECONDS / 86_400
    settings = settings.changed(visitor_days=days, expired_days=days, **PATIENT)
    shop = Producer({"bootstrap.servers": settings.kafka, "transactional.id": settings.namespace})
    async with workers_in_this_process(settings), Client(settings) as client:
        # Until it is committed, this purchase waits in Kafka.
        await asyncio.to_thread(shop.init_transactions, 60)
        shop.begin_transaction()
        shop.produce(
            f"{settings.namespace}.interactions", json.dumps(did("slow", "purchase", "emma")), partition=0
        )
        assert shop.flush(30) == 0

        stayers = {"slow", "buyer", "buyer's phone", "rater", "marker", "curious", "active"}
        idlers = {"idler", "idler's phone", *(f"passer-by {number}" for number in range(200))}
        with closing(Outsider(settings)) as outsider:
            # An old log lives from its import.
            views = (did(user, timestamp=1_500_000_000) for user in stayers | idlers)
            outsider.publish(
                "interactions", *views, did("buyer", "purchase"), did("idler", "impression"), partition=1
            )
        await client.rate("rater", "emma", 4)
        await client.feedback("marker", "emma", "seen")
        await client.describe_user("curious", ["Fiction"])
        for user in ("buyer", "idler"):
            await client.merge(user, f"{user}'s phone")
        await client.describe_item("news", "Old news", expires_at=time.time())
        await client.describe_item("offer", "Still on", expires_at=time.time() + 3600)
        await until(lambda: holders(settings) == stayers | idlers)
        await asyncio.sleep(IDLE_SECONDS + 1.3)
        assert holders(settings) == stayers | idlers
        assert b"Old news" in every_byte(settings, with_log=False)

        before = bytes_held(settings)
        with sending_again_and_again(settings, did("active", item="ubik", timestamp=1_500_000_000)):
            await asyncio.to_thread(shop.commit_transaction, 60)
            await until(lambda: holders(settings) <= stayers)
            status = await wait_until_learned(settings)
            assert holders(settings) == stayers
            assert (status.users, status.interactions) == (6, 9)
            assert stored_popularity(settings)["dune"] == (5 + 5 * 3) * 1_000_000
        held = every_byte(settings, with_log=False)
        assert [each in held for each in (b"idler", b"passer-by", b"Old news", b"Still on")] == [0, 0, 0, 1]
        assert bytes_held(settings) < before / 2


async def test_the_cap_the_kinds_and_the_attribute_names_through_a_restart(settings):
    def described(number, value):
        names = range(number * MAX_ATTRIBUTES, (number + 1) * MAX_ATTRIBUTES)
        return {"item_id": f"item {number}", "attributes": {f"name {name}": value for name in names}}

    # A short `expired_days` makes the learn worker look for what is due more often.
    settings = settings.changed(max_history=16, expired_days=1e-5, **PATIENT)
    one_more = {"item_id": "dune", "attributes": {"one more": 1}}
    with closing(Outsider(settings)) as outsider:
        async with workers_in_this_process(settings.changed(kinds={"share": 0.9})):
            for kind in ("view", "impression", "purchase"):
                outsider.publish(
                    "interactions", *(did("ann", kind, item, timestamp=item) for item in range(100))
                )
            outsider.publish("interactions", *[did("bo", "share", timestamp=9)] * 50, did("cy", item="emma"))
            outsider.publish(
                "items", *(described(number, 1) for number in range(MAX_NAMES // MAX_ATTRIBUTES))
            )
            outsider.publish("items", one_more, described(0, None))
            status = await wait_until_learned(settings)
            assert (status.interactions, status.dead_letters) == (16 + 16 + 100 + 2, 1)
            assert "past the limit of 10,000 names" in outsider.next_dead_letter()["error"]
            await until(
                lambda: lines_of(settings, "ann") <= 132 * 9 / 8 + 1 and lines_of(settings, "bo") <= 2
            )
            sums = stored_popularity(settings)
            assert (sums["dune"], sums["emma"]) == (4_500_000, 3_000_000)

        async with workers_in_this_process(settings.changed(kinds={"view": 0.2})):
            outsider.publish("interactions", did("di", "share"))
            outsider.publish("items", one_more)
            status = await wait_until_learned(settings)
            assert (status.interactions, status.dead_letters, status.odd_workers) == (134, 2, [])
            assert "kind 'share' is not one of" in outsider.next_dead_letter()["error"]
            sums = stored_popularity(settings)
            assert (sums.get("dune"), sums["emma"]) == (None, 1_000_000)


async def test_a_bot_is_erased_in_slices_and_its_items_leave_redis_and_the_workers(settings):
    # A short `expired_days` makes workers look for what is due more often.
    settings = settings.changed(expired_days=1e-5, **PATIENT)
    ratings = ({"user_id": "bot", "item_id": f"spam {item}", "rating": 5} for item in range(5_500))
    async with workers_in_this_process(settings) as workers, Client(settings) as client:
        with closing(Outsider(settings)) as outsider:
            outsider.publish("ratings", *ratings)
        await client.rate("ann", "dune", 5)
        await client.delete_item("emma")
        await wait_until_learned(settings)
        first_copies = [weakref.ref(worker.replica.current.model.state) for worker in workers]
        await client.erase("bot")
        await wait_until_learned(settings)
        assert b"spam" not in every_byte(settings, with_log=False)
        assert max(map(len, (held for name, held in contents(settings).items() if ":row" in name))) == 1

        deadline = time.monotonic() + 30
        while any(worker.replica.current.model.state.items.ids != ["dune"] for worker in workers):
            assert time.monotonic() < deadline
            reply = await client.recommend()
            assert (reply.fresh, [item.item_id for item in reply.items]) == (True, ["dune"])
            assert not any(worker.problem() for worker in workers)
        for item in ("emma", "ubik"):
            await client.rate("bo", item, 4)
        assert [item.item_id for item in (await client.recommend("ann")).items] == ["ubik"]
        assert (await wait_until_learned(settings)).ratings == 3
        await until(lambda: not any(copy() for copy in first_copies))
