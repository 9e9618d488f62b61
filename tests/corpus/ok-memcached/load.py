"""Writes 60 MB to the cache on the socket in this folder, and stops it."""
import os
import socket
import time

while not os.path.exists("cache.sock"):
    time.sleep(0.05)
time.sleep(0.1)
with socket.socket(socket.AF_UNIX) as link:
    link.connect("cache.sock")
    stored = 0
    for key in range(60000):
        link.sendall(b"set key%d 0 0 1000\r\n%s\r\n" % (key, b"v" * 1000))
        stored += link.recv(100) == b"STORED\r\n"
    print("stored", stored, flush=True)
    link.sendall(b"shutdown\r\n")
