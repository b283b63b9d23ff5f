"""Programs that use the network, and where their arguments say that they connect."""

from dataclasses import dataclass

from tower.rules.shell.tables import names


@dataclass(frozen=True)
class Client:
    """Each string is a list of options.

    The value of an option that is not listed is taken for a host, which only narrows what a grant covers.
    """

    valued: str = ""
    """Those whose value is neither a host nor a file to write."""
    via: str = ""
    """Those whose value is a host."""
    hiding: str = ""
    """Those that can send it somewhere that the command does not show."""
    writes: str = ""
    hosts: int | None = None
    """How many of the operands are hosts, if not all."""


_SSH_HIDING = "-o -F -S -D -L -R -W"
_NETCAT = Client("-w -p -q -i -s -X", via="-x --proxy", hiding="-e -c -l -U --exec --sh-exec", hosts=1)
_HTTPIE = Client("-a -A --auth --timeout", via="--proxy", writes="-o --output", hosts=1)
_PING = Client("-c -i -w -W -t -s -p -m")

CLIENTS = {
    "curl": Client(
        """
        -A -K --config -b -C -d -E -e -F -H -m -r -T -u -U -w -X -y -Y -z --cacert --cert --connect-timeout
        --cookie --data --data-ascii --data-binary --data-raw --data-urlencode --form --form-string --header
        --json --key --limit-rate --max-filesize --max-redirs --max-time --netrc-file --noproxy
        --oauth2-bearer --output-dir --proto --range --referer --request --retry --retry-delay
        --retry-max-time --upload-file --url-query --user --user-agent --write-out
        """,
        via="""
        -x --url --proxy --preproxy --proxy1.0 --socks4 --socks4a --socks5 --socks5-hostname --doh-url
        --resolve --connect-to --dns-servers
        """,
        hiding="-K --config --unix-socket --abstract-unix-socket --variable --expand-url --alt-svc",
        writes="-o -D -c --output --dump-header --cookie-jar",
    ),
    "wget": Client(
        """
        -P -T -i -e --input-file -t -U -w -l --header --post-data --post-file --body-data --body-file --method
        --timeout --tries --user --password --user-agent --directory-prefix
        """,
        hiding="-i -e -H --input-file --execute --config --span-hosts --use-askpass",
        writes="-O -o --output-document",
    ),
    "ssh": Client("-b -c -E -e -i -l -m -p", via="-J", hiding=_SSH_HIDING, hosts=1),
    "sftp": Client("-b -i -P", via="-J", hiding=_SSH_HIDING, hosts=1),
    **dict.fromkeys(names("nc ncat netcat"), _NETCAT),
    **dict.fromkeys(names("http https xh"), _HTTPIE),
    **dict.fromkeys(names("ping ping6 traceroute tracepath mtr"), _PING),
    **dict.fromkeys(names("telnet ftp tftp mosh"), Client(hosts=1)),
    **dict.fromkeys(names("dig nslookup host whois drill"), Client("-t -p", via="-h")),
    **dict.fromkeys(names("lynx w3m links aria2c websocat ssh-keyscan nmap"), Client(hiding="-i")),
}

# They copy between paths, any of which may be `host:path`.
COPIERS = {
    "scp": Client("-i -P -l -c", via="-J", hiding=_SSH_HIDING),
    "rsync": Client("-f --exclude --include --filter --port", hiding="-e --rsh --rsync-path"),
}

# Agent CLIs, by the package that holds each.
AGENT_PACKAGES = {
    "@anthropic-ai/claude-code": "claude",
    "@augmentcode/auggie": "auggie",
    "@charmland/crush": "crush",
    "@continuedev/cli": "cn",
    "@github/copilot": "copilot",
    "@google/gemini-cli": "gemini",
    "@kilocode/cli": "kilocode",
    "@openai/codex": "codex",
    "@qwen-code/qwen-code": "qwen",
    "@sourcegraph/amp": "amp",
    "aider-chat": "aider",
    "kimi-cli": "kimi",
    "open-interpreter": "interpreter",
    "opencode-ai": "opencode",
    "shell-gpt": "sgpt",
}
AGENTS = frozenset(AGENT_PACKAGES.values()) | names("""
    aichat cline codebuff cursor-agent droid goose gptme kiro-cli llm mods ollama openhands plandex
""")

# Their hosts come from settings, or from a syntax of their own.
OTHERS = AGENTS | names("""
    socat openssl sendmail mail mailx mutt msmtp swaks lftp smbclient rclone grpcurl ab wrk hey ngrok
    cloudflared psql pg_dump mysql mysqldump redis-cli mongosh mongo ssh-copy-id sshpass autossh open xdg-open
    getent twine ansible ansible-playbook s3cmd yt-dlp
""")
# As OTHERS, and a grant covers one subcommand.
SERVICES = names("""
    gh glab aws gcloud gsutil az kubectl helm docker podman docker-compose terraform pulumi heroku vercel
    netlify fly flyctl wrangler firebase svn hg apt apt-get apk dnf yum pacman brew snap conda mamba
    micromamba hf huggingface-cli
""")

NAMES = frozenset(CLIENTS) | frozenset(COPIERS) | OTHERS | SERVICES
