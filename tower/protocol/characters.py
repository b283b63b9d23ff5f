"""Makes parsed JSON safe to encode again."""

from typing import Any


def whole_characters(data: Any) -> Any:
    """Replace lone surrogates, which JSON allows but UTF-8 cannot encode."""
    if isinstance(data, str):
        try:
            if not data.isascii():
                data.encode()
        except UnicodeEncodeError:
            return data.encode(errors="replace").decode()
        return data
    if isinstance(data, dict):
        return {whole_characters(key): whole_characters(value) for key, value in data.items()}
    return [whole_characters(item) for item in data] if isinstance(data, list) else data
