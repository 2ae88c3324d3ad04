"""Replicas of the tokendraw server on Ray Serve: see docs/ray.md."""

try:
    import ray.serve  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"tokendraw.ray needs Ray, and {error.name} is missing: install tokendraw[ray]",
        name=error.name,
    ) from None

from tokendraw.ray._application import build_app
from tokendraw.ray._local import local_ray

__all__ = ["build_app", "local_ray"]
