"""A service with two leaks, one of them of objects that other lines make. Also a WSGI application."""
import json
import os
import socket
import time

history, names = [], {}


def parse(number):
    return json.loads('{"path": "/catalogue/%0200d"}' % number)["path"]  # made


def answer(number):
    path = parse(number)
    history.append((path, f"{number:080d}"))  # kept
    names[number] = str(number).rjust(100)  # named


def application(environment, start_response):
    history.append([f"{len(history):0200d}" for _ in range(100)])  # served
    start_response("200 OK", [])
    return [b"%d" % os.getppid()]


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)):
        # By the clock, so that the growth is even on a busy machine too.
        start = time.monotonic()
        for request in range(20000):
            answer(request)
            if request % 100 == 0:
                time.sleep(max(0, start + request / 20000 - time.monotonic()))
