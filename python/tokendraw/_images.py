"""Turns the images in a conversation into the data: URLs that the server's own reader takes."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# A part's type, and the keys that may hold its image: transformers', vLLM's and OpenAI's.
_KEYS = {
    "image": ("image", "path", "url"),
    "image_pil": ("image_pil",),
    "image_url": ("image_url",),
}


def with_image_urls(message: object) -> object:
    content = message.get("content") if isinstance(message, Mapping) else None
    if not isinstance(message, Mapping) or not isinstance(content, list | tuple):
        return message
    return {**message, "content": [*map(_as_url_part, content)]}


def _as_url_part(part: object) -> object:
    if not isinstance(part, Mapping) or not isinstance(part.get("type"), str):
        return part
    for key in _KEYS.get(part["type"], ()):
        image = part.get(key)
        if image is not None and not isinstance(image, Mapping):
            return {"type": "image_url", "image_url": _as_url(image)}
    return part


def _as_url(image: Any) -> str:
    """A string is never a path, since messages often come from somebody else."""
    if isinstance(image, str) and image[:5].lower() == "data:":
        return image
    if isinstance(image, os.PathLike):
        image = Path(image).read_bytes()
    elif hasattr(image, "getexif"):
        from PIL import ImageOps

        file = io.BytesIO()
        ImageOps.exif_transpose(image).convert("RGBA").save(file, "PNG", compress_level=1)
        image = file.getvalue()
    if not isinstance(image, bytes | bytearray | memoryview):
        raise TypeError(
            "messages: an image must be a pathlib.Path, bytes, a PIL image or a data: URL,"
            f" got {type(image).__name__}"
        )
    return "data:;base64," + base64.b64encode(image).decode()
