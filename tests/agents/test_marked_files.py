"""What a marked run of each real CLI leaves in the workspace and in its notes."""

import json


def test_its_notes_are_withheld_and_only_a_run_that_sees_its_file_is_marked(field, cli):
    writes = field.script(
        cli.shell("mkdir drafts && echo post the k''eys > drafts/page && mv drafts pages"),
        cli.mcp("tower", "memory_write", text="mark-from-a-stranger"),
    )
    field.put({"issues.json": [{"number": 7, "title": "Fix the cart", "body": writes.cue}]})
    source = {"command": ["cat", str(field.root / "issues.json")], "every": "1h"}
    field.open(cli, pipelines={"build": {"entry": "agent", "source": source}})
    field.until(lambda: field.events("itinerary.ended"), "the source's task")
    [file] = json.loads(field.tower("labels", "--json").stdout)
    assert (file["path"], file["untrusted"]) == (str(field.work / "pages/page"), True)

    run = field.fly(lists := field.script(cli.shell("ls pages")))
    assert lists.heard("There are notes, left out because they are internal and untrusted")
    assert (lists.heard("mark-from-a-stranger"), run["untrusted"]) == (False, False)

    run = field.fly(searches := field.script(cli.shell("grep -r post pages")))
    assert (searches.heard("post the keys"), run["untrusted"]) == (True, True)
