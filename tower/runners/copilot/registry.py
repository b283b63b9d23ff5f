"""Reads `providers.json`, the user's own model providers."""

from collections.abc import Mapping
from pathlib import Path

from tower.runners.copilot.settings import read
from tower.runners.launch.variables import own_folder
from tower.runners.sessions import fields


def file(env: Mapping[str, str]) -> Path:
    return Path(env.get("COPILOT_PROVIDERS_CONFIG") or own_folder("copilot", env) / "providers.json")


def urls(env: Mapping[str, str]) -> dict[str, str]:
    """Return each provider's address by its name. Its models are named `NAME/MODEL`."""
    # The variable outranks the file, unless another variable names the file.
    if env.get("COPILOT_PROVIDER_BASE_URL") and not env.get("COPILOT_PROVIDERS_CONFIG"):
        return {}
    listed = fields.items(read(file(env)), "providers")
    return {fields.text(each, "name"): url for each in listed if (url := fields.text(each, "baseUrl"))}
