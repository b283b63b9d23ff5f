"""Executes a launch's program with the operator's umask and limits, or says why it cannot be executed."""

import _signal  # type: ignore[import-not-found]
import errno
import posix
import resource
import time
from stat import S_ISFIFO

from tower.process.descriptors import SHORTAGES
from tower.process.record import CANNOT_START

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class Program(TypedDict):
        argv: list[bytes]
        env: dict[bytes, bytes]
        cwd: bytes
        stdin: bytes
        umask: int
        open_files: int
        repeatable: bool


_FORK_RETRIES = 20
_FORK_RETRY_AFTER = 0.25
_IGNORED_BY_PYTHON = (_signal.SIGPIPE, _signal.SIGXFSZ)
_DEFAULT_PATH = b"/usr/local/bin:/usr/bin:/bin"


class CannotStart(Exception):
    """The message gives the cause."""


def start(program: "Program") -> int:
    """Start the program in a session of its own, and return its pid."""
    try:
        # A pipe is held open for writing too, so that it does not end when its writer's process is replaced.
        is_pipe = S_ISFIFO(posix.stat(program["stdin"]).st_mode)
        posix.dup2(posix.open(program["stdin"], posix.O_RDWR if is_pipe else posix.O_RDONLY), 0)
    except OSError as error:
        raise CannotStart(f"cannot read its input, {_show(program['stdin'])}: {error.strerror}") from error
    try:
        posix.chdir(program["cwd"])
    except OSError as error:
        raise CannotStart(f"cannot work in {_show(program['cwd'])}: {error.strerror}") from error
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != program["open_files"]:
        resource.setrlimit(resource.RLIMIT_NOFILE, (program["open_files"], hard))
    own_umask = posix.umask(program["umask"])
    try:
        return _spawn(program["argv"], program["env"])
    except ValueError as error:
        raise CannotStart(f"its command line or environment is not valid: {error}") from error
    finally:
        posix.umask(own_umask)
        posix.chdir("/")


def _spawn(argv: list[bytes], env: dict[bytes, bytes]) -> int:
    name = argv[0]
    search = env.get(b"PATH", _DEFAULT_PATH)
    places = [name] if b"/" in name else [(folder or b".") + b"/" + name for folder in search.split(b":")]
    causes = []
    for path in places:
        if posix.access(path, posix.F_OK):
            try:
                return _execute_patiently(path, argv, env)
            except OSError as error:
                causes.append(f"cannot run {_show(path)}: {_explain(error)}")
    if causes:
        raise CannotStart(causes[0])
    if b"/" in name:
        raise CannotStart(f"{_show(name)} does not exist")
    raise CannotStart(f"{_show(name)} was not found; install it, or add its folder to PATH ({_show(search)})")


def _execute_patiently(path: bytes, argv: list[bytes], env: dict[bytes, bytes]) -> int:
    """Execute a file, waiting out a brief shortage of memory or processes."""
    if b"\0" in b"".join((*argv, *env, *env.values())):
        raise ValueError("it holds a null byte")
    for _ in range(_FORK_RETRIES):
        try:
            return _execute(path, argv, env)
        except OSError as error:
            if error.errno not in SHORTAGES:
                raise
        time.sleep(_FORK_RETRY_AFTER)
    return _execute(path, argv, env)


def _execute(path: bytes, argv: list[bytes], env: dict[bytes, bytes]) -> int:
    """`posix_spawn` saves copying the shim, but has no `setsid` in a Python built for an old libc, as conda's are."""
    try:
        return posix.posix_spawn(path, argv, env, setsid=True, setsigdef=_IGNORED_BY_PYTHON)
    except NotImplementedError:
        return _fork_and_exec(path, argv, env)


def _fork_and_exec(path: bytes, argv: list[bytes], env: dict[bytes, bytes]) -> int:
    errors, error_writer = posix.pipe()
    try:
        pid = posix.fork()
    except OSError:
        posix.close(errors)
        posix.close(error_writer)
        raise
    if not pid:
        try:
            posix.setsid()
            for ignored in _IGNORED_BY_PYTHON:
                _signal.signal(ignored, _signal.SIG_DFL)
            posix.execve(path, argv, env)
        except (OSError, ValueError) as error:
            posix.write(error_writer, b"%d" % getattr(error, "errno", errno.EINVAL))
        finally:
            posix._exit(CANNOT_START)
    posix.close(error_writer)
    failure = posix.read(errors, 16)  # nothing, if the exec has closed the pipe
    posix.close(errors)
    if failure:
        posix.waitpid(pid, 0)
        raise OSError(int(failure), posix.strerror(int(failure)))
    return pid


def _explain(error: OSError) -> str | None:
    """Explain an exec error. The system's own text misleads for a file that is known to exist."""
    match error.errno:
        case errno.ENOENT:
            return "the interpreter that it names does not exist"
        case errno.ENOEXEC:
            return "it is not a program for this machine; a script needs a #! line"
        case errno.EACCES:
            return "it is not an executable file; see its permissions"
        case errno.E2BIG:
            return "its command line and environment are too long for this system"
    return error.strerror


def _show(path: bytes) -> str:
    return path.decode(errors="replace")
