"""The operator's terminals on the engine's own machine."""

import asyncio
import fcntl
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tower.node.child_env import child_environment
from tower.node.terminals.interface import Screen, ScreenSpec
from tower.node.threads import in_thread
from tower.protocol.home import Home
from tower.runners.interface import Conversation, Plan, Unfit
from tower.runners.registry import preset_for

_CHECK_EVERY = 0.2


class LocalTerminals:
    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self._home = home
        self._environment = environment

    async def prepare(self, spec: ScreenSpec) -> Screen:
        try:
            return await in_thread(self._prepare, spec)
        except (Unfit, OSError) as error:
            return Screen(why_not=str(error))

    async def wait_until_gone(self, name: str) -> None:
        while True:
            # A shortage of descriptors or threads says nothing of the terminal.
            with suppress(OSError):
                if await in_thread(self._clear_if_gone, name):
                    return
            await asyncio.sleep(_CHECK_EVERY)

    def _prepare(self, spec: ScreenSpec) -> Screen:
        run, variables, preset = spec.run, spec.variables, preset_for(spec.runner)
        assert run.conversation is not None
        folder = self._folder(spec.terminal)
        folder.mkdir(mode=0o700)
        env = child_environment(self._home, self._environment, variables.inherited, variables.literal)
        plan = Plan(
            spec.runner,
            run.agent,
            spec.tuning,
            spec.factory_dir,
            Path(run.work_dir),
            spec.checkout,
            folder,
            folder / "instructions.md",
            env,
            api_url="",
            token="",
            conversation=Conversation(Path(self._home.conversations, run.first_run), run.conversation),
        )
        if why := preset.cannot_resume(plan, run.conversation):
            return Screen(why_not=why)
        screen = preset.own_screen(plan, run.conversation)
        named = {name: env[name] for name in (*variables.inherited, *variables.literal) if name in env}
        program = shutil.which(screen.argv[0], path=env["PATH"]) or screen.argv[0]
        return Screen((program, *screen.argv[1:]), {**named, **screen.env})

    def _clear_if_gone(self, name: str) -> bool:
        path = Path(self._home.terminals, name)
        with suppress(FileNotFoundError), path.open("rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            path.unlink()
        shutil.rmtree(self._folder(name), ignore_errors=True)
        return True

    def _folder(self, name: str) -> Path:
        return Path(self._home.terminals, f"{name}.cli")
