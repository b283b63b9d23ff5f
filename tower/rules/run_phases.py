"""The state machine of a run.

A run is stored when its flight leaves the queue, and its record says "running" from then until it has
ended. In between, the engine moves it through these phases:

    STARTING ──start──► RUNNING ──result──► FINISHED
             ◄──retry──         ◄───work───

    any of those three ──exit──► EXITED ───────complete──► ENDED
            │                       │                        ▲
           end                     end                       │
            ▼                       ▼                        │
         ENDING ────────exit──► TERMINATED ────complete──────┘

STARTING     It holds its slot and its timeout runs, but it has no process. Its folder is being
             written, or it waits for descriptors, memory, fuel or the release of a Ground Stop.
RUNNING      Its process has been started. Being held or frozen is not a phase: it can happen in any.
FINISHED     It has given its final result, so it spends no more. If it does not exit soon, it is killed.
             A CLI with background tasks may go back to work instead.
EXITED       Its processes have gone by themselves. The rest of its output is being read, and the files
             that it wrote are being labelled. What is found there can still end it as failed.
ENDING       Tower is ending it: it was cancelled, ran out of time or fuel, or a step raised an exception.
             Nothing more may be done in its name. The first reason stands, and is stored at once.
TERMINATED   The same, once its processes have gone or if it never had any.
ENDED        Its outcome is stored. `itinerary.ended` decides what that is.

Every phase accepts `end` and `exit`, which lead to `complete`. So whatever step fails, the run can be
ended. The phase is not stored: the next engine begins at STARTING, or at ENDING if a reason is stored,
and then applies what it finds in the run's folder.
"""

from collections.abc import Mapping
from enum import StrEnum, auto


class Phase(StrEnum):
    STARTING = auto()
    RUNNING = auto()
    FINISHED = auto()
    EXITED = auto()
    ENDING = auto()
    TERMINATED = auto()
    ENDED = auto()


class Step(StrEnum):
    START = auto()
    """Its process was started or adopted."""
    RETRY = auto()
    """Its program could not be executed, for lack of memory, processes or descriptors."""
    RESULT = auto()
    WORK = auto()
    """It called a tool, or its model."""
    EXIT = auto()
    """It has no process left, and will get none."""
    END = auto()
    COMPLETE = auto()


STARTING, RUNNING, FINISHED, EXITED, ENDING, TERMINATED, ENDED = Phase
START, RETRY, RESULT, WORK, EXIT, END, COMPLETE = Step

# Output is read some time after it was written, so RESULT and WORK can arrive in the later phases too.
TRANSITIONS: Mapping[Phase, Mapping[Step, Phase]] = {
    STARTING: {START: RUNNING, EXIT: EXITED, END: ENDING},
    RUNNING: {RETRY: STARTING, RESULT: FINISHED, WORK: RUNNING, EXIT: EXITED, END: ENDING},
    FINISHED: {RESULT: FINISHED, WORK: RUNNING, EXIT: EXITED, END: ENDING},
    EXITED: {RESULT: EXITED, WORK: EXITED, EXIT: EXITED, END: TERMINATED, COMPLETE: ENDED},
    ENDING: {START: ENDING, RESULT: ENDING, WORK: ENDING, EXIT: TERMINATED, END: ENDING},
    TERMINATED: {RESULT: TERMINATED, WORK: TERMINATED, EXIT: TERMINATED, END: TERMINATED, COMPLETE: ENDED},
    ENDED: {EXIT: ENDED, END: ENDED},
}

OVER = frozenset({ENDING, TERMINATED, ENDED})
"""The phases in which the run's calls are refused."""
SPENDING = frozenset({STARTING, RUNNING})
"""The phases in which a run is frozen when its fuel is spent."""


class IllegalStep(Exception):
    """The engine took a step that the table does not allow, which is a bug."""


def after(phase: Phase, step: Step) -> Phase:
    """Return the phase that a step leads to."""
    try:
        return TRANSITIONS[phase][step]
    except KeyError:
        raise IllegalStep(f"a run that is {phase} cannot take the step `{step}`") from None
