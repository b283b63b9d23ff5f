"""A node's process is replaced, or its lease lapses, and the engine's end hides that."""

import asyncio
import shutil
from dataclasses import replace

import psutil
import pytest

from tests.support.processes import is_frozen
from tests.support.waiting import eventually, until
from tower.cluster.orders import FreezeOrder
from tower.node.commands.interface import PipelineCommand
from tower.node.jobs import Limits
from tower.node.launches.interface import SandboxSpec, SandboxTerms, Variables
from tower.node.launches.local import LocalLaunches
from tower.timers import Timers

pytestmark = pytest.mark.anyio


async def sleeper(far, name):
    await far.launches.launch(far.spec(name, f"echo $$ >{name}.new; mv {name}.new {name}; exec sleep 600"))
    await eventually((far.clone / name).exists)
    return int((far.clone / name).read_text())


async def test_output_goes_on_after_restarts_with_no_line_lost_or_doubled(far):
    script = "for n in 0 1 2; do seq ${n}0001 ${n}3000; until [ -e go$n ]; do sleep 0.01; done; done; exit 3"
    await far.launches.launch(far.spec("a", script))
    seen, positions = [], []
    async for output in far.launches.output("a", {}):
        positions.append(output.position)
        seen += (new := [int(word) for _, lines in output.lines for word in lines.split()])
        if new and new[-1] % 10000 == 3000:
            await far.wire.restart()
            await far.launches.names()
            (far.clone / f"go{new[-1] // 10000}").touch()
    assert seen == [n * 10000 + line for n in range(3) for line in range(1, 3001)]
    assert (output.exit.code, output.position) == (3, max(positions))


@pytest.mark.parametrize("has_started", [False, True])
@pytest.mark.parametrize("in_steps", [False, True])
async def test_a_start_that_a_restart_interrupts_happens_once(far, monkeypatch, in_steps, has_started):
    start, reached = LocalLaunches.start, asyncio.Event()

    async def hang(self, name):
        monkeypatch.setattr(LocalLaunches, "start", start)
        if has_started:
            await start(self, name)
        reached.set()
        await asyncio.Future()

    monkeypatch.setattr(LocalLaunches, "start", hang)
    spec = far.spec("a", "echo ran >>count; cat count")
    if in_steps:
        await far.launches.prepare_command(spec)
    starting = asyncio.create_task(far.launches.start("a") if in_steps else far.launches.launch(spec))
    await reached.wait()
    await far.wire.restart()
    await starting
    assert await far.printed("a") == "ran\n"


async def test_a_launch_whose_folder_has_gone_with_the_process_ends_as_lost(far):
    await far.launches.launch(far.spec("a", "true"))
    await far.launches.wait("a")
    shutil.rmtree(f"{far.wire.served.home.live}/a")
    await far.wire.restart()
    assert [output.exit.code async for output in far.launches.output("a", {})] == [None]


async def test_a_restart_keeps_frozen_what_was_frozen(far):
    paused, free = await sleeper(far, "paused"), await sleeper(far, "free")
    await far.launches.freeze(["paused"])
    await far.wire.restart()
    await far.launches.names()
    await eventually(lambda: not is_frozen(free))
    assert is_frozen(paused)

    assert (await far.launches.freeze_all()).count
    await far.wire.restart()
    await far.launches.thaw(["paused"])
    assert is_frozen(paused)
    assert is_frozen(free)
    await far.launches.thaw_all()
    await eventually(lambda: not is_frozen(paused) and not is_frozen(free))


async def test_the_lease_and_the_ground_stop_each_hold_alone_and_a_late_order_undoes_neither(far):
    pid, served = await sleeper(far, "a"), far.wire.served
    await served.lease_lapsed()
    await far.launches.thaw_all()
    assert is_frozen(pid)
    await far.launches.freeze_all()
    await served.lease_renewed()
    await served.freezer.obey(FreezeOrder(1, everything=False))
    assert is_frozen(pid)
    await far.launches.thaw_all()
    await eventually(lambda: not is_frozen(pid))


@pytest.mark.slow
async def test_launches_freeze_at_the_lease_while_the_nodes_own_process_stands_still(far):
    far.cluster.reconfigure("tls://scheduler:1", None, 0.5)
    pid = await sleeper(far, "a")
    until(lambda: is_frozen(pid), "the shim to freeze it")  # It blocks the node's loop.
    await eventually(lambda: not is_frozen(pid))


async def test_a_sandbox_that_a_restart_has_lost_is_made_again_before_the_start(far, monkeypatch):
    async def confine(self, name, _spec):
        entry = self._entries[name]
        entry.launch = replace(entry.launch, argv=("echo", "confined"))

    monkeypatch.setattr(LocalLaunches, "confine", confine)
    await far.launches.prepare_command(far.spec("a", "echo free"))
    await far.launches.confine("a", SandboxSpec(SandboxTerms((), 1, (), {}), {}, {}))
    await far.wire.restart()
    await far.launches.start("a")
    assert await far.printed("a") == "confined\n"


async def test_once_the_lease_has_lapsed_a_launch_ends_without_running_again(far):
    await far.launches.launch(far.spec("a", "trap 'touch woke' TERM; touch up; sleep 600 & wait"))
    await eventually((far.clone / "up").exists)
    await far.wire.served.lease_lapsed()
    await far.launches.end("a", grace=60)
    await far.launches.wait("a")
    assert not (far.clone / "woke").exists()


async def test_a_command_is_ended_and_repeated_after_a_restart(far):
    script = "if [ -e first ]; then echo again; else echo $$ >new; mv new first; exec sleep 600; fi"
    prepared = await far.commands.prepare(PipelineCommand(("sh", "-c", script), Variables(), str(far.shop)))
    running = asyncio.create_task(far.commands.run(prepared.name, Limits(60)))
    await eventually((first := far.clone / "first").exists)
    await far.wire.restart()
    assert (await running).output == b"again\n"
    assert not psutil.pid_exists(int(first.read_text()))
    await far.commands.discard(prepared.name)


async def test_a_nodes_secret_is_blanked_there_and_known_to_the_engine_only_by_its_fingerprint(far):
    far.environment["SHOP_KEY"] = secret = "the-node-alone-has-this"
    script = 'echo "$SHOP_KEY"; touch said; until [ -e go ]; do sleep 0.01; done; echo "$SHOP_KEY"'
    await far.launches.launch(far.spec("a", script, "SHOP_KEY"))
    assert far.secrets.raw == []
    assert far.secrets.blank(f"curl -d {secret}") == "curl -d [secret]"

    await eventually((far.clone / "said").exists)
    far.environment = {**far.environment, "SHOP_KEY": "another-value-by-now"}
    await far.wire.restart()
    await far.launches.names()
    (far.clone / "go").touch()
    assert await far.printed("a") == "[secret]\n[secret]\n"


async def test_a_server_keeps_its_input_and_its_parent_over_a_restart(far):
    await sleeper(far, "run")
    script = 'touch up; while read line; do echo "$line" >>heard; done'
    await far.launches.launch(far.spec("server", script, parent="run", takes_input=True))
    await eventually((far.clone / "up").exists)
    await far.wire.restart()
    await far.launches.names()
    await far.launches.write("server", b"hello\n")
    await eventually((far.clone / "heard").exists)
    await far.launches.end("run")
    assert (await far.launches.wait("server")).code < 0


async def test_a_lapsed_lease_pauses_a_jobs_deadline_but_lets_the_engine_clear_up(far, monkeypatch):
    async def run(script, limits):
        command = PipelineCommand(("sh", "-c", script), Variables(), str(far.shop))
        return await far.commands.run((await far.commands.prepare(command)).name, limits)

    def recorded(timers, seconds, callback):
        countdowns[seconds] = after(timers, seconds, callback)
        return countdowns[seconds]

    countdowns, after = {}, Timers.after
    monkeypatch.setattr(Timers, "after", recorded)
    running = asyncio.create_task(run("touch up; until [ -e go ]; do sleep 0.01; done", Limits(77)))
    await eventually((far.clone / "up").exists)
    await far.wire.served.lease_lapsed()
    left = countdowns[77].left
    assert (await run("touch go", Limits(60, despite_stop=True))).code == 0
    assert (countdowns[77].left, running.done()) == (left, False)
    await far.wire.served.lease_renewed()
    assert (await running).code == 0
