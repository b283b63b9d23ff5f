"""Interpreters, and the names that take inline code beyond the project."""

from dataclasses import dataclass

from tower.rules.shell.tables import names


@dataclass(frozen=True)
class Language:
    inline: str
    """The options that take code."""
    valued: str
    networking: frozenset[str]
    starting: frozenset[str]
    """Names that start a program, or run code that is put together at run time."""
    signs: str = ""
    """A pattern for syntax that does the same."""


PYTHON = Language(
    "-c",
    "-m -W -X",
    networking=names("""
        socket _socket socketserver ssl urllib urllib2 urllib3 http httplib requests httpx httpcore httplib2
        aiohttp ftplib smtplib poplib imaplib nntplib telnetlib xmlrpc webbrowser websocket websockets
        paramiko fabric asyncssh pycurl grpc zmq boto3 botocore dns scapy twisted tornado redis pymongo
        psycopg psycopg2 pymysql asyncpg pika kafka openai anthropic huggingface_hub selenium playwright
        mechanize wsgiref asyncore urlopen urlretrieve open_connection create_connection
        create_datagram_endpoint sock_connect start_server pip HTTPHandler SocketHandler DatagramHandler
        SMTPHandler SysLogHandler antigravity niquests curl_cffi BaseManager
    """),
    starting=names("""
        subprocess _posixsubprocess system popen Popen pty pexpect plumbum ctypes cffi fork forkpty startfile
        execl execle execlp execlpe execv execve execvp execvpe spawnl spawnlp spawnv spawnve spawnvp
        posix_spawn posix_spawnp create_subprocess_exec create_subprocess_shell subprocess_exec
        subprocess_shell exec eval __import__ import_module __builtins__ builtins __subclasses__ __globals__
        runpy marshal resolve_name attrgetter methodcaller pydoc timeit cProfile pdb interact FunctionType
    """),
    signs=r"\b(getattr|vars)\s*\(\s*(os|sys|posix)\b|\b(os|posix)\.__|\bimport\s+(os\s+as|sh)\b"
    r"|\bmultiprocessing(\.|\s+import\s+)connection\b",
)
JAVASCRIPT = Language(
    "-e -p --eval --print",
    "-r -C --require --import --loader --experimental-loader --env-file --conditions --input-type",
    networking=names("""
        fetch http https http2 net dgram dns tls undici axios got superagent ws WebSocket XMLHttpRequest
        EventSource sendBeacon createConnection nodemailer puppeteer playwright inspector
    """),
    starting=names("""
        child_process execSync execFile execFileSync spawn spawnSync execa shelljs zx worker_threads cluster
        vm eval Function dlopen binding getBuiltinModule createRequire _load Bun Deno
    """),
    signs=r"""\b(require|import)\s*\((?!\s*(['"])[\w@:./-]+\2\s*\))"""
    r"|\b(globalThis|global)\s*\[|\\u00|\\u\{|=\s*require\b(?!\s*[(.])",
)
PERL = Language(
    "-e -E",
    "-I -M -m -F",
    networking=names("socket Socket LWP HTTP Net Mojo WWW connect gethostbyname"),
    starting=names("system exec qx fork eval readpipe syscall IPC open2 open3 require"),
    signs=r"`|\bopen\b[^;]{0,200}\||/([a-df-z]*+e){2}[a-z]*+\s*+(;|$)",
)
RUBY = Language(
    "-e",
    "-I -r",
    networking=names("socket Socket TCPSocket UDPSocket Net net URI uri HTTP Faraday HTTParty Resolv"),
    starting=names("system exec spawn popen Open3 fork eval instance_eval send __send__ syscall PTY"),
    signs=r"""`|%x|['"]\|""",
)
SQLITE = Language(
    "-cmd",
    "",
    networking=names(""),
    starting=names("load_extension edit"),
    signs=r"""(?m)^[^\S\n]*+\.(sh|sy|lo|ex|ww|[^|\n]*+\||(on|ou)\w*+\s++-)""",
)

LANGUAGES = {
    **dict.fromkeys(names("python pypy"), PYTHON),
    **dict.fromkeys(names("node nodejs tsx ts-node"), JAVASCRIPT),
    "perl": PERL,
    "ruby": RUBY,
}

# Standard modules of Python and Node that open no connection.
INERT_MODULES = names("""
    ast base64 collections copy csv dataclasses datetime decimal difflib enum fnmatch functools glob hashlib
    html io itertools json math os pathlib pprint random re shlex shutil statistics string struct sys tempfile
    textwrap time tomllib typing unicodedata uuid assert buffer crypto fs path readline url util
""")

# Modules for `python -m` that are judged as the program of the same name, besides the build tools.
PYTHON_PROGRAMS = names("pip uv poetry pipx pdm pipenv hatch twine tower")
PYTHON_NETWORK_MODULES = names("ensurepip smtpd pydoc code asyncio")
# They run a script, a module or a statement that follows.
PYTHON_RUNNERS = names("cProfile profile pdb trace runpy")
