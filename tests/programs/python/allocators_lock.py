"""Allocates while Python's lock on its allocators is taken, as it is in a child that was forked
while another thread held it. The lock lies just before their table in _PyRuntime."""
import ctypes
import signal
import sys

api = ctypes.pythonapi
table = ((ctypes.c_void_p * 5) * 3)()
for domain in range(3):
    api.PyMem_GetAllocator(domain, table[domain])
runtime = ctypes.addressof(ctypes.c_char.in_dll(api, "_PyRuntime"))
place = runtime + ctypes.string_at(runtime, 1 << 14).index(bytes(table)) - 8
if sys.version_info < (3, 13):
    lock = ctypes.c_void_p.from_address(place)
    take, release = lambda: api.PyThread_acquire_lock(lock, 1), lambda: api.PyThread_release_lock(lock)
else:
    lock = ctypes.c_void_p(place)
    take, release = lambda: api.PyMutex_Lock(lock), lambda: api.PyMutex_Unlock(lock)

signal.alarm(20)
take()
kept = [bytes(400) for _ in range(10000)]  # kept
release()
