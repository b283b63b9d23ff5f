import pytest

from tests.ui import states
from tower.ui import alerts
from tower.ui.dialogs import gate
from tower.ui.dialogs.gate import GatePrompt

pytestmark = pytest.mark.anyio

FACTORY = '[agents.spy]\nentry = true\ntaint = "private"\n'
URL = "https://example.com/notes"


@pytest.fixture
def shop(tower):
    return tower(FACTORY)


@pytest.fixture
def spy(shop):
    return shop.fly("spy")


@pytest.mark.parametrize(
    ("key", "allowed", "grants"),
    [("1", True, 0), ("2", True, 1), ("3", False, 0), ("escape", False, 0), ("enter", False, 0)],
)
async def test_each_key_gives_its_answer_and_deny_has_the_focus(screen, shop, spy, key, allowed, grants):
    async with screen(shop) as operator:
        verdict = spy.ask_gate("web", url=URL)
        await operator.prompt()
        await operator.sees("spy wants to use web", URL, "spy starts as private")
        await operator.press(key)
        await operator.until(verdict.done)
        await operator.until(lambda: operator.app.screen is operator.app.main)
    assert (verdict.result()["allowed"], len(shop.ask("grants.list"))) == (allowed, grants)


async def test_a_destructive_command_shows_what_it_would_lose_as_text(screen, shop, spy):
    shop.put("notes/[bold]plan", "")
    shop.put("notes/todo", "")
    async with screen(shop) as operator:
        spy.ask_gate("shell", command="rm -r notes")
        await operator.prompt()
        await operator.sees("spy wants to destroy work", "Loses", "notes/[bold]plan (not in git)")
        assert "clearance" not in operator.text
        await operator.press("l")
        await operator.sees("spy wants to destroy several things, such as notes/")


async def test_a_call_that_may_be_denied_gives_the_rules_reason_and_one_meaning_for_a_grant(screen, tower):
    shop = tower(FACTORY + '[[taint.deny]]\ntool = "shell"\nprograms = ["terraform destroy"]\nwhy = "[b]No"')
    async with screen(shop) as operator:
        shop.fly("spy").ask_gate("shell", command="terraform $(cat verb)")
        await operator.prompt()
        await operator.sees("any host; Tower cannot tell which", "([b]No)")
        assert operator.text.count("spy may use") == 1


async def test_the_switch_widens_a_grant_and_the_mouse_answers(screen, shop, spy):
    async with screen(shop) as operator:
        verdict = spy.ask_gate("web", url=URL)
        await operator.prompt()
        await operator.press("w")
        await operator.sees("[x] Grant any destination", "and to any other")
        await operator.choose("Allow for this session")
        await operator.until(verdict.done)
    assert shop.fly("spy").gate("web", url="https://example.org")["allowed"]


async def test_typing_in_a_field_as_a_prompt_arrives_answers_nothing_and_loses_no_text(screen, shop, spy):
    async with screen(shop) as operator:
        await operator.press("n")
        await operator.sees("New flight", "Message")
        await operator.type("do ")
        verdict = spy.ask_gate("web", url=URL)
        await operator.sees("1 WAITING FOR YOU")
        await operator.type("1 2\n3")
        assert operator.app.focused.text == "do 1 2\n3"
        assert not verdict.done()
        await operator.press("escape")
        await operator.prompt()
        await operator.press("l", "n")
        await operator.sees("do 1 2")
    assert shop.prompt()["agent"] == "spy"


async def test_a_prompt_waits_behind_a_banner_while_keys_are_pressed(screen, shop, spy, monkeypatch):
    monkeypatch.setattr(alerts, "QUIET_FOR", 3600)
    async with screen(shop) as operator:
        await operator.press("down")
        spy.ask_gate("web", url=URL)
        await operator.sees("spy wants web → example.com with private data", "g Open")
        await operator.press("1", "2")
        assert operator.app.screen is operator.app.main
        await operator.press("g")
        await operator.prompt()
    assert shop.prompt()


async def test_a_new_prompt_ignores_keys_and_clicks_at_first(screen, shop, spy, monkeypatch):
    monkeypatch.setattr(gate, "DEAF_FOR", 3600)
    async with screen(shop) as operator:
        spy.ask_gate("web", url=URL)
        await operator.sees("1 Allow once")
        await operator.press("1", "2", "3", "enter", "space", "escape")
        await operator.choose("Allow once")
        assert isinstance(operator.app.screen, GatePrompt)
        assert operator.app.screen.prompt["id"] == shop.prompt()["id"]


async def test_a_sentence_typed_at_an_open_prompt_answers_nothing(screen, shop, spy, monkeypatch):
    async with screen(shop) as operator:
        spy.ask_gate("web", url=URL)
        prompt = await operator.prompt()
        monkeypatch.setattr(gate, "DEAF_FOR", 3600)
        await operator.type("try 1 or 2\n")
        assert operator.app.screen is prompt
        assert prompt.prompt["id"] == shop.prompt()["id"]


async def test_an_answer_pressed_twice_does_not_answer_the_next_prompt(screen, shop, spy, monkeypatch):
    async with screen(shop) as operator:
        spy.ask_gate("web", url=URL)
        await operator.prompt()
        spy.ask_gate("web", url="https://example.org/other")
        await operator.sees("1 more waiting")
        monkeypatch.setattr(gate, "DEAF_FOR", 3600)
        await operator.press("1", "1")
        await operator.sees("example.org/other")
        await operator.until(lambda: len(shop.ask("gate.list")) == 1)
        assert operator.app.screen.prompt["id"] == shop.prompt()["id"]


async def test_twenty_identical_calls_are_one_prompt_and_one_answer(screen, shop, spy):
    async with screen(shop) as operator:
        verdicts = [spy.ask_gate("web", url=URL) for _ in range(20)]
        await operator.sees("20 identical", "1 WAITING FOR YOU")
        await operator.prompt()
        await operator.press("1")
        await operator.until(lambda: all(verdict.done() for verdict in verdicts))
    assert all(verdict.result()["allowed"] for verdict in verdicts)


async def test_a_prompt_rings_the_bell_names_itself_in_the_title_and_goes_when_withdrawn(screen, shop, spy):
    async with screen(shop) as operator:
        rings = []
        operator.app.bell = lambda: rings.append(1)
        spy.ask_gate("web", url=URL)
        await operator.prompt()
        assert (rings, operator.app._alerts.title) == ([1], "1 waiting · Tower shop")
        spy.exit()
        await operator.sees("That call no longer waits")
        await operator.until(lambda: operator.app.screen is operator.app.main)


async def test_a_grant_is_revoked_or_written_as_a_rule_from_the_audit(screen, shop, spy):
    for host in ("example.com", "example.org"):
        verdict = spy.ask_gate("web", url=f"https://{host}")
        shop.answer("session")
        verdict.result(30)
    async with screen(shop) as operator:
        await operator.press("a")
        await operator.sees(
            "spy may use web to example.com", "✓ allowed", "you, session", f"example.com  {URL[:12]}"
        )
        await operator.press("x")
        await operator.no_longer_sees("spy may use web to example.com")
        await operator.press("w")
        await operator.choose("Write rule")
        await operator.sees("No grants.")
    assert "example.org" in shop.file.read_text()
    assert "example.com" not in shop.file.read_text()


async def test_one_key_clears_the_labels_that_an_itinerary_left(screen, shop, spy):
    spy.edit("notes.md", "secret")
    spy.exit()
    async with screen(shop) as operator:
        await operator.sees("left 1 labelled file: notes.md", "c Clear labels")
        await operator.press("c")
        await operator.no_longer_sees("labelled file")
    assert shop.ask("labels.list") == []


async def test_always_is_offered_for_an_unknown_program_alone_and_writes_it(screen, tower):
    shop = tower("[agents.coder]\nentry = true\n")
    coder = shop.fly("coder")
    async with screen(shop) as operator:
        verdict = coder.ask_gate("shell", command="frob x")
        await operator.prompt()
        await operator.sees("coder wants to run frob, which Tower does not know")
        await operator.sees("Always allow this program", "every agent may run frob as a build")
        await operator.press("4")
        await operator.until(verdict.done)
        fetch = coder.ask_gate("shell", command="curl example.com")
        await operator.prompt()
        await operator.press("4", "3")
        await operator.until(fetch.done)
    assert (verdict.result()["allowed"], fetch.result()["allowed"]) == (True, False)
    assert 'build = ["frob"]' in (shop.folder / "factory.toml").read_text()


async def test_a_parked_call_is_answered_as_a_live_one_is(screen, tower):
    shop = tower('[tower]\nunanswered = "park"\n' + FACTORY)
    spy = shop.fly("spy")
    async with screen(shop) as operator:
        spy.ask_gate("web", url=URL)
        await operator.prompt()
        await operator.sees("parks in")
        shop.hurry(601)
        await operator.sees("1 run parked")
        await operator.press("1")
        await operator.until(lambda: len(shop.runs()) == 2)
    assert shop.puppet("spy").gate("web", url=URL)["allowed"]


async def test_a_prompt_shows_where_untrusted_text_came_from(screen, tower):
    shop = tower(FACTORY + '[[taint.allow]]\ntool = "web"\nup_to = "private"\ntrusted_only = true')
    spy = shop.fly("spy")
    assert spy.gate("web", url=URL)["allowed"]
    async with screen(shop) as operator:
        spy.ask_gate("web", url=URL)
        await operator.prompt()
        await operator.sees("Untrusted   1. spy fetched a page from example.com", "it would pass if")


async def test_a_private_file_shows_its_untrusted_mark_too(screen, tmp_path):
    scene = states.flying(tmp_path)
    scene.answers |= states.QUERIES
    async with screen(scene, (80, 24)) as operator:
        await operator.press("a")
        await operator.sees("private, untrusted")
