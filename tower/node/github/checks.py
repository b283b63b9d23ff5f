"""Summarises a failed check from its description, annotations and log."""

import re

from tower.node.github.api import dig
from tower.node.github.replies import Json
from tower.rules.tasks.hosted import FailedCheck
from tower.text import plain

_FAILED = frozenset({"ACTION_REQUIRED", "CANCELLED", "ERROR", "FAILURE", "STARTUP_FAILURE", "TIMED_OUT"})
_LONGEST_PART = 4000
_STAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)


def failed(contexts: list[Json]) -> list[Json]:
    """Return the failed checks. Cancelled ones come last, since another's failure is the usual cause."""
    found = [each for each in contexts if (each.get("conclusion") or each.get("state")) in _FAILED]
    return sorted(found, key=lambda each: each.get("conclusion") == "CANCELLED")


def has_log(context: Json) -> bool:
    return bool(dig(context, "checkSuite", "app", "slug") == "github-actions" and context["databaseId"])


def failed_check(context: Json, log: bytes) -> FailedCheck:
    if "context" in context:
        return FailedCheck(context["context"], context["targetUrl"], plain(context["description"] or ""))
    annotations = "\n".join(
        f"{each['path']}:{each['location']['start']['line']}: {each['message']}"
        for each in filter(None, dig(context, "annotations", "nodes") or ())
    )
    parts = (context["title"], context["summary"], context["text"], annotations, _end_of(log))
    text = "\n\n".join(plain(part[:_LONGEST_PART]) for part in parts if part)
    return FailedCheck(context["name"], context["detailsUrl"], text or context["conclusion"].lower())


def _end_of(log: bytes) -> str:
    """Return what leads up to the last error. After it come only the steps that clean up."""
    error = log.rfind(b"##[error]")
    end = log.find(b"\n", error) if error >= 0 else -1
    last = (log[:end] if end >= 0 else log)[-_LONGEST_PART * 8 :]
    return plain(_STAMP.sub("", last.decode(errors="replace"))).strip()[-_LONGEST_PART:]
