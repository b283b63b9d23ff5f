"""Decides whose fault a failure is, and says its cause in one sentence.

Only a CLI's own messages are classified: the error in its final result, a notice that it is retrying, or what it
wrote before it called the model. Whatever an agent or its tools print is the work's.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto

from tower.text import one_line

_WIDTH = 240
_IT_SAID = " It said: "
_CANNOT_EXECUTE = (126, 127)
_STATUS = re.compile(r"\b(?:status|code|error|http)\W{1,5}([45]\d\d)\b", re.IGNORECASE)
_OF_THE_REQUEST = (400, 404, 413, 422)
_QUOTATION = re.compile(r"(?<!\w)'[^']*'(?!\w)|`[^`]*`" r'|\\"[^"]*\\"|(?:(?<=\w )|(?<=\w: ))"[^"]*"')
"""It leaves the strings of a JSON body, which are the service's own words."""
_LOG_IN = re.compile(
    r"not (?:logged|signed) in|(?:log|sign) ?(?:in|out and sign in) again|run /login|\bunauth(?:ori[sz]ed|enticated)\b"
    r"|authentication[ _](?:failed|error|information)|error authenticating|auth method in|invalid_grant"
    r"|(?:invalid|incorrect|missing) (?:x-)?api.?key|api key (?:not valid|expired)|_(?:API_KEY|TOKEN)`? environment"
    r"|missing environment variable|token (?:has |was |is )?(?:expired|revoked|been revoked)|could not be refreshed"
    r"|could not load (?:the default )?credentials|organization has been disabled",
    re.IGNORECASE,
)
_CREDITS = re.compile(
    r"credit balance|(?:out of|insufficient|no more|more) credits|insufficient.quota|billing.(?:details|error|not)"
    r"|payment required|spend(?:ing)? (?:cap|limit)|you have no quota|out of extra usage|ChatGPT plan, upgrade"
    r"|billing.hard.limit|your specified [\w ]{0,20}usage limits",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"rate.?limit|usage limit|hit your \w* ?limit|quota|too many requests|resource.exhausted|overloaded"
    r"|high demand|at capacity|capacity unavailable",
    re.IGNORECASE,
)
_NETWORK = re.compile(
    r"\bE(?:CONN(?:RESET|REFUSED|ABORTED)|TIMEDOUT|NOTFOUND|AI_AGAIN|(?:NET|HOST)UNREACH|NETDOWN)\b"
    r"|connection (?:error|dropped|refused|reset|closed|failed|lost)|(?:could not|unable to) (?:connect|reach)"
    r"|fetch failed|error sending request|stream (?:disconnected|idle timeout)|socket hang up|premature close"
    r"|(?:request|connection|operation) timed out|network (?:error|is unreachable)|waiting for network|dns error"
    r"|API Error: terminated|went to sleep",
    re.IGNORECASE,
)
_NO_PROGRAM = re.compile(r"\benv: \W?([\w.-]+)\W?: No such file|([\w.-]+): (?:command )?not found")
_ERROR_LINE = re.compile(
    r"^(?:Uncaught )?(?:[\w.]*(?:Error|Exception)|FATAL ERROR)\b[^:\n]{0,60}: .+", re.MULTILINE
)
_TRAILER = re.compile(r"Node\.js v\d|\s+at \S|\s*[\]}]\s*$|note: run with `RUST_BACKTRACE")


class Blame(Enum):
    PASSING = auto()
    """It goes away by itself, as a network gap or a rate limit does."""
    RUNNER = auto()
    """Every run of the runner would meet it, until the operator acts."""
    WORK = auto()


@dataclass(frozen=True)
class Failure:
    """An error, as a CLI reported it."""

    message: str
    status: int = 0
    """The model service's HTTP status, if it is known."""
    resets_at: float | None = None
    """The time that the service stated, in seconds since the epoch."""
    unfit: bool = False
    """The runner is known to be unusable, and the message names the cause and the fix."""


@dataclass(frozen=True)
class Diagnosis:
    blame: Blame
    why: str
    resets_at: float | None = None


def diagnose(failure: Failure) -> Diagnosis:
    """Classify a failure. A service that rejects a request may quote it, so what it quotes is not read."""
    message = failure.message
    if failure.unfit:
        return Diagnosis(Blame.RUNNER, one_line(message, 3 * _WIDTH))
    said = one_line(message, _WIDTH)
    status = failure.status or (int(stated[1]) if (stated := _STATUS.search(message)) else 0)
    if status in _OF_THE_REQUEST:
        message = _QUOTATION.sub("", message)
    is_limit = status == 429 or (status in (0, 403) and bool(_LIMIT.search(message)))
    if is_limit and failure.resets_at is not None:
        return Diagnosis(Blame.PASSING, said, failure.resets_at)
    if status == 402 or (status < 500 and _CREDITS.search(message)):
        advice = "Its account has no credit left. Add some, or raise its limit."
        return Diagnosis(Blame.RUNNER, advised(advice, said))
    if is_limit or status == 408 or status >= 500 or (not status and _NETWORK.search(message)):
        return Diagnosis(Blame.PASSING, said, failure.resets_at)
    if status in (401, 403, 407) or _LOG_IN.search(message):
        advice = "It has no valid log-in. Log in to the CLI, or name its key in `env_from`."
        return Diagnosis(Blame.RUNNER, advised(advice, said))
    return Diagnosis(Blame.WORK, said)


def advised(advice: str, said: str) -> str:
    return f"{advice}{_IT_SAID}{said}"


def advice_in(why: str) -> str:
    """Return a cause without the service's own words, which may differ for each request."""
    return why.partition(_IT_SAID)[0]


def failure_to_start(exit_code: int, stderr: str, *, sandboxed: bool = False) -> Failure:
    """Describe a CLI that exited before it called the model, when all of its output was still its own."""
    if exit_code not in _CANNOT_EXECUTE:
        return Failure(_error_in(stderr) or " ".join(_telling_lines(stderr)[-3:]))
    if missing := _NO_PROGRAM.search(stderr):
        program = missing[1] or missing[2]
        fix = "Install it, or add its folder to PATH and start Tower again."
        if sandboxed:
            fix = "The sandbox hides /tmp, /run and private files; `tower doctor` says if it is in one of those."
        return Failure(f"The CLI needs `{program}`, which was not found. {fix}", unfit=True)
    return Failure(f"The CLI cannot be run: {crash_cause(stderr)}", unfit=True)


def crash_cause(stderr: str) -> str:
    """Return the line that says why a program failed. After a stack trace, that is not the last one."""
    lines = stderr.rstrip().split("\n")
    ends_in_a_trace = _TRAILER.match(lines[-1]) or "FATAL ERROR: " in stderr
    error = _error_in(stderr) if ends_in_a_trace else ""
    return error or next(reversed(_telling_lines(stderr)), "")


def _error_in(stderr: str) -> str:
    """Return the last line that has the form of an uncaught exception, if there is one."""
    return next(reversed(_ERROR_LINE.findall(stderr)), "")


def _telling_lines(stderr: str) -> list[str]:
    return [line.strip() for line in stderr.split("\n") if line.strip() and not _TRAILER.match(line)]
