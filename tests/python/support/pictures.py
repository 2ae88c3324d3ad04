"""Pictures for tests and benchmarks."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw


def spelling(text):
    """What the scripted model reads as "[text]"."""
    reds = np.frombuffer(text.encode(), np.uint8)
    return Image.fromarray(np.stack([reds, reds // 2, reds // 3], -1)[None])


def shape(kind, colour, size=(480, 200), place=0.5):
    picture = Image.new("RGB", size, "white")
    x, y, radius = size[0] * place, size[1] / 2, min(size) * 0.4
    draw = ImageDraw.Draw(picture)
    if kind == "circle":
        draw.circle((x, y), radius, fill=colour)
    elif kind in ("triangle", "square"):
        draw.regular_polygon((x, y, radius), 3 if kind == "triangle" else 4, fill=colour)
    else:
        draw.text((x, y), kind, fill=colour, anchor="mm", font_size=radius)
    return picture


def file_of(picture, kind="PNG"):
    file = io.BytesIO()
    picture.save(file, kind)
    return file.getvalue()


def url_of(picture):
    data = picture if isinstance(picture, bytes) else file_of(picture)
    return "data:image/png;base64," + base64.b64encode(data).decode()


def asking(*parts):
    """A user's message of texts and pictures, as chat completions take it."""
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": url_of(part)}}
        for part in parts
    ]
    return [{"role": "user", "content": content}]
