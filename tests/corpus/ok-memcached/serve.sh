#!/bin/sh
# A cache of 12 MB, which fills in the first fifth of the run. Only the server is profiled.
env -u LD_PRELOAD python3 load.py &
exec memcached -u "$(id -un)" -s cache.sock -m 12 -t 2 --enable-shutdown
