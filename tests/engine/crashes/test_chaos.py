"""Chains, joins, held calls and services, under SIGKILL of the engine at random moments.

`make soak` sets TOWER_SOAK, for 300 runs under at least 50 kills.
"""

import os
import random
import time
from collections import Counter
from contextlib import suppress

import pytest

from tests.support.processes import working_in
from tests.support.waiting import until
from tower.protocol.errors import TowerError

pytestmark = pytest.mark.slow

ITINERARIES, LEAST_KILLS = (60, 50) if os.environ.get("TOWER_SOAK") else (5, 6)
AGENTS = ("planner", "spy", "coder", "lead", "publisher")
FACTORY = """
    [defaults]
    runner = "sh"
    max_concurrent_runs = 3
    [runners.sh]
    command = ["sh", "agent.sh"]
    [agents]
    planner.entry = true
    spy = {}
    coder.deploy = ["db"]
    lead = {}
    publisher = {}
    [[routes]]
    from = "planner"
    to = ["spy", "coder"]
    [[routes]]
    from = ["spy", "coder"]
    to = "lead"
    join = "all"
    [[routes]]
    from = "lead"
    to = "publisher"
    [templates.db]
    command = ["sh", "-c", "echo $TOWER_SERVICE >> services.log; tower call ready; exec sleep 900"]
    ready_timeout = "10m"
    [taint]
    public = ["*.log"]
"""
AGENT = r"""
job=$(grep -o 'job-[0-9]*' "$TOWER_FLIGHT" | head -n 1)
echo "$job $TOWER_AGENT" >> starts.log
echo "begin $job"
call() { tower call "$@" >>calls.log || exit 1; }
send() { call send "{\"to\": \"$1\", \"body\": \"$job\"}"; }
echo '{"total_cost_usd": 0.125}'
case $TOWER_AGENT in
planner) send spy; send coder ;;
spy) call gate '{"tool": "read", "input": {"path": ".env"}}'; send lead ;;
coder)
    id=$(tower call register "{\"template\": \"db\", \"name\": \"$job\"}" | grep -o 'svc-[0-9a-f]*')
    for step in start:id wait:target retire:id; do call "${step%:*}" "{\"${step#*:}\": \"$id\"}"; done
    send lead ;;
lead) send publisher ;;
publisher)
    if tower call gate "{\"tool\": \"web\", \"input\": {\"url\": \"https://$job.example\"}}" >>calls.log
    then echo "$job" >> posts.log; fi ;;
esac
echo '{"total_cost_usd": 0.25}'
echo "end $job"
[ "$TOWER_AGENT" != lead ] || exit 7
"""


def is_to_be_allowed(job):
    return int(job.removeprefix("job-")) % 2 == 0


def test_every_acknowledged_flight_runs_exactly_once_whenever_the_engine_is_killed(factory):
    dice = random.Random(1)
    shop = factory(FACTORY, files={"agent.sh": AGENT, ".env": "", "posts.log": ""}).serve()
    jobs = {shop.send("planner", f"job-{number}"): f"job-{number}" for number in range(ITINERARIES)}

    def attend():
        for prompt in shop.ask("gate.list"):
            answer = "once" if is_to_be_allowed(prompt["destination"].partition(".")[0]) else "deny"
            with suppress(TowerError):
                shop.ask("gate.answer", id=prompt["id"], answer=answer)
        return shop.ask("status")

    kills = 0
    while (status := attend()) and any(each["ended_at"] is None for each in status["itineraries"]):
        # The moment is the thing under test. An engine lives longer only when the kills are ahead of the work.
        progress = sum(run["ended_at"] is not None for run in status["runs"]) / ITINERARIES / len(AGENTS)
        time.sleep(dice.uniform(0, 0.15))
        if kills < 1.5 * LEAST_KILLS * (progress + 0.1):
            shop.kill()
            kills += 1
            shop.serve()
    assert kills >= LEAST_KILLS

    def lines(name):
        return Counter((shop.folder / name).read_text().splitlines())

    assert lines("starts.log") == {f"{job} {agent}": 1 for job in jobs.values() for agent in AGENTS}
    assert lines("posts.log") == dict.fromkeys(filter(is_to_be_allowed, jobs.values()), 1)
    assert list(lines("services.log").values()) == [1] * ITINERARIES
    assert {each["spent_usd"] for each in status["itineraries"]} == {0.25 * len(AGENTS)}
    assert shop.board("summary")["spent_usd"] == 0.25 * len(AGENTS) * ITINERARIES
    for run in status["runs"]:
        job, agent = jobs[run["itinerary"]], run["agent"]
        assert run["exit_code"] == (7 if agent == "lead" else 0)
        assert run["taint"] == ("public" if agent in ("planner", "coder") else "private")
        assert shop.transcript(run["id"]) == f"begin {job}\nend {job}"
    shop.stop(now=False)
    until(lambda: not working_in(shop.folder), "every process to have gone")
    print(f"{len(status['runs'])} runs under {kills} kills")
