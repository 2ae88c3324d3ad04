"""Replicas of the tokendraw server on Ray Serve.

    client --HTTP--> Gateway --> Pool --asks Ray for--> Replica, which owns a `tokendraw serve`
                                  |                        | from another node, bytes cross Ray
                                  +--on the same node------+--HTTP on loopback--> that server

The C++ server parses, guards and answers every request, and this package relays the bytes.
`_protocols` has the little that it must know of them, and `_internals` all that is private to Ray.
"""

import sys

try:
    import ray.serve  # noqa: F401
except ModuleNotFoundError as error:
    _message = f"tokendraw.ray needs Ray, and {error.name} is missing: install tokendraw[ray]"
    if sys.argv[:1] == ["-m"]:  # Python is looking for our __main__.
        raise SystemExit(_message) from None
    raise ModuleNotFoundError(_message, name=error.name) from None

from tokendraw.ray._application import build_app
from tokendraw.ray._local import local_ray

__all__ = ["build_app", "local_ray"]
