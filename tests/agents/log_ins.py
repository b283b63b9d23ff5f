"""The files that a subscription's log-in leaves in the user's home."""

import base64
import json
import time

from tests.agents.clis import CLAUDE, CODEX

LOG_IN = "dummy-token-of-a-subscription"


def stored_log_in(cli, field):
    """As each CLI keeps it. A Google or GitHub log-in is checked with their servers, so is not tried."""
    if cli is CLAUDE:
        tokens = {"accessToken": LOG_IN, "refreshToken": "none", "expiresAt": (time.time() + 86400) * 1000}
        plan = {"scopes": ["user:inference"], "subscriptionType": "max"}
        return {".claude/.credentials.json": {"claudeAiOauth": tokens | plan}}
    if cli is CODEX:
        claims = base64.urlsafe_b64encode(json.dumps({"exp": 2**32}).encode()).decode().rstrip("=")
        tokens = {
            "id_token": f"e30.{claims}.x",
            "access_token": LOG_IN,
            "refresh_token": "",
            "account_id": "a",
        }
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        return {".codex/auth.json": {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now}}
    settings = json.loads(cli.settings(field.model.url)[".gemini/settings.json"])
    return {
        ".gemini/.env": f"GEMINI_API_KEY={LOG_IN}\n",
        ".gemini/settings.json": settings | {"security": {"auth": {"selectedType": "gemini-api-key"}}},
    }
