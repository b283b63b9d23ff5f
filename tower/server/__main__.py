"""An engine in the background, as `tower.client.start` runs it. It says one line when it is open."""

import json
import os
import sys
from contextlib import suppress
from typing import cast

from tower.client.start import Purpose
from tower.engine.engine import Engine
from tower.protocol.errors import TowerError
from tower.protocol.home import Home
from tower.server.main import keep_while_open, run


def main(factory: str, purpose: Purpose) -> int:
    def opened(engine: Engine) -> None:
        keep_while_open(engine, sys.stdin.fileno(), purpose)
        _say({"result": True})

    try:
        if not run(Home(factory), purpose, opened):
            _say({"result": False})
    except TowerError as error:
        _say({"refused": error.code, "message": error.message})
        return error.exit_code
    return 0


def _say(reply: dict[str, object]) -> None:
    # Whoever started it may have gone already.
    with suppress(OSError):
        os.write(sys.stdout.fileno(), json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], cast(Purpose, sys.argv[2])))
