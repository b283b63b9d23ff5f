"""Writes the files that a test starts from."""

import json
import time

from tower.node.files.interface import CLOCK_SLACK


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def put_all(folder, files):
    """Write files by their names, and return their texts by their paths. What is not text is written as JSON."""
    texts = {name: text if isinstance(text, str) else json.dumps(text) for name, text in files.items()}
    return {put(folder / name, text): text for name, text in texts.items()}


def toml_table(name, keys):
    """Strings, numbers and lists of them are written alike in JSON and TOML. `None` leaves a key out."""
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None)
    return f"[{name}]\n{''.join(lines)}"


def outlast_file_times():
    """Wait until Tower can tell a change from before this call from one after it. File times are coarse."""
    time.sleep(CLOCK_SLACK * 2)
