"""Why an MCP server cannot be used. A cause is worded to follow "The MCP server NAME"."""

from tower.durations import brief


class Unusable(Exception):
    """The server cannot serve this request. The next one tries again."""


class LogInNeeded(Unusable):
    """The operator must run `tower mcp login`."""


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def too_slow(key: str, seconds: float) -> Unusable:
    return Unusable(f"did not answer within {brief(seconds)}; raise its `{key}` if it needs longer")


def failed(error: BaseException) -> Unusable:
    """The cause of an error that nothing else explains."""
    return error if isinstance(error, Unusable) else Unusable(f"failed: {str(error) or type(error).__name__}")
