"""Operation ids: a request that is repeated gets its first answer again, and does nothing twice."""

import hashlib
import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tower.engine.core.context import Context
from tower.rules.records import Operation
from tower.rules.refusal import Refusal, quoted

Result = Mapping[str, Any] | Refusal


class Once:
    """One request, which may have been made before."""

    def __init__(self, context: Context, caller: str, operation: str | None, *request: object) -> None:
        self._context = context
        self._store = context.store
        self._operation = operation or f"op-{secrets.token_hex(16)}"
        self._key = f"{caller} {self._operation}"
        self._request = hashlib.sha256(json.dumps(request).encode()).hexdigest()

    def earlier(self) -> Result | None:
        done = self._store.operations.get(self._key)
        if done is None:
            return None
        if done.request != self._request:
            return Refusal(
                "operation_mismatch",
                f"the operation {quoted(self._operation)} was used for another request; choose a new id",
            )
        return Refusal.from_json(done.answer) if "refused" in done.answer else done.answer

    def do(self, step: Callable[[], Result]) -> Result:
        """Take the step and keep its answer in one transaction, so that a crash leaves both or neither."""
        if (earlier := self.earlier()) is not None:
            return earlier
        with self._store.transaction():
            result = step()
            answer = result.as_json() if isinstance(result, Refusal) else result
            self._store.operations.put(Operation(self._key, self._request, answer, self._context.clock.now()))
        return result

    def amend(self, answer: Mapping[str, Any]) -> None:
        """Replace the kept answer with the one that the caller is given, once the step has finished."""
        with self._store.transaction():
            self._store.operations.put(replace(self._store.operations[self._key], answer=answer))
