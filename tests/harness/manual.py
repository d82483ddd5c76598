"""Runs a page of the manual as it is written.

In a `console` block, a line that starts with "$ " is a command, and the lines below it are parts of what it prints,
where "..." stands for any text. A block that opens with "```json file=PATH" is a file that the reader saves.
integration/test_manual.py checks that some call of follow() names each section that has commands.
"""
import re
from dataclasses import dataclass

from . import command, lane

CHECKOUT = lane.TESTS.parent
# The lane is root already. The variable `id` is carried to the next command.
SCRIPT = 'sudo() {{ "$@"; }}\n{state}\n{line}\nstatus=$?; declare -p id >&2 2>/dev/null; exit $status'
CHANGES_THE_SHELL = ("cd ", "export ", "unset ")


@dataclass
class Block:
    section: str  # the last heading of the second level, or "" before the first
    language: str
    file: str
    text: str


def blocks(page):
    """`page` is a path from docs/."""
    section = ""
    pattern = r"^## ([^\n]*)$|^```(\w*)(?: file=(\S+))?\n(.*?)^```$"
    for heading, *block in re.findall(pattern, (CHECKOUT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE):
        if heading:
            section = heading
        else:
            yield Block(section, *block)


def _steps(block):
    """Each is a command, and the lines that it must print."""
    if block.file:
        return [(f"mkdir -p $(dirname {block.file}) && cat >{block.file} <<'END'\n{block.text}END", "")]
    if block.language != "console":
        return []
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text.replace("\\\n", ""), re.MULTILINE)


def _shows(output, expected):
    pattern = ".*".join(re.escape(part.strip()) for part in " ".join(expected.split()).split("..."))
    return any(re.search(pattern, " ".join(line.split())) for line in output.splitlines())


def _replaced(text, words):
    for example, real in words.items():
        text = text.replace(example, str(real))
    return text


def follow(page, *sections, actions=None, words=None, launcher=(), **options):
    """
    Runs the blocks of those sections, or of all. A command with no output shown below it must succeed.
    `actions` maps a command to a function to call after it; for systemctl, which the lane lacks, instead of it.
    `words` maps what the page gives as an example, such as /home/me, to what stands for it in the test.
    """
    actions, words = actions or {}, {} if words is None else words
    chosen = [block for block in blocks(page) if (not sections or block.section in sections) and _steps(block)]
    assert chosen and {block.section for block in chosen} >= set(sections), f"{page} lacks one of {sections}"
    settings, variables = [], []
    for written, shown in (step for block in chosen for step in _steps(block)):
        if written.startswith("sudo systemctl "):
            actions[written]()
            continue
        line = _replaced(written, words)
        script = SCRIPT.format(state="\n".join(settings + variables), line=line)
        result = command.run([*launcher, "bash", "-c", script],
                             **{"cwd": CHECKOUT, "timeout": 3 * lane.TIMEOUT, **options})
        variables = re.findall(r"^declare .*", result.err, re.MULTILINE)
        settings += [line] if line.startswith(CHANGES_THE_SHELL) else []

        printed = f"{result.out}\n{result.err}"
        assert shown or result.code == 0, f"$ {line}\n{printed}"
        for expected in _replaced(shown, words).splitlines():
            assert _shows(printed, expected), f"$ {line}\n{printed}\nlacks: {expected}"
        actions.get(written, lambda: None)()


def make_own_opt(folder):
    """Gives the lane its own /opt, where the manual puts the archive. It shows all of the host's but an agentrt."""
    assert lane.OWN_SYSTEM, "this would change the host: run the lane through tests/run"
    layers = [folder / "opt" / name for name in ("upper", "work")]
    command.run(["mkdir", "-p", "/opt", *layers]).ok()
    command.run(["mount", "-t", "overlay", "overlay", "/opt", "-o",
                 f"lowerdir=/opt,upperdir={layers[0]},workdir={layers[1]}"]).ok()
    command.run(["rm", "-rf", "/opt/agentrt", "/opt/agentrt.new", "/opt/agentrt.old"]).ok()
