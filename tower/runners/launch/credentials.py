"""What a sandbox must show and open for a cloud's log-in or for ssh-agent, and which log-ins cannot work in one."""

import configparser
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tower.factory.clis import CLIS, Cli
from tower.process.readable import IfReadable
from tower.runners.launch import providers
from tower.runners.launch.variables import user_home

SSH_AGENT = "SSH_AUTH_SOCK"
_REGION = "[a-z][a-z]-*-[0-9]"
_AWS_ENDPOINT = re.compile(r"AWS_ENDPOINT_URL(_(BEDROCK|STS|SSO)\w*)?")
_AWS_FILES = {
    "AWS_CONFIG_FILE": ".aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials",
}
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_AWS_API_KEY")
_AZURE_KEYS = (
    *("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN", "AZURE_CLIENT_SECRET"),
    *("AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"),
)


def of_ssh_agent(env: Mapping[str, str]) -> tuple[Path, ...]:
    """Return the socket that a run is given, and the public files with which git signs through it."""
    if not os.path.isabs(socket := env.get(SSH_AGENT, "")):
        return ()
    folder = user_home(env) / ".ssh"
    return (Path(socket), *folder.glob("*.pub"), folder / "allowed_signers")


def cloud_files(env: Mapping[str, str]) -> tuple[Path, ...]:
    """Return the credential files of the cloud that Claude Code's variables choose."""
    cloud, named = _cloud(env), ["AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"]
    if cloud == "GOOGLE":
        return (google_file(env),)
    if cloud == "AWS" and not _any_set(env, _AWS_KEYS):
        caches = (user_home(env) / ".aws" / name for name in ("sso/cache", "login/cache"))
        return (*_aws_files(env), *caches, *_paths(env, ["AWS_WEB_IDENTITY_TOKEN_FILE"]))
    return _paths(env, named) if cloud == "AZURE" else ()


def google_file(env: Mapping[str, str]) -> Path:
    usual = user_home(env) / ".config/gcloud/application_default_credentials.json"
    return Path(env.get("GOOGLE_APPLICATION_CREDENTIALS") or usual)


def cloud_hosts(env: Mapping[str, str]) -> tuple[str, ...]:
    """Return the hosts of that cloud's models and tokens, as globs or URLs."""
    cloud = _cloud(env)
    if cloud == "AWS":
        services = ("bedrock-runtime", "bedrock", "sts", "oidc", "portal.sso")
        return (
            *(f"{service}.{_REGION}.amazonaws.com" for service in services),
            *(f"{service}.{_REGION}.api.aws" for service in ("bedrock-mantle", "aws-external-anthropic")),
            "sts.amazonaws.com",
            *(url for name, url in env.items() if _AWS_ENDPOINT.fullmatch(name)),
        )
    if cloud == "GOOGLE":
        return tuple(f"{name}.googleapis.com" for name in ("*aiplatform", "oauth2", "sts", "iamcredentials"))
    if cloud == "AZURE":
        resource = env.get("ANTHROPIC_FOUNDRY_RESOURCE")
        authority = env.get("AZURE_AUTHORITY_HOST") or "login.microsoftonline.com"
        return (authority, *([f"{resource}.services.ai.azure.com"] if resource else []))
    return ()


def out_of_reach(cli: Cli, env: Mapping[str, str]) -> Iterator[str]:
    """Say which log-in a sandboxed run would seem to depend on and not reach, and what to change."""
    spec, cloud = CLIS[cli], _cloud(env) if cli == "claude" else None
    keys = (spec.key, *spec.other_keys)
    if any(name.startswith("CLAUDE_CODE_SKIP_") and name.endswith("_AUTH") and env[name] for name in env):
        return
    if cloud == "AWS" and not _any_set(env, (*_AWS_KEYS, "AWS_WEB_IDENTITY_TOKEN_FILE")):
        profile = _aws_profile(env)
        if profile.keys() <= {"region", "output"} or {"credential_process", "credential_source"} & {*profile}:
            yield (
                "its AWS profile has no keys, role or SSO session of its own, and the sandbox closes the "
                "metadata service and hides what a `credential_process` reads. Export AWS_BEARER_TOKEN_BEDROCK, "
                "or the keys from `aws configure export-credentials --format env`, and name them in `env_from`."
            )
    elif cloud == "GOOGLE" and not google_file(env).is_file():
        yield (
            f"there is no {google_file(env)}, and the sandbox closes the metadata service. Run `gcloud auth "
            "application-default login`, or name GOOGLE_APPLICATION_CREDENTIALS in `env_from`."
        )
    elif cloud == "AZURE" and not _any_set(env, _AZURE_KEYS):
        yield (
            "the sandbox hides `az login` and closes managed identities. Export ANTHROPIC_FOUNDRY_API_KEY, or "
            "AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, and name them in `env_from`."
        )
    elif not (providers.chosen(cli, env) or _any_set(env, keys) or _in_a_file(cli, env)):
        yield (
            "it has no key and no log-in file, and the sandbox hides the keychain. If it logs in through that: "
            f"{spec.without_a_keychain} export {spec.key}, and name it in `env_from`."
        )


def _cloud(env: Mapping[str, str]) -> str | None:
    """A cloud is known by the prefix of its variables."""
    strongest = next(iter(providers.chosen("claude", env)), None)
    companions = CLIS["claude"].providers[strongest].companions.split() if strongest else []
    return next((cloud for cloud in ("AWS", "GOOGLE", "AZURE") if f"{cloud}_*" in companions), None)


def _in_a_file(cli: Cli, env: Mapping[str, str]) -> bool:
    """With a keychain, a CLI may still keep the account's name in the file, but no token."""
    for place in CLIS[cli].log_in_places(str(user_home(env)), env):
        with IfReadable():
            text = Path(place).read_bytes().lower()
            if text and (cli == "gemini" or b"token" in text or b"key" in text):
                return True
    return False


def _aws_files(env: Mapping[str, str]) -> list[Path]:
    return [Path(env.get(name) or user_home(env) / usual) for name, usual in _AWS_FILES.items()]


def _aws_profile(env: Mapping[str, str]) -> dict[str, str]:
    name, files = env.get("AWS_PROFILE") or "default", configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        files.read(_aws_files(env))
    sections = filter(files.has_section, (name, f"profile {name}"))
    return {key: value for section in sections for key, value in files.items(section)}


def _paths(env: Mapping[str, str], names: list[str]) -> tuple[Path, ...]:
    return tuple(Path(env[name]) for name in names if env.get(name))


def _any_set(env: Mapping[str, str], names: tuple[str, ...]) -> bool:
    return any(map(env.get, names))
