"""What can go wrong with a request. Each message is ready to show, and each kind has its exit code."""


class TowerError(Exception):
    exit_code = 1

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.message = message
        self.code = code


class BadUsage(TowerError):
    """The request, or the factory file, is wrong."""

    exit_code = 2


class Refused(TowerError):
    """The engine understood and said no; `code` says why."""

    exit_code = 3


class NoEngine(TowerError):
    exit_code = 4

    def __init__(self, factory: str) -> None:
        super().__init__(
            f"no engine is running for {factory}; start one with `tower` or `tower serve`", "no_engine"
        )


class NoAnswer(TowerError):
    """An engine holds the socket, but did not answer in time or hung up."""


def from_reply(reply: dict[str, str]) -> TowerError:
    code = reply["refused"]
    kind = {"bad_request": BadUsage, "bad_factory": BadUsage, "failed": TowerError}.get(code, Refused)
    return kind(reply["message"], code)
