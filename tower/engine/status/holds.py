"""What waits for the operator in a running engine: prompts, questions, fuel and held pipelines."""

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
    return [
        *causes.of_requests(store, prompts, questions),
        *causes.of_fuel(store, needs),
        *causes.of_pipelines(engine.scheduler.held()),
    ]
