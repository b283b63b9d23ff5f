"""Whose fault a failure is, and for how long its runner pauses."""

import pytest

from tower.rules.health.blame import Blame, Diagnosis, Failure, crash_cause, diagnose, failure_to_start
from tower.rules.health.pauses import MOST_PASSING, paused

PASSING = [
    (
        0,
        "API Error: Connection dropped (ECONNRESET). Check the gateway set in ANTHROPIC_BASE_URL, then try again.",
    ),
    (0, "API Error: Connection refused — a firewall or proxy may be blocking it (ECONNREFUSED)"),
    (0, "stream disconnected before completion: error sending request"),
    (0, "exceeded retry limit, last status: 503 Service Unavailable"),
    (0, "[API Error: exception TypeError: fetch failed sending request]"),
    (0, "query: Could not connect to local model provider at http://127.0.0.1:9999/v1."),
    (0, "query: Failed native model HTTP request: error sending request for url (http://127.0.0.1:42609/v1)"),
    (0, "You've hit your usage limit."),
    (0, "Flex capacity unavailable."),
    (0, "Reconnecting... waiting for network (Connection failed: error sending request)"),
    (403, "You have run out of quota"),
    (429, "Slow down"),
    (529, "Overloaded"),
    (503, "The authentication_failed service is down"),
]
RUNNERS = [
    (401, "Invalid API key · Fix external API key", "log-in"),
    (0, "Not logged in · Please run /login", "log-in"),
    (
        0,
        "unexpected status 401 Unauthorized: invalid x-api-key, url: http://127.0.0.1:39335/v1/responses",
        "log-in",
    ),
    (0, "Your access token could not be refreshed. Please log out and sign in again.", "log-in"),
    (400, "[API Error: API key not valid. Please pass a valid API key.]", "log-in"),
    (0, "When using Gemini API, you must specify the GEMINI_API_KEY environment variable.", "log-in"),
    (
        401,
        "authentication: Authentication failed with provider at http://127.0.0.1:38131/v1 (HTTP 401).",
        "log-in",
    ),
    (400, "Credit balance is too low", "credit"),
    (400, "API Error: 400 You have reached your specified API usage limits.", "credit"),
    (0, '[API Error: {"error": {"code": 400, "message": "API key not valid."}}]', "log-in"),
    (
        429,
        "API Error: Request rejected (429) · You exceeded your current quota, check your billing details.",
        "credit",
    ),
    (0, "Quota exceeded. Check your plan and billing details.", "credit"),
    (0, "Your workspace is out of credits. Add credits to continue.", "credit"),
    (0, "You hit your spend cap set in your workspace.", "credit"),
    (0, "To use Codex with your ChatGPT plan, upgrade to Plus.", "credit"),
    (0, "Error: No authentication information found.", "log-in"),
    (402, "query: 402 You have no quota", "credit"),
]
WORKS = [
    (400, "prompt is too long: 500 tokens over"),
    (400, "No such tool: `rate limit ECONNRESET`"),
    (400, "API Error: 400 Invalid value: 'unauthorized'. You've sent 'out of credits', which isn't valid."),
    (400, 'Unknown name "not logged in" in mcp__shop__unauthorized'),
    (0, r'[API Error: {"error": {"code": 400, "message": "Unknown name \"credit balance\""}}]'),
    (404, "There is no such model"),
    (0, "error_max_turns"),
    (0, ""),
]
NODE_CRASH = """/app/index.js:1
null.x
     ^

TypeError: Cannot read properties of null (reading 'x')
    at Object.<anonymous> (/app/index.js:1:6) {
  code: 'BAD'
}

Node.js v20.19.2
"""
OUT_OF_MEMORY = """<--- JS stacktrace --->
FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory
 1: 0xb8d0a3 node::OOMErrorHandler(char const*, v8::OOMDetails const&) [node]
"""
GAP, LAPSE = Diagnosis(Blame.PASSING, "fetch failed"), Diagnosis(Blame.RUNNER, "Log in.")


@pytest.mark.parametrize(("status", "message"), PASSING)
def test_a_network_gap_or_a_busy_service_is_passing(status, message):
    assert diagnose(Failure(message, status)) == Diagnosis(Blame.PASSING, message)


@pytest.mark.parametrize(("status", "message", "lack"), RUNNERS)
def test_a_missing_log_in_or_credit_is_the_runners(status, message, lack):
    found = diagnose(Failure(message, status))
    assert (found.blame, lack in found.why.partition(".")[0], message in found.why) == (
        Blame.RUNNER,
        True,
        True,
    )


@pytest.mark.parametrize(("status", "message"), WORKS)
def test_all_else_is_the_works(status, message):
    assert diagnose(Failure(message, status)).blame is Blame.WORK


def test_a_quota_with_a_stated_reset_is_passing():
    found = diagnose(
        Failure("You exceeded your current quota, check your billing details.", 429, resets_at=9.0)
    )
    assert (found.blame, found.resets_at) == (Blame.PASSING, 9.0)


@pytest.mark.parametrize(
    ("stderr", "cause"),
    [
        (NODE_CRASH, "TypeError: Cannot read properties of null (reading 'x')"),
        (OUT_OF_MEMORY, "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory"),
        ("thread 'main' panicked at a.rs:1:1:\nno home\nnote: run with `RUST_BACKTRACE=1`", "no home"),
        ("KeyError: 'handled'\nmake: *** [all] Error 2\n", "make: *** [all] Error 2"),
        ("", ""),
    ],
)
def test_a_crash_is_explained_by_its_cause_and_not_its_last_line(stderr, cause):
    assert crash_cause(stderr) == cause


@pytest.mark.parametrize(
    "stderr", ["/usr/bin/env: ‘node’: No such file or directory", "/bin/gemini: 2: exec: node: not found"]
)
def test_a_missing_interpreter_is_named_and_is_the_runners(stderr):
    found = diagnose(failure_to_start(127, stderr))
    assert (found.blame, found.why.startswith("The CLI needs `node`")) == (Blame.RUNNER, True)


def test_a_program_that_is_missing_in_the_sandbox_is_not_called_uninstalled():
    said = failure_to_start(127, "sh: 1: exec: claude: not found", sandboxed=True).message
    assert ("`claude`" in said, "sandbox hides" in said, "Install" in said) == (True, True, False)


def test_a_cli_that_crashes_as_it_starts_fails_the_run():
    assert diagnose(failure_to_start(1, NODE_CRASH)) == Diagnosis(Blame.WORK, crash_cause(NODE_CRASH))


def test_a_passing_fault_backs_off_and_needs_the_operator_after_about_an_hour():
    pause, now, waits = None, 0.0, []
    for _ in range(MOST_PASSING):
        pause = paused(pause, GAP, now, by_probe=True)
        assert not pause.needs_operator
        waits.append(pause.until - now)
        now = pause.until
    assert waits == [15, 60, 300, 900, 900, 900, 900]
    assert paused(pause, GAP, now, by_probe=True).needs_operator


def test_runs_that_fail_together_are_one_failure_and_the_worst_cause_is_kept():
    pause = paused(None, GAP, 0.0, by_probe=False)
    for found in (LAPSE, GAP):
        pause = paused(pause, found, 5.0, by_probe=False)
    assert (pause.until, pause.failures, pause.why, pause.needs_operator) == (15, 1, "Log in.", True)


def test_a_stated_reset_is_believed_once_and_then_backed_off_from():
    first = paused(None, Diagnosis(Blame.PASSING, "soon", 2.0), 0.0, by_probe=False)
    second = paused(first, Diagnosis(Blame.PASSING, "soon", 5.0), 3.0, by_probe=True)
    assert (first.until, second.until) == (3, 63)


def test_one_network_gap_during_a_long_lapse_is_only_passing_and_the_lapse_is_no_news_after_it():
    pause = None
    for found in [LAPSE] * MOST_PASSING + [GAP]:
        pause = paused(pause, found, 0.0, by_probe=True)
    assert (pause.needs_operator, pause.until, pause.told) == (False, 15, "Log in.")
