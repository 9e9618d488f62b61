"""An asyncio service that subscribes a listener for each request, beside a bounded cache."""
import asyncio
import functools
import json
import os

listeners = []


@functools.lru_cache(maxsize=500)
def template(number):
    return str(number % 10) * 8000


def subscribe(body):
    listeners.append(functools.partial(print, json.loads(body)))  # Leak: never unsubscribed.


async def serve():
    for request in range(9000):
        template(request % 700)
        subscribe(json.dumps({"id": request, "topics": [f"topic-{request}", "x" * 200]}))
        if request % 10 == 0:
            await asyncio.sleep(0.001)


asyncio.run(serve())
print("subscribed", len(listeners), flush=True)
os._exit(0)
