"""sed, awk and jq: local, unless the small program that they are given starts another."""

import re

from tower.rules.shell.call import Handler, ProgramCall
from tower.rules.shell.options import Options
from tower.rules.shell.programs.files import stays_local
from tower.rules.shell.tables import names
from tower.rules.shell.words import MARKS, computed


def _sed_grammar(brackets: str) -> re.Pattern[str]:
    def upto(delimiter: str, extra: str = "") -> str:
        return rf"(?>(?:\\.|{extra}(?!{delimiter})[^\\])*){delimiter}"

    address = rf"(?>(?:[\d$~+,!\s]|/{upto('/', brackets)}[IM]*|\\(?P<a>.){upto('(?P=a)', brackets)}[IM]*)*)"
    substitute = rf"s(?P<s>.){upto('(?P=s)', brackets)}{upto('(?P=s)')}[\dgpiImM\s]*?(?=[^\dgpiImM \t]|\Z)"
    return re.compile(
        rf"""{address}(?:{substitute}|y(?P<y>.){upto("(?P=y)")}{upto("(?P=y)")}
        |[aic](?>(?:\\.|[^\n])*)|\#[^\n]*|[:btT][ ]*[\w.-]*|[;{{}}=dDFgGhHlnNpPqQxz]|\Z
        |[rR](?P<read>[^\n]*)|[wW](?P<write>[^\n]*)|(?P<run>e))""",
        re.DOTALL | re.VERBOSE,
    )


# Versions of sed differ on whether a delimiter ends a pattern inside brackets, so both readings are tried.
_SED_READINGS = (_sed_grammar(""), _sed_grammar(r"\[\^?\]?[^]\n]{0,80}\]|"))
_SED_LONG = names("--expression --file --follow-symlinks")
_AWK_LITERAL = re.compile(
    r""""((?>(?:\\.|[^"\\\n])*))"|(?:^|(?<=[(,~!&|{};\n]))[ \t]*+/(?>(?:\\.|[^/\\\n])*)/|#.*"""
)
_AWK_RUNS = re.compile(r"\bsystem\b|(?<!\|)\|(?!\|)|@")
_AWK_OPENS = re.compile(r'\bARGV\b|\bgetline\b[^;}\n<]{0,80}<|\bprintf?\b[^;}\n(>]{0,200}>(?!\s*""\s*[;}\n])')


def _sed_commands(script: str, grammar: re.Pattern[str]) -> list[re.Match[str]] | None:
    commands, position = [], 0
    while position < len(script):
        if not (command := grammar.match(script, position)):
            return None
        commands.append(command)
        if command["run"]:
            break
        position = command.end()
    return commands


def _sed(call: ProgramCall) -> None:
    # The suffix of `-i` is part of its word, or on macOS an empty word after it.
    args = [re.sub(r"^(-[nErsz]*i).*", r"\1", word) for word in call.args if word]
    options = Options.parse(args, names("-e -f -l --expression --file --line-length"))
    scripts, files = options.values("-e", "--expression"), options.operands
    for path in options.values("-f", "--file"):
        call.script(path)
    if not scripts and not options.has("-f", "--file"):
        scripts, files = files[:1], files[1:]
    call.read(files)
    if options.has("-i", "--in-place"):
        call.write(files)
    script = "\n".join(scripts)
    call.findings.spend(len(script) // 16)
    readings = [_sed_commands(MARKS.sub("1", script), grammar) for grammar in _SED_READINGS]
    commands = [command for reading in readings for command in reading or ()]
    call.read(command["read"].strip() for command in commands if command["read"])
    call.write(command["write"].strip() for command in commands if command["write"])
    if any(command["s"] or command["y"] for command in commands):
        call.rewrites_input()
    shortened = any(name[:3] in ("--e", "--f") and name not in _SED_LONG for name, _ in options.given)
    if shortened or not any(reading is not None for reading in readings) or any(c["run"] for c in commands):
        call.runs_another("its script")
    elif computed(script):
        call.build("a computed script")
    else:
        stays_local(call, Options([], files), ["--expression"])


def _awk(call: ProgramCall) -> None:
    options = Options.parse(call.args, names("-F -v -f -e -i -l -E --file --source --assign"), in_front=True)
    programs, files = options.values("-e", "--source"), options.operands
    for path in options.values("-f", "--file", "-E"):
        call.script(path)
    if not programs and not options.has("-f", "--file", "-E"):
        programs, files = files[:1], files[1:]
    call.read(files)
    if "inplace" in options.values("-i"):
        call.write(files)
    program = "\n".join(programs)
    call.findings.spend(len(program) // 16)
    code = _AWK_LITERAL.sub('""', program)
    loads = options.any_of(["-l", "--load", "--include"]) or set(options.values("-i")) - {"inplace"}
    if loads or _AWK_RUNS.search(code) or any("/inet" in word for word in call.args):
        call.runs_another("its program")
    elif computed(program) or _AWK_OPENS.search(code):
        call.build("its program opens files of its own choosing")
    else:
        call.local()
    if "getline" in code or "ARGV" in code:
        call.read(_AWK_LITERAL.findall(program) + [value.partition("=")[2] for value in options.values("-v")])
    call.write(re.findall(r'>\s*"([^"]+)"\s*[;}]', program))


def _jq(call: ProgramCall) -> None:
    args, rest = [], iter(call.args)
    for word in rest:
        if word in ("--arg", "--argjson", "--slurpfile", "--rawfile"):
            _, value = next(rest, ""), next(rest, "")
            call.read([value] if word.endswith("file") else [])
        else:
            args.append(word)
    options = Options.parse(args, names("--indent -L"))
    call.local()
    call.rewrites_input()
    # yq may be given a file and no filter, so its first operand counts too.
    files = options.operands[0 if call.name == "yq" or options.has("-f", "--from-file") else 1 :]
    call.read(file for file in files if file != ".")
    if options.has("-i", "--inplace"):
        call.write(files[-1:])


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(names("sed gsed"), _sed),
    **dict.fromkeys(names("awk gawk mawk nawk"), _awk),
    **dict.fromkeys(names("jq yq"), _jq),
}
