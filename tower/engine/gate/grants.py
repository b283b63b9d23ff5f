"""What the operator has allowed for this session. Grants end with the engine, so none is stored."""

import secrets

from tower.engine.core.context import Context
from tower.protocol import gate_events
from tower.rules.gate import Grant
from tower.rules.refusal import Refusal, quoted


class Grants:
    def __init__(self, context: Context) -> None:
        self.all: dict[str, Grant] = {}
        self._context = context

    def add(self, grant: Grant) -> None:
        """Add a grant, in the caller's transaction."""
        if grant not in self.all.values():
            key = f"grt-{secrets.token_hex(3)}"
            self._record(gate_events.GrantAdded, key, grant)
            self._context.store.after_commit(lambda: self.all.setdefault(key, grant))

    def find(self, key: str) -> Grant | Refusal:
        return self.all.get(key) or Refusal(
            "not_found", f"there is no grant {quoted(key)}; see `tower grants`"
        )

    def remove(self, key: str, kind: type[gate_events.GrantEvent]) -> None:
        """Revoke a grant, even if the revocation cannot be recorded."""
        grant = self.all.pop(key)
        self._context.signals.changed("grants", key)
        self._context.attempt(lambda: self._record(kind, key, grant))

    def _record(self, kind: type[gate_events.GrantEvent], key: str, grant: Grant) -> None:
        context = self._context
        covers = context.secrets.blank(grant.describe())
        context.store.events.add(
            kind(grant=key, agent=grant.agent, tool=grant.tool, up_to=grant.up_to, covers=covers)
        )
        context.store.after_commit(lambda: context.signals.changed("grants", key))
