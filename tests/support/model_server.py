"""A model service on loopback that answers from a script, in the wire format of each agent CLI.

A prompt chooses its script by holding the cue that `ModelServer.script` returned. Every reply but a
`Long` one bills the same tokens, so a test knows what the ledger must say.
"""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count

from tests.support.serving import Handler, LoopbackServer

FRESH, CACHED, OUTPUT = 1000, 200, 50
TOKENS_A_REPLY = FRESH + CACHED + OUTPUT
LONG_OUTPUT = 30_000
_LONGEST_PAUSE = 300


@dataclass(frozen=True)
class Use:
    """One tool call, under the name that the CLI gives the tool. Text is Codex's free-form input."""

    tool: str
    arguments: dict | str
    namespace: str | None = None


@dataclass(frozen=True)
class Refuse:
    """An HTTP error, given to this request and to every later one."""

    status: int
    message: str = "scripted refusal"
    headers: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Drop(Refuse):
    """The connection is closed with no answer, for this request and for every later one."""

    status: int = 0


class Long(list):
    """Tool calls in a reply that bills `LONG_OUTPUT` tokens of output. Only Anthropic's format has it."""


class Pause:
    """A step that keeps the CLI waiting for its reply until the test lets it go on."""

    def __init__(self, then=()):
        self.reached = False
        self._then = then
        self._resumed = threading.Event()

    def __call__(self):
        self.reached = True
        self._resumed.wait(_LONGEST_PAUSE)
        return self._then

    def resume(self):
        self._resumed.set()


class Script:
    """One conversation. A step is a `Use`, a list of them, a `Refuse`, or a function that gives one.

    After its last step the model says that it has done.
    """

    def __init__(self, cue: str, steps: Iterable):
        self.cue = cue
        self.requests: list[dict] = []
        self.replies = 0
        self._steps = iter(steps)
        self._refusal = None

    def advance(self, request: dict):
        self.requests.append(request)
        step = self._refusal or next(self._steps, [])
        step = step() if callable(step) else step
        if isinstance(step, Refuse):
            self._refusal = step
            return step
        self.replies += 1
        return [step] if isinstance(step, Use) else step

    def go_on_with(self, *steps):
        """Replace the steps that are left."""
        self._steps = iter(steps)

    def relent(self):
        """End a refusal, and go on with the next step."""
        self._refusal = None

    def heard(self, text: str) -> bool:
        """Whether the text has reached the model, in its prompt or in a tool's result."""
        return any(json.dumps(text)[1:-1] in json.dumps(request) for request in self.requests)


class ModelServer(LoopbackServer):
    def __init__(self, port=0):
        super().__init__(_Handler, port)
        self.billed: list[str] = []
        """The model of each reply that was given."""
        self.pages: list[str] = []
        """The requests for `/page/...`, which stands for the outside world."""
        self.keys: set[str] = set()
        """What the CLIs logged in with."""
        self.refusal: Refuse | None = None
        """While it is set, every request for a model gets this, and no script advances."""
        self.refused: list[str] = []
        """The body of each request that got it."""
        self.scripts: dict[str, Script] = {}
        self.numbers = count(1)

    def script(self, steps: Iterable) -> Script:
        cue = f"cue-{len(self.scripts):04}"
        self.scripts[cue] = Script(cue, steps)
        return self.scripts[cue]

    @property
    def billed_tokens(self) -> int:
        return len(self.billed) * TOKENS_A_REPLY


class _Handler(Handler):
    server: ModelServer

    def do_GET(self):
        if self.path.startswith("/page/"):
            self.server.pages.append(self.path)
            self._send(200, "text/plain", "a page")
        else:
            self._send(404, "application/json", "{}")

    def do_POST(self):
        text = self.read_body().decode()
        if re.search("count_?tokens", self.path, re.IGNORECASE):
            return self._send(200, "application/json", '{"input_tokens": 10, "totalTokens": 10}')
        dialect = next((dialect for mark, dialect in _DIALECTS.items() if mark in self.path), None)
        if dialect is None:
            return self.do_GET()
        keys = (self.headers.get(name, "") for name in ("Authorization", "X-Api-Key", "X-Goog-Api-Key"))
        self.server.keys.update(key.removeprefix("Bearer ") for key in keys if key)
        request = json.loads(text)
        step = self._next_step(
            request, text, chore=dialect is not _openai_responses and not request.get("tools")
        )
        if isinstance(step, Drop):
            return None
        if isinstance(step, Refuse):
            error = {"type": "error", "message": step.message} | step.fields
            if dialect is _google:
                error["code"] = step.status
            return self._send(step.status, "application/json", json.dumps({"error": error}), step.headers)
        model = request.get("model") or re.search("models/([^:]+)", self.path)[1]
        self.server.billed.append(model)
        events = list(dialect(f"r{next(self.server.numbers)}", model, step))
        if ":generateContent" in self.path:
            return self._send(200, "application/json", json.dumps(events[-1]))
        ending = "data: [DONE]\n\n" if dialect is _openai_chat else ""
        return self._send(200, "text/event-stream", "".join(map(_frame, events)) + ending)

    def _next_step(self, request: dict, text: str, *, chore: bool):
        """A request without tools is a CLI's own chore, such as naming the conversation."""
        if refusal := self.server.refusal:
            self.server.refused.append(text)
            return refusal
        cue = re.search(r"cue-\d{4}", text)
        return [] if chore or not cue else self.server.scripts[cue[0]].advance(request)

    def _send(self, status: int, kind: str, text: str, headers: dict | None = None):
        self.reply(status, text.encode(), {"Content-Type": kind, **(headers or {})})


def _frame(event: dict) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _words(uses: list[Use]) -> str:
    return "Working on it." if uses else "All done."


def _anthropic(reply: str, model: str, uses: list[Use]) -> Iterator[dict]:
    usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    opening = {"id": f"msg_{reply}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": opening | {"usage": usage}}
    for index, use in enumerate([None, *uses]):
        if use:
            block = {"type": "tool_use", "id": f"toolu_{reply}_{index}", "name": use.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(use.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": _words(uses)}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if uses else "end_turn"
    output = LONG_OUTPUT if isinstance(uses, Long) else OUTPUT
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": output}}
    yield {"type": "message_stop"}


def _openai_responses(reply: str, model: str, uses: list[Use]) -> Iterator[dict]:
    words = [{"type": "output_text", "text": _words(uses)}]
    items = [{"type": "message", "role": "assistant", "id": f"msg_{reply}", "content": words}]
    for index, use in enumerate(uses):
        item = {"call_id": f"call_{reply}_{index}", "name": use.tool}
        if use.namespace:
            item["namespace"] = use.namespace
        if isinstance(use.arguments, str):
            items.append(item | {"type": "custom_tool_call", "input": use.arguments})
        else:
            items.append(item | {"type": "function_call", "arguments": json.dumps(use.arguments)})
    usage = {
        "input_tokens": FRESH + CACHED,
        "input_tokens_details": {"cached_tokens": CACHED},
        "output_tokens": OUTPUT,
        "total_tokens": TOKENS_A_REPLY,
    }
    yield {"type": "response.created", "response": {"id": reply}}
    yield from ({"type": "response.output_item.done", "item": item} for item in items)
    yield {"type": "response.completed", "response": {"id": reply, "usage": usage}}


def _openai_chat(reply: str, model: str, uses: list[Use]) -> Iterator[dict]:
    def chunk(delta, reason):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {
            "id": reply,
            "object": "chat.completion.chunk",
            "created": 1,
            "model": model,
            "choices": [choice],
        }

    yield chunk({"role": "assistant", "content": _words(uses)}, None)
    for index, use in enumerate(uses):
        function = {"name": use.tool, "arguments": json.dumps(use.arguments)}
        call = {"index": index, "id": f"call_{reply}_{index}", "type": "function", "function": function}
        yield chunk({"tool_calls": [call]}, None)
    usage = {
        "prompt_tokens": FRESH + CACHED,
        "prompt_tokens_details": {"cached_tokens": CACHED},
        "completion_tokens": OUTPUT,
        "total_tokens": TOKENS_A_REPLY,
    }
    yield chunk({}, "tool_calls" if uses else "stop") | {"usage": usage}


def _google(reply: str, model: str, uses: list[Use]) -> Iterator[dict]:
    """Two chunks, each with the usage so far, as the real service streams them."""

    def chunk(parts, output, **ending):
        usage = {
            "promptTokenCount": FRESH + CACHED,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": output,
            "totalTokenCount": FRESH + CACHED + output,
        }
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **ending}
        return {"responseId": reply, "modelVersion": model, "candidates": [candidate], "usageMetadata": usage}

    calls = [{"functionCall": {"name": use.tool, "args": use.arguments}} for use in uses]
    yield chunk([{"text": _words(uses)[:4]}], 1)
    yield chunk([{"text": _words(uses)[4:]}, *calls], OUTPUT, finishReason="STOP")


_DIALECTS = {
    "/messages": _anthropic,
    "awPredict": _anthropic,
    "/invoke": _anthropic,
    "/responses": _openai_responses,
    "/chat/completions": _openai_chat,
    "enerateContent": _google,
}
