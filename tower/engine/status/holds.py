"""What waits for the operator that only a running engine knows of."""

from tower.engine.status import causes
from tower.engine.status.live_state import EngineParts, LiveState
from tower.rules.tasks.summary import Cause


def holds(engine: EngineParts, state: LiveState) -> list[Cause]:
    store, blank = engine.context.store, engine.context.secrets.blank
    prompts = filter(None, map(state.prompt, engine.approvals.all))
    questions = list(filter(None, map(state.question, engine.questions.all)))
    for asked in questions:
        asked["question"] = blank(asked["question"])
    needs = {key: spent for key in store.itineraries.live if (spent := engine.fuel.needs(key))}
    changes, cluster = engine.reloads.waiting, state.nodes.view()
    return [
        *causes.of_requests(store, prompts, questions),
        *causes.of_fuel(store, needs),
        *state.stuck(),
        *([causes.of_change(changes)] if changes else ()),
        *(causes.of_cluster(cluster) if cluster else ()),
    ]
