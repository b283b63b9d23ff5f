import pytest

from tower.rules.run_phases import OVER, TRANSITIONS, IllegalStep, Phase, Step, after


@pytest.mark.parametrize("phase", [phase for phase in Phase if phase is not Phase.ENDED])
def test_a_run_can_be_ended_from_every_phase(phase):
    assert after(after(after(phase, Step.END), Step.EXIT), Step.COMPLETE) is Phase.ENDED


def test_no_step_brings_back_a_run_that_is_being_ended():
    assert {to for phase in OVER for to in TRANSITIONS[phase].values()} == OVER


@pytest.mark.parametrize("phase", [Phase.STARTING, Phase.RUNNING, Phase.FINISHED, Phase.ENDING])
def test_a_run_that_may_have_a_process_cannot_complete(phase):
    with pytest.raises(IllegalStep):
        after(phase, Step.COMPLETE)
