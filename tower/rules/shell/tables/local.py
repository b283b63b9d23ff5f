"""Programs that stay on this machine, and what they do with their arguments."""

from dataclasses import dataclass
from enum import Enum, auto

from tower.rules.shell.tables import names


class Operands(Enum):
    TEXT = auto()
    LISTED = auto()
    READ = auto()
    WRITTEN = auto()
    CONVERTED = auto()
    """The first is read and the second written."""


@dataclass(frozen=True)
class Tool:
    """The options of a local tool. Each string is a space-separated list."""

    operands: Operands
    valued: str = ""
    """Those whose value is no file."""
    reads: str = ""
    writes: str = ""
    runs: str = ""
    """Those that make it run another program or use the network."""


_PLAIN = {
    Operands.TEXT: """
        : true false exit return break continue shift wait sleep uuidgen disown pwd dirs whoami id groups
        uname arch nproc uptime free df ps pgrep kill pkill killall which whereis type basename dirname seq
        expr tr yes cal clear tput tty stty locale printenv getconf umask ulimit set shopt sync stat readlink
        mkdir mktemp mkfifo chmod chown chgrp lscpu lsblk lsof sw_vers lsb_release vm_stat top pidof pstree
        factor numfmt help history times netstat hostname logname
    """,
    Operands.LISTED: "echo ls dir vdir realpath eza exa lsd",
    Operands.READ: """
        cat tac nl rev wc cmp comm paste join fold fmt expand unexpand column colrm od hexdump strings file
        base32 base64 basenc md5 md5sum sha1sum sha224sum sha256sum sha384sum sha512sum shasum b2sum cksum
        sum zcat gzcat bzcat xzcat zstdcat gzip gunzip bzip2 bunzip2 xz unxz zstd unzip zipinfo iconv pr
        tsort bc nm objdump readelf size otool c++filt dos2unix unix2dos envsubst csplit look more diffstat
        pdftotext colordiff
    """,
    Operands.WRITTEN: "rm rmdir unlink shred tee sponge",
}

TOOLS: dict[str, Tool] = {
    **{name: Tool(operands) for operands, listed in _PLAIN.items() for name in names(listed)},
    "bat": Tool(Operands.READ, valued="-l -r --language --line-range --style", runs="--pager"),
    "cloc": Tool(Operands.LISTED, runs="--extract-with --vcs"),
    "cut": Tool(Operands.READ, valued="-b -c -d -f"),
    "date": Tool(Operands.TEXT, reads="-f --file"),
    "du": Tool(Operands.LISTED, valued="-d", reads="--files0-from"),
    "head": Tool(Operands.READ, valued="-n -c --lines --bytes"),
    "jobs": Tool(Operands.TEXT, runs="-x"),
    "man": Tool(Operands.TEXT, reads="-l", runs="-P -H -C --pager --html --config-file"),
    "less": Tool(Operands.READ, runs="-k --lesskey-file --lesskey-src --lesskey-content"),
    "patch": Tool(Operands.READ, valued="-p", reads="-i --input", writes="-o --output", runs="-e -g --ed"),
    "shuf": Tool(Operands.READ, valued="-n -i", writes="-o --output"),
    "sort": Tool(Operands.READ, valued="-k -t -S -T", writes="-o --output", runs="--compress-program"),
    "split": Tool(Operands.READ, valued="-l -b -n -a -C", runs="--filter"),
    "ss": Tool(Operands.TEXT, reads="-F --filter"),
    "tail": Tool(Operands.READ, valued="-n -c --lines --bytes"),
    "tokei": Tool(Operands.LISTED),
    "touch": Tool(Operands.WRITTEN, valued="-d -t -r"),
    "tree": Tool(Operands.LISTED, valued="-L -I -P", writes="-o"),
    "truncate": Tool(Operands.WRITTEN, valued="-s -r"),
    "uniq": Tool(Operands.CONVERTED, valued="-f -s -w"),
    "xxd": Tool(Operands.CONVERTED, valued="-l -s -c -g"),
}

GREP_VALUED = names("""
    -A -B -C -D -d -e -f -m --after-context --before-context --context --regexp --file --max-count --include
    --exclude --exclude-dir --exclude-from --directories --devices --label --max-depth --threads
""")
RIPGREP_VALUED = GREP_VALUED - {"-D"} | names("""
    -E -M -T -g -j -r -t --glob --iglob --type --type-not --type-add --replace --max-columns --max-filesize
    --sort --sortr --color --colors --encoding --engine --ignore-file --pre --pre-glob --hostname-bin
""")
RIPGREP_SEES_DOTFILES = names("-. -u -g -t --hidden --unrestricted --glob --iglob --type --ignore-file")
SEARCH_RUNS = names("--pre --hostname-bin --pager --open-files-in-pager -O")
# With one of these, the pattern no longer tells which lines are shown.
SEARCH_WIDENS = names("-v --invert-match -f --file --passthru --passthrough -z --null-data -L")

TAR_VALUED = names("-f -C -T -X -I -F -b --file --directory --files-from --exclude --exclude-from")
TAR_RUNS = names("""
    -I -F --to-command --use-compress-program --checkpoint-action --rsh-command --rmt-command --info-script
    --new-volume-script
""")

# Folders whose programs are taken to be what their names say.
SYSTEM_FOLDERS = names("/bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin")
