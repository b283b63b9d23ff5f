"""A backlog is worked from the screen alone, through the real engine and git."""

import pytest
from textual import events

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def paste(operator, text):
    operator.app.post_message(events.Paste(text))
    await operator.sees(text[:12])


async def test_a_backlog_is_imported_sent_back_approved_and_reverted(screen, backlog):
    shop = backlog(merge="review", verify=["true"])
    steps = ("task cart", "on 1 write cart.py first", "on 2 write cart.py second")
    shop.put("backlog.md", "- [ ] Fix [b] cart\n  key: cart\n" + "".join(f"  do: {step}\n" for step in steps))
    async with screen(shop) as operator:
        await operator.press("b")
        await operator.sees("No tasks yet.", "Press + to add a task")
        await operator.press("i")
        await paste(operator, str(shop.folder / "backlog.md"))
        await operator.press("enter")
        await operator.sees("◆ Fix [b] cart", "✓ passed", "1 + first")

        await operator.press("enter", "end", "c")
        await paste(operator, "Not this one.")
        await operator.press("ctrl+s", "t", "ctrl+s")
        await operator.sees("◆ review · 2 attempts", "1 + second")
        assert "cart.py:1\n> first\nNot this one." in shop.briefing("cart", 2)

        await operator.press("y")
        await operator.sees("DONE 1", "u Revert")
        assert (shop.merged(), (shop.folder / "cart.py").read_text()) == (["Fix [b] cart"], "second\n")

        await operator.press("u")
        await operator.choose("Revert")
        await operator.sees("DONE 2")
        assert not (shop.folder / "cart.py").exists()


async def test_a_task_is_added_edited_retried_and_dropped(screen, backlog):
    shop = backlog(merge="review")
    async with screen(shop) as operator:
        await operator.press("b", "+")
        await paste(operator, "Hopeless")
        await operator.press("tab")
        await paste(operator, "do: task hopeless\ndo: exit 1")
        await operator.press("tab", "tab", "x", "enter")
        await operator.sees("the priority must be a whole number")
        await operator.press("backspace", "enter")
        await operator.sees("✗ blocked · run failed · 1 attempt")

        await operator.press("E")
        await operator.sees("Edit “Hopeless”")
        await operator.press("end", "!", "enter")
        await operator.sees("✗ Hopeless!")
        await operator.press("r")
        await operator.sees("✗ blocked · run failed · 2 attempts")
        await operator.press("x")
        await operator.choose("Drop")
        await operator.sees("DROPPED 1")
    assert [(task["title"], task["state"]) for task in shop.tasks()] == [("Hopeless!", "dropped")]


async def test_a_marked_task_shows_where_its_text_came_from(screen, backlog):
    shop = backlog(merge="auto", verify=["true"])
    fetch = """call gate '{"tool": "[b]mail.read", "input": {}}'"""
    async with screen(shop) as operator:
        await operator.press("b")
        await operator.sees("No tasks yet.")
        shop.add("cart", fetch, "write cart.py")
        await operator.sees("◆ review · untrusted", "untrusted text: builder used [b]mail.read")
        await operator.press("tab", "end")
        await operator.sees("Untrusted   1. builder used [b]mail.read")
