"""The shim's last step: starting the program as if the operator had, or saying why that cannot be done.

The launch reaches the shim in its environment, under names that mean nothing to Python or to the
loader. So it arrives whole or not at all, touches no disk, and cannot influence the shim.
"""

import _signal  # type: ignore[import-not-found]
import errno
import posix

from tower.process.record import MARKER

ARGUMENT = b"ARG_"
VARIABLE = b"ENV_"

_DEFAULT_PATH = b"/usr/local/bin:/usr/bin:/bin"


class CannotStart(Exception):
    """The message gives the cause."""


def start(given: dict[bytes, bytes]) -> int:
    """Start the program in a session of its own, and return its pid."""
    argv = [given[b"%s%d" % (ARGUMENT, index)] for index in range(int(given[b"ARGC"]))]
    env = {name.removeprefix(VARIABLE): value for name, value in given.items() if name.startswith(VARIABLE)}
    env[MARKER] = given[MARKER]
    try:
        posix.dup2(posix.open(given[b"STDIN"], posix.O_RDONLY), 0)
    except OSError as error:
        raise CannotStart(f"cannot read its input, {_show(given[b'STDIN'])}: {error.strerror}") from error
    try:
        posix.chdir(given[b"CWD"])
    except OSError as error:
        raise CannotStart(f"cannot work in {_show(given[b'CWD'])}: {error.strerror}") from error
    if b"OPEN_FILES" in given:
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (int(given[b"OPEN_FILES"]), hard))
    own_umask = posix.umask(int(given[b"UMASK"]))
    try:
        return _spawn(argv, env)
    finally:
        posix.umask(own_umask)
        posix.chdir("/")


def _spawn(argv: list[bytes], env: dict[bytes, bytes]) -> int:
    name = argv[0]
    search = env.get(b"PATH", _DEFAULT_PATH)
    places = [name] if b"/" in name else [(folder or b".") + b"/" + name for folder in search.split(b":")]
    defaults = _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP}
    causes = []
    for path in places:
        if posix.access(path, posix.F_OK):
            try:
                return posix.posix_spawn(path, argv, env, setsid=True, setsigdef=defaults, setsigmask=())
            except OSError as error:
                causes.append(f"cannot run {_show(path)}: {_explain(error)}")
    if causes:
        raise CannotStart(causes[0])
    if b"/" in name:
        raise CannotStart(f"{_show(name)} does not exist")
    raise CannotStart(f"{_show(name)} was not found; install it, or add its folder to PATH ({_show(search)})")


def _explain(error: OSError) -> str | None:
    """The system's words mislead for a file that is known to exist."""
    match error.errno:
        case errno.ENOENT:
            return "the interpreter that it names does not exist"
        case errno.ENOEXEC:
            return "it is not a program for this machine; a script needs a #! line"
        case errno.EACCES:
            return "it is not an executable file; see its permissions"
    return error.strerror


def _show(path: bytes) -> str:
    return path.decode(errors="replace")
