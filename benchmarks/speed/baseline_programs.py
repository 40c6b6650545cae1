"""The baselines, each run as a process of its own, on uvloop: NAME KAFKA TOPIC ARGUMENT.

A counter reads TOPIC and prints the clock after every ARGUMENT records. An echo answers each request on
TOPIC with a fixed list on the topic ARGUMENT; aiohttp's answers over HTTP, on the port ARGUMENT.
"""

import asyncio
import sys
import time
from typing import Any

import msgspec
import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

_ITEMS = [
    {"item_id": f"i{number}", "score": 1.2345, "source": "blend", "title": "word1 word22 word333 word4444"}
    for number in range(1000, 1010)
]


def _reply(request: dict[str, Any], items: object) -> dict[str, Any]:
    return {"request_id": request["request_id"], "fresh": True, "items": items}


def _say_ready() -> None:
    print("ready", flush=True)


def _say_lap(count: int) -> None:
    print(f"lap {count} {time.perf_counter()}", flush=True)


def _run_faust(kafka: str, topic: str, make_agent: Any) -> None:
    """Faust as it comes, but for its web server."""
    import faust

    app = faust.App(topic, broker=f"kafka://{kafka}", web_enabled=False, env_prefix="BASELINE_")
    app.agent(app.topic(topic))(make_agent(app))
    app.on_partitions_assigned.connect(_ready_on_assignment)
    faust.Worker(app, loglevel="error", quiet=True, redirect_stdouts=False).execute_from_commandline()


async def _ready_on_assignment(*_: object, **__: object) -> None:
    _say_ready()


def faust_count(kafka: str, topic: str, lap_text: str) -> None:
    async def count(stream: Any) -> None:
        counted, lap = 0, int(lap_text)
        async for _ in stream:
            counted += 1
            if counted % lap == 0:
                _say_lap(counted)

    _run_faust(kafka, topic, lambda _: count)


def faust_echo(kafka: str, topic: str, replies_topic: str) -> None:
    def make_agent(app: Any) -> Any:
        replies = app.topic(replies_topic)

        async def echo(stream: Any) -> None:
            async for request in stream:
                await replies.send(value=_reply(request, _ITEMS))

        return echo

    _run_faust(kafka, topic, make_agent)


async def aiokafka_count(kafka: str, topic: str, lap_text: str) -> None:
    counted, lap = 0, int(lap_text)
    async with AIOKafkaConsumer(topic, bootstrap_servers=kafka, auto_offset_reset="earliest") as consumer:
        _say_ready()
        while True:
            before = counted
            counted += sum(map(len, (await consumer.getmany(timeout_ms=1000, max_records=lap)).values()))
            if counted // lap > before // lap:
                _say_lap(counted)


async def aiokafka_echo(kafka: str, topic: str, replies_topic: str) -> None:
    items = msgspec.Raw(msgspec.json.encode(_ITEMS))
    async with (
        AIOKafkaConsumer(topic, bootstrap_servers=kafka, auto_offset_reset="earliest") as consumer,
        AIOKafkaProducer(bootstrap_servers=kafka, acks="all", max_batch_size=500_000) as producer,
    ):
        _say_ready()
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    reply = _reply(msgspec.json.decode(record.value), items)
                    await producer.send(replies_topic, msgspec.json.encode(reply), partition=0)


async def aiohttp_echo(_kafka: str, _topic: str, port: str) -> None:
    from aiohttp import web

    body = msgspec.json.encode(_reply({"request_id": 0}, _ITEMS))

    async def recommend(request: web.Request) -> web.Response:
        await request.read()
        return web.Response(body=body, content_type="application/json")

    app = web.Application()
    app.add_routes([web.post("/recommend", recommend)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port)).start()
    _say_ready()
    await asyncio.Future()


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    asyncio.set_event_loop(loop := uvloop.new_event_loop())
    if coroutine := globals()[name](*arguments):
        loop.run_until_complete(coroutine)
