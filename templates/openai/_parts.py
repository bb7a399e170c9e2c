"""The parts of a message, in wire form, to and from those of Chat Completions."""

import re
from mimetypes import guess_extension
from typing import Any

from .._values import member

Data = dict[str, Any]

_DATA_URL = re.compile(r"data:([^,]+);base64,(.*)", re.DOTALL)
_AUDIO_FORMATS = {
    **dict.fromkeys(("audio/wav", "audio/wave", "audio/x-wav"), "wav"),
    **dict.fromkeys(("audio/mpeg", "audio/mp3"), "mp3"),
}


def present(**members: object) -> Data:
    return {key: value for key, value in members.items() if value is not None}


def to_chat_part(part: Data) -> Data | None:
    """Return None for a part that the format cannot carry. Nothing is fetched."""
    source: Data = part.get("source", {})
    if source.get("type") == "url":
        source = _source(source["value"])
    value, media_type = source.get("value"), source.get("mimeType", "")
    essence = media_type.partition(";")[0].strip().lower()
    match part["type"], source.get("type"):
        case "text", _:
            return {"type": "text", "text": part["text"]}
        case "image", "url" | "data" as kind:
            url = value if kind == "url" else f"data:{media_type};base64,{value}"
            image = present(url=url, detail=member(part, "metadata", "detail"))
            return {"type": "image_url", "image_url": image}
        case "audio", "data" if essence in _AUDIO_FORMATS:
            audio = {"data": value, "format": _AUDIO_FORMATS[essence]}
            return {"type": "input_audio", "input_audio": audio}
        case "document", "data":
            name = member(part, "metadata", "filename")
            name = name or f"document{guess_extension(essence) or ''}"
            file = {"filename": name, "file_data": f"data:{media_type};base64,{value}"}
            return {"type": "file", "file": file}
        case "document", "file" if source.get("provider", "openai") == "openai":
            return {"type": "file", "file": {"file_id": value}}
        case _:
            return None


def from_chat_part(part: object) -> Data | None:
    """Return None for a part that AG-UI has no form for."""
    kind = member(part, "type")
    body = member(part, str(kind))
    match kind:
        case "text" | "refusal":
            return {"type": "text", "text": body}
        case "image_url":
            source = _source(member(body, "url") or body)
            return _media("image", source, detail=member(body, "detail"))
        case "input_audio":
            name = member(body, "format")
            media_type = "audio/mpeg" if name == "mp3" else f"audio/{name}"
            return _media("audio", _inline(media_type, member(body, "data")))
        case "file":
            return _media("document", _file(body), filename=member(body, "filename"))
        case _:
            return None


def _media(kind: str, source: Data, **notes: object) -> Data:
    return present(type=kind, source=source, metadata=present(**notes) or None)


def _file(file: object) -> Data:
    if handle := member(file, "file_id"):
        return {"type": "file", "value": handle, "provider": "openai"}
    data = member(file, "file_data")
    source = _source(data)
    # Bare base64 names no type, and PDF is the one that the format takes.
    return source if source["type"] == "data" else _inline("application/pdf", data)


def _source(url: object) -> Data:
    if inline := _DATA_URL.fullmatch(str(url)):
        return _inline(inline[1], inline[2])
    return {"type": "url", "value": url}


def _inline(media_type: str, data: object) -> Data:
    return {"type": "data", "value": data, "mimeType": media_type}
