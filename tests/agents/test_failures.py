"""Each real CLI meets a dropped connection and a refused log-in, with three flights queued."""

from tests.support.model_server import Drop, Refuse


def test_three_flights_outlast_a_dropped_connection_and_a_lapsed_log_in(field, cli):
    def pauses():
        return field.events("runner.paused")

    told = field.root / "told"
    field.model.refusal = Drop()
    notify = ["sh", "-c", f'echo "$0" >> {told}']
    field.open(cli, agent={"max_concurrent": 1}, defaults={"max_runs": 1}, tower={"notify": notify})
    scripts = [field.script(cli.shell(f"touch done-{n}")) for n in range(3)]
    itineraries = [field.send(script) for script in scripts]
    field.until(pauses, "a pause for the dropped connection")
    field.model.refusal = Refuse(401, headers={"Retry-After": 0})
    assert not told.exists()

    field.ask("probe")
    field.until(lambda: "Log in to the CLI" in pauses()[-1]["why"], "a pause for the log-in")
    field.model.refusal = None
    assert (field.ask("status")["queued"], len(field.ask("status")["runs"])) == (3, 2)

    field.ask("probe")
    last = [field.landed(itinerary)[-1] for itinerary in itineraries]
    assert [(run["state"], run["attempt"]) for run in last] == [("succeeded", 1)] * 3
    assert (len(list(field.work.glob("done-*"))), len(told.read_text().splitlines())) == (3, 1)


def test_what_a_tool_prints_is_not_taken_for_the_services_failure(field, cli):
    field.open(cli)
    noise = cli.shell("echo 'API Error: 401 Unauthorized. Rate limit. ECONNRESET' | tee /dev/stderr; exit 1")
    run = field.fly(field.script(noise, Refuse(400, "The request is malformed")))
    assert (run["state"], field.events("runner.paused")) == ("failed", [])
    assert "The request is malformed" in field.details(run)["outcome"]
