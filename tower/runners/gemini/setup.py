"""How the user has set up Gemini CLI for one folder: its four settings files, its trust and its `.env`.

The CLI takes no settings on its command line, and a project's would outrank Tower's. So Tower merges the
project's settings into the user's, and the CLI is told to read only the result.
"""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from tower.factory.model import Runner
from tower.runners.agent_cli import read_settings
from tower.runners.gemini import dotenv
from tower.runners.interface import Json
from tower.runners.launch.variables import own_folder
from tower.runners.sessions import fields

SYSTEM_FOLDER = Path(
    "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
)
API_KEY, VERTEX, GOOGLE_LOG_IN = "gemini-api-key", "vertex-ai", "oauth-personal"

_ADDED_UP = re.compile(
    r"(policy|adminPolicy)Paths|tools\.exclude|advanced\.excludedEnvVars|\w+\.disabled|hooks\.\w+"
    r"|context\.(includeDirectories|fileFiltering\.customIgnoreFilePaths)"
)
"""The lists to which a later file adds. It replaces any other."""
_FOR_THE_MODEL = re.compile(
    r"GEMINI_(MODEL|SYSTEM_MD|CLI_CUSTOM_HEADERS|API_KEY_AUTH_MECHANISM)|CODE_ASSIST_ENDPOINT"
    r"|GOOGLE_(GENAI_\w+|(GEMINI|VERTEX)_BASE_URL|CLOUD_(LOCATION|PROJECT(_ID)?|QUOTA_PROJECT))"
)
_CREDENTIALS = {API_KEY: ("GEMINI_API_KEY",), VERTEX: ("GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS")}


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    values: Json

    @classmethod
    def read(cls, path: Path) -> "SettingsFile":
        return cls(path, read_settings(path))

    def get(self, key: str) -> Any:
        return fields.at(self.values, *key.split("."))


class GeminiSetup:
    """Raises `Unfit` if a file cannot be parsed."""

    def __init__(self, runner: Runner, env: Mapping[str, str], work_dir: Path, checkout: Path) -> None:
        self.runner, self.env, self.work_dir, self.checkout = runner, env, work_dir, checkout
        self.folder = own_folder("gemini", env)
        self.home = self.folder.parent
        system = self._moved("SYSTEM_SETTINGS", SYSTEM_FOLDER / "settings.json")
        self.system = SettingsFile.read(system)
        self.defaults = SettingsFile.read(
            self._moved("SYSTEM_DEFAULTS", system.with_name("system-defaults.json"))
        )
        self.user = SettingsFile.read(self.folder / "settings.json")
        tracked = work_dir / ".gemini/settings.json"
        self.project = SettingsFile.read(tracked if tracked.exists() else checkout / ".gemini/settings.json")
        if os.path.realpath(checkout) == os.path.realpath(self.home):
            self.project = SettingsFile(self.project.path, {})
        self.trust_rules = SettingsFile.read(
            self._moved("TRUSTED_FOLDERS", self.folder / "trustedFolders.json")
        )

    def _moved(self, name: str, usual: Path) -> Path:
        return Path(self.env.get(f"GEMINI_CLI_{name}_PATH") or usual)

    @cached_property
    def trusted(self) -> bool | None:
        """Whether the user trusts the folder, or `None` if they have not said."""
        if self.env.get("GEMINI_RESTRICTED_MODE") == "true":
            return False
        if (stated := self.env.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
            return stated == "true"
        above = merged(self.defaults.values, self.user.values, self.system.values)
        if fields.at(above, "security", "folderTrust", "enabled") is False:
            return True
        checkout = Path(os.path.realpath(self.checkout))
        for place, level in sorted(self.trust_rules.values.items(), key=lambda rule: -len(rule[0])):
            covered = os.path.dirname(place) if level == "TRUST_PARENT" else place
            if "\0" not in covered and checkout.is_relative_to(os.path.realpath(covered)):
                return level in ("TRUST_FOLDER", "TRUST_PARENT")
        return None

    @property
    def own_files(self) -> tuple[SettingsFile, ...]:
        """The user's settings and, in a trusted folder, the project's."""
        return (self.user, self.project) if self.trusted else (self.user,)

    @property
    def files(self) -> tuple[SettingsFile, ...]:
        """The settings in force, weakest first."""
        return (self.defaults, *self.own_files, self.system)

    @cached_property
    def _in_force(self) -> Json:
        return merged(*(file.values for file in self.files))

    def get(self, key: str) -> Any:
        return fields.at(self._in_force, *key.split("."))

    def strings(self, key: str) -> list[str]:
        return strings(self.get(key))

    def source(self, key: str) -> SettingsFile | None:
        """Return the file that decides a setting."""
        return next((file for file in reversed(self.files) if file.get(key) is not None), None)

    def path(self, setting: str) -> Path:
        return self.home / setting[2:] if setting.startswith("~/") else self.work_dir / setting

    @cached_property
    def env_file(self) -> Path | None:
        """The `.env` that the CLI loads in the user's checkout."""
        plain = bool(self.trusted) and not self.get("advanced.ignoreLocalEnv")
        return dotenv.nearest(self.checkout, self.home, plain=plain)

    @cached_property
    def variables(self) -> Mapping[str, str]:
        return {**dotenv.variables(self.env_file), **self.env}

    @cached_property
    def auth(self) -> str:
        """The kind of log-in. A key that the factory names outranks any but Vertex AI."""
        chosen = fields.text(self.get("security.auth"), "selectedType")
        if not chosen and self.variables.get("GOOGLE_GENAI_USE_GCA") == "true":
            chosen = GOOGLE_LOG_IN
        if not chosen and self.variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
            chosen = VERTEX
        keys = self.env if chosen else self.variables
        return API_KEY if chosen != VERTEX and keys.get("GEMINI_API_KEY") else chosen

    def model_variables(self) -> dict[str, str]:
        """Return the variables that choose the model, its provider and the key for that provider."""
        return {
            name: value
            for name, value in self.variables.items()
            if (_FOR_THE_MODEL.fullmatch(name) or name in _CREDENTIALS.get(self.auth, ()))
            and "\0" not in value
        }


def strings(setting: object) -> list[str]:
    """Return the texts of a setting that may be one, or a list."""
    return [each for each in fields.items(setting) or [setting] if isinstance(each, str) and each]


def merged(*settings: Json) -> dict[str, Any]:
    """Merge settings as the CLI does, weakest first."""
    result: dict[str, Any] = reduce(_merge, settings, {})
    return result


def _merge(weak: Any, strong: Any, key: str = "") -> Any:
    if isinstance(weak, list) and _ADDED_UP.fullmatch(key):
        return [*weak, *(strong if isinstance(strong, list) else [strong])]
    if not isinstance(strong, dict) or key.startswith("mcpServers."):
        return strong
    weak = fields.table(weak)
    prefix = f"{key}." if key else ""
    return {**weak, **{name: _merge(weak.get(name), value, prefix + name) for name, value in strong.items()}}
