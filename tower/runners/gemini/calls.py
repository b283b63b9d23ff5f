"""Gemini CLI's tools, as Tower's calls."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from tower.rules.calls import READ, WEB, Call, unknown
from tower.runners.interface import Json
from tower.runners.sessions import fields, tools


def _fetches(arguments: Json) -> Call:
    """Build the call for a fetch, whose URLs are inside a prompt.

    A rule for one host must not allow a second.
    """
    words = f"{fields.text(arguments, 'url')} {fields.text(arguments, 'prompt')}".split()
    urls = [word for word in words if "://" in word]
    hosts = {urlsplit(url).netloc for url in urls}
    if len(hosts) == 1 and all(hosts):
        return Call(WEB, arguments, destination=urls[0])
    return unknown("web_fetch", arguments)


def _reads_many(arguments: Json) -> Call:
    """Treat a read of globs as a search of the folders that they start in."""
    globs = (glob for glob in fields.items(arguments, "include") if isinstance(glob, str))
    places = tuple(re.sub(r"[^/]*[*?\[{].*", "", glob) or "." for glob in globs)
    return Call(READ, arguments, paths=places or (".",), pattern="")


TOOLS: Mapping[str, tools.Reader] = {
    "read_file": tools.reads("file_path"),
    "read_many_files": _reads_many,
    "grep_search": tools.searches("dir_path"),
    "replace": tools.edits("file_path"),
    "write_file": tools.edits("file_path"),
    "run_shell_command": tools.runs("command", "dir_path"),
    "web_fetch": _fetches,
    "google_web_search": tools.searches_the_web,
    **tools.bookkeeping(
        "list_directory glob write_todos update_topic invoke_agent complete_task activate_skill "
        "enter_plan_mode exit_plan_mode list_background_processes read_background_output get_internal_docs "
        "tracker_create_task tracker_update_task tracker_get_task tracker_list_tasks tracker_add_dependency "
        "tracker_visualize list_mcp_resources"
    ),
}
