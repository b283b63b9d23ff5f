"""The secrets in a node's own environment. Only their fingerprints leave it, or are kept on its disk."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from tower.factory.servers import McpServer
from tower.node.fingerprints import Fingerprint
from tower.node.secrets import Secrets
from tower.protocol.home import Home


class ServedSecrets:
    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._file = Path(home.folder, "fingerprints.json")
        self.redactor = Secrets(environment, self._load() if home.live_folders() else ())

    async def learn(self, names: Collection[str], servers: Collection[McpServer] = ()) -> list[Fingerprint]:
        """Blank the credentials among some variables from now on. Returns the fingerprints of all that are blanked."""
        self.redactor.learn_variables(names)
        for server in servers:
            self.redactor.add(*server.secrets(self._environment))
        fingerprints = self.redactor.fingerprints()
        with suppress(OSError):  # they matter only to a later process with another environment
            draft = self._file.with_suffix(".new")
            draft.write_text(json.dumps(fingerprints))
            draft.replace(self._file)
        return fingerprints

    def _load(self) -> list[Fingerprint]:
        with suppress(OSError, ValueError, TypeError):
            return [Fingerprint(*each) for each in json.loads(self._file.read_bytes())]
        return []
