"""The table of keys, from which bindings, hints, buttons, the palette and the help are generated."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from textual.binding import Binding
from textual.keys import format_key

from widgets.lines import MOVES


class Key(NamedTuple):
    keys: str
    hint: str
    help: str


KEYS: Mapping[str, Key] = {
    "app.ground_stop": Key("ctrl+x", "Ground Stop", "Freeze every run and service; cuts if text is selected"),
    "app.ground_stop_always": Key("f2", "Ground Stop", "The same, whatever is selected"),
    "app.release": Key("R", "Release", "Lift the Ground Stop"),
    "app.abort": Key("A", "Abort", "End the frozen runs, and cancel queued and deferred work"),
    "app.new_flight": Key("n", "New flight", "Send work to a pipeline or an entry agent"),
    "app.attend": Key("g", "Waiting", "List all that waits for you, or open it if there is one thing"),
    "app.notes": Key("N", "Notes", "Read, edit or clear the agents' notes and the logbook"),
    "app.help": Key("question_mark,f1", "Help", "List the keys"),
    "app.palette": Key("ctrl+p", "Commands", "Search all commands and themes"),
    "app.quit": Key("q", "Quit", "Close the screen; asks first if anything is running"),
    "view.tower": Key("T", "Tower", "Routes, flights, scents, friction and the transcript"),
    "view.tasks": Key("b", "Tasks", "The backlog, and each task's report, checks and diff"),
    "view.services": Key("s", "Services", "Services, their history and their output"),
    "view.nodes": Key("d", "Nodes", "The hosts of the cluster, if there is one, and their runs"),
    "view.audit": Key("a", "Audit", "Grants, labelled files and the gate's decisions"),
    "view.spend": Key("dollar_sign", "Spend", "Cost by pipeline and agent"),
    "view.events": Key("e", "Events", "Everything that has happened"),
    "view.preflight": Key("p", "Pre-flight", "Agents, pipelines, warnings and the pre-flight report"),
    "pane.next": Key("tab", "Pane", "Go to the next pane"),
    "pane.previous": Key("shift+tab", "Previous pane", "Go to the previous pane"),
    "pane.open": Key("enter", "Details", "Open the selected row"),
    "pane.filter": Key("slash", "Filter", "Filter the rows, or search a transcript"),
    "pane.vary": Key("v", "Range", "Change the pipeline, project or window shown"),
    "pane.zoom": Key("z", "Zoom", "Give the pane the whole screen"),
    "pane.back": Key("escape", "Back", "Drop the filter or the zoom, else go back to the tower"),
    "tasks.approve": Key("y", "Approve", "Merge or push the change that is shown"),
    "tasks.comment": Key("c", "Comment", "Comment on the line of the diff"),
    "tasks.send_back": Key("t", "Send back", "Tell the agent what to change, with your comments"),
    "tasks.tell": Key("m", "Tell", "Send a message to the runs that work on the task"),
    "tasks.retry": Key("r", "Retry", "Retry a blocked task, its merge queue or its pull request"),
    "tasks.next_file": Key("right_square_bracket", "Next file", "Go to the next file of the diff"),
    "tasks.previous_file": Key("left_square_bracket", "Previous file", "Go to the previous file"),
    "tasks.pause": Key("P", "Pause", "Freeze the task's attempt, or let it go on"),
    "tasks.take_over": Key("O", "Take over", "Go on with the task yourself, in its agent's own CLI"),
    "tasks.revert": Key("u", "Revert", "Undo a merged task, through the same checks"),
    "tasks.add": Key("plus", "Add", "Add a task"),
    "tasks.edit": Key("E", "Edit", "Change the title, description, dependencies or priority"),
    "tasks.drop": Key("x", "Drop", "Give the task up"),
    "tasks.import": Key("i", "Import", "Add the tasks in a Markdown or JSON file"),
    "tasks.summary": Key("S", "Summary", "Sum up the last day's work"),
    "flights.transcript": Key("t", "Transcript", "Read the run's transcript, full screen"),
    "flights.tell": Key("m", "Tell", "Send a message to the work, or follow it up if it has ended"),
    "flights.cancel": Key("x", "Cancel", "End the run, flight or itinerary"),
    "flights.retry": Key("r", "Retry", "Retry the run's flight"),
    "flights.pause": Key("P", "Pause", "Freeze the run or itinerary, or let it go on"),
    "flights.take_over": Key("O", "Take over", "Go on with the work yourself, in its agent's own CLI"),
    "flights.refuel": Key("f", "Refuel", "Add fuel to the itinerary"),
    "flights.clear": Key("c", "Clear labels", "Take the labels off the files that the itinerary left"),
    "flights.fold": Key("space", "Fold", "Hide or show the itinerary's runs"),
    "scents.mark": Key("m", "Mark", "Mark a target as avoid, stuck or done"),
    "scents.clear": Key("x", "Clear", "Remove every scent on the target"),
    "scents.order": Key("o", "Order", "Sort by strength, target or kind"),
    "transcript.follow": Key("f", "Follow", "Keep to the newest line, or stop doing so"),
    "transcript.earlier": Key("less_than_sign", "Earlier", "Go to the match above"),
    "transcript.later": Key("greater_than_sign", "Later", "Go to the match below"),
    "services.register": Key("plus", "Register", "Make a service from a template"),
    "services.start": Key("r", "Start", "Start the service"),
    "services.stop": Key("x", "Stop", "Stop the service"),
    "services.retire": Key("X", "Retire", "Stop the service for good"),
    "audit.revoke": Key("x", "Revoke", "Take the grant back"),
    "audit.save": Key("w", "Write rule", "Write the grant into the factory as an allow rule"),
    "audit.clear": Key("c", "Clear label", "Take the label off the file"),
    "gate.once": Key("1", "Allow once", "Let this call run"),
    "gate.session": Key("2", "Allow for this session", "Let such calls run until the engine ends"),
    "gate.deny": Key("3,escape", "Deny", "Block the call; the agent carries on"),
    "gate.always": Key("4", "Always allow this program", "Count the program as a build, in the factory file"),
    "gate.later": Key("l", "Later", "Leave it waiting"),
    "gate.widen": Key("w", "Any destination", "Widen the session grant to any destination"),
    "gate.clear": Key("c", "Clear labels", "Take the labels off the files in the trail"),
    "dialog.confirm": Key("y", "Confirm", "Do what the dialog offers; several offers are numbered"),
    "dialog.submit": Key("ctrl+s", "Send", "Submit the form"),
    "dialog.discard": Key("ctrl+r", "Discard", "Remove, clear or cancel what the form is about"),
    "dialog.close": Key("escape", "Close", "Close the dialog, and do nothing"),
} | {move.id or "": Key(move.key, move.description, move.description) for move in MOVES}

YIELDING = (
    "app.notes",
    "view.tasks",
    "view.nodes",
    "tasks.",
    "flights.tell",
    "flights.pause",
    "flights.take_over",
    "gate.always",
    "dialog.confirm",
    "dialog.discard",
)
"""The starts of the ids that are newer than the first release. A settings file may already use their keys."""

SECTIONS = {
    "app": "General",
    "view": "Views",
    "pane": "In a pane",
    "move": "Moving",
    "tasks": "Tasks",
    "flights": "Flights",
    "scents": "Scent field",
    "transcript": "Transcript",
    "services": "Services",
    "audit": "Audit",
    "gate": "The gate's prompt",
    "dialog": "Dialogs",
}


def bind(id: str, action: str, hint: str | None = None, **options: Any) -> Binding:
    key = KEYS[id]
    return Binding(key.keys, action, hint or key.hint, tooltip=key.help, id=id, **options)


def is_rival(id: str, other: str) -> bool:
    """Return whether two bindings can be active at once, and so cannot share a key."""
    if id == other:
        return False
    sections = {each.partition(".")[0] for each in (id, other)}
    if len(sections) == 1 or any(each.startswith("app.ground_stop") for each in (id, other)):
        return True
    if not sections.isdisjoint({"gate", "dialog"}):
        return "move" in sections
    return not sections.isdisjoint({"app", "view", "pane", "move"})


def written(keys: str) -> list[str]:
    """Format each key of a binding for display."""
    chords = (key.strip().rpartition("+") for key in keys.split(","))
    names = {"enter": "enter", "tab": "tab"}
    return [
        f"{held}{plus}".replace("ctrl+", "^") + (names.get(key) or format_key(key))
        for held, plus, key in chords
    ]
