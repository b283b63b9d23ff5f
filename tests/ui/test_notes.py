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
