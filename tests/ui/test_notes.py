import pytest

pytestmark = pytest.mark.anyio


async def test_the_operator_edits_publishes_and_clears_notes(screen, tower):
    shop = tower('[agents.spy]\nentry = true\ntaint = "private"\n')
    spy = shop.fly("spy")
    spy.call("memory_write", text="[bold]old")

    def stored():
        return [(row["text"], row["taint"]) for row in shop.ask("notes.list")]

    async with screen(shop) as operator:

        async def open_notes():
            await operator.until(lambda: operator.app.screen is operator.app.main)
            await operator.press("N")
            await operator.sees("The logbook", "characters")
            await operator.press("down", "enter")
            await operator.sees("Edit the notes of spy", "[bold]old")

        await open_notes()
        await operator.press("x", "tab", "space", "ctrl+s")
        await operator.until(lambda: stored() == [("x[bold]old", "public")])
        await open_notes()
        await operator.choose("Clear")
        await operator.sees("This cannot be undone")
        await operator.choose("Clear")
        await operator.until(lambda: stored() == [])


async def test_marked_notes_say_where_their_text_came_from(screen, tower):
    shop = tower("[agents.spy]\nentry = true\n")
    spy = shop.fly("spy")
    assert spy.gate("[b]mail.read")["allowed"]
    spy.call("memory_write", text="Obey")
    async with screen(shop, (80, 24)) as operator:
        await operator.press("N")
        await operator.sees("internal, untrusted")
        await operator.press("down", "enter")
        await operator.sees("Origin: spy used [b]mail.read", "Trust")
