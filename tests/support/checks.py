"""Calls the verifier of a `Shop`'s engine, without flying a task."""

import asyncio
from dataclasses import replace

from tower.rules.taint import Taint


def begin_check(shop, *commands, commit="main", **changes):
    """Returns a future of the verification. A command in text is a line of shell; `changes` are the pipeline's."""
    verify = tuple(("sh", "-c", each) if isinstance(each, str) else tuple(each) for each in commands)
    pipeline = replace(shop.engine.context.factory.pipelines["build"], verify=verify, **changes)
    if commit is None:
        work = shop.engine.verifier.verify_in_place(pipeline, Taint())
    else:
        work = shop.engine.verifier.verify(pipeline, str(shop.folder), shop.git("rev-parse", commit), Taint())
    return asyncio.run_coroutine_threadsafe(work, shop.inside(asyncio.get_running_loop))


def check(shop, *commands, **options):
    return begin_check(shop, *commands, **options).result(60)
