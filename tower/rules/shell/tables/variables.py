"""Environment variables that matter to the gate."""

import re

from tower.rules.shell.tables import names


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile("|".join(text.split()))


# Their value is a command, which is harmless when it only turns a pager or an editor off.
COMMANDS = names("""
    PAGER GIT_PAGER MANPAGER BAT_PAGER GH_PAGER EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR BROWSER
    GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS SSH_ASKPASS SUDO_ASKPASS GIT_EXTERNAL_DIFF GIT_PROXY_COMMAND
    LESSOPEN LESSCLOSE RSYNC_RSH RSYNC_CONNECT_PROG RUSTC RUSTDOC RUSTC_WRAPPER RUSTC_WORKSPACE_WRAPPER
    CC CXX LD AR MAKE SHELL
""")
HARMLESS_COMMANDS = {""} | names("""
    : true false cat less more cc c++ gcc g++ clang clang++ sccache /bin/sh /bin/bash /bin/true
""")

DESTINATIONS = _pattern(r"""
    (?i:(https?|ftp|all|socks|rsync)_proxy) (?i:npm_config_\w*(registry|proxy)) PIP_\w*(INDEX_URL|PROXY|LINKS)
    UV_\w*INDEX\w* UV_FIND_LINKS GOPROXY GOSUMDB DOCKER_HOST GH_HOST CARGO_REGISTRIES_\w+_INDEX
    CARGO_HTTP_PROXY YARN_\w*REGISTRY\w* RUSTUP_DIST_SERVER
""")

DANGEROUS = _pattern(r"""
    PATH CDPATH HOME IFS ENV BASH_ENV BASH_FUNC_.* BASH_CMDS BASH_ALIASES SHELLOPTS BASHOPTS PROMPT_COMMAND
    PS[0-4] ZDOTDIR GLOBIGNORE LD_\w+ DYLD_\w+ GCONV_PATH HOSTALIASES XDG_CONFIG_HOME CURL_HOME WGETRC
    GIT_CONFIG\w* GIT_EXEC_PATH GIT_TEMPLATE_DIR GIT_ALLOW_PROTOCOL RIPGREP_CONFIG_PATH TAR_OPTIONS TAPE
    ZIPOPT LESS MANOPT MAKEFLAGS MAKEFILES GOFLAGS NODE_OPTIONS PYTHONSTARTUP PYTHONHOME PYTHONBREAKPOINT
    PYTHONINSPECT PERL5OPT PERL5DB RUBYOPT JAVA_TOOL_OPTIONS CARGO_TARGET_\w+_(RUNNER|LINKER)
    CARGO_BUILD_RUSTC\w* (?i:npm_config_(script_shell|node_options|userconfig)) PIP_CONFIG_FILE
""")

# Those of COMMANDS and DANGEROUS that cannot redirect a transfer, or change how the command itself is read.
CHOOSE_LOCAL_CODE = _pattern(r"""
    PATH HOME XDG_CONFIG_HOME (DY)?LD_\w+ PYTHONHOME NODE_OPTIONS GOFLAGS RUBYOPT PERL5OPT JAVA_TOOL_OPTIONS
    CARGO_TARGET_\w+ CARGO_BUILD_RUSTC\w* RUSTC\w* RUSTDOC CC CXX LD AR MAKE SHELL \w*PAGER \w*EDITOR VISUAL
""")

# Whole assignments to those variables that are everyday and change no program.
HARMLESS = _pattern(r"""
    NODE_OPTIONS=(--(max[-_]old[-_]space[-_]size=\d+|experimental-vm-modules|no-warnings|enable-source-maps
    trace-[\w-]+|no-deprecation|openssl-legacy-provider)\s*)* MAKEFLAGS=-j\d*
    GOFLAGS=(-(mod|count|tags)=\w+\s*)* ENV=\w+ PYTHONBREAKPOINT=0 GIT_CONFIG_NOSYSTEM=1
    GIT_CONFIG_(GLOBAL|SYSTEM)=/dev/null LESS=-?[FRXS]*
""")

# Their value is a file that programs read.
FILES = _pattern(r"\w*(_FILE|_CONFIG|CONFIG_PATH|CREDENTIALS) KUBECONFIG")
