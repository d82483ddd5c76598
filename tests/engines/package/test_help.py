"""The man page and both completions cover every command and flag of --help."""
import os
import re
import shlex

import pytest

from harness import command, lane, tables

PROGRAM = lane.BUILD / "agentrt"
COMPLETION = lane.TESTS.parent / "contrib/completion"

# zsh completes only at a terminal. Its list of matches is read from there.
ZSH_DRIVER = r"""
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "PS1=; fpath=(${(q)1} \$fpath); autoload -U compinit; compinit -uD; LISTMAX=999; stty rows 200 cols 200"
zpty -w shell "setopt no_always_last_prompt; bindkey -e; bindkey '^I' list-choices; bindkey '^O' kill-whole-line"
for line in "${@:2}"; do
    zpty -w shell "$line"$'\t\C-o''print END$((1 + 1))'
    zpty -r shell output '*END2*'
    print -r -- "$output"
done
"""


@pytest.fixture(scope="module")
def flags():
    """By command; the global ones under ""."""
    found = {name: set(map(tables.long_name, tables.flags_in(text))) for name, text in tables.help_texts().items()}
    assert "--summary" in found["sandbox diff"] and "--all" in found["policy reload"]
    assert "--root" in found[""] and "--dry-run" in found["install"] and "--bundle" in found["run"]
    return found


def bash(lines):
    script = f"source {COMPLETION}/agentrt.bash\n"
    for line in lines:
        words = ["agentrt", *line.split(" ")]
        script += (f"COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}\n"
                   f"_agentrt {shlex.join([str(PROGRAM), words[-1], words[-2]])}; echo \"${{COMPREPLY[*]}}\"\n")
    return [set(line.split()) for line in command.run(["bash", "-c", script]).out.splitlines()]


def zsh(lines):
    environment = {**os.environ, "PATH": f"{lane.BUILD}:{os.environ['PATH']}", "TERM": "xterm"}
    screen = command.run(["zsh", "-fc", ZSH_DRIVER, "zsh", COMPLETION, *(f"agentrt {line}" for line in lines)],
                         env=environment, timeout=2 * lane.TIMEOUT).ok()
    return [set(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", " ", part).split()) for part in screen.split("END2")[:-1]]


@pytest.mark.parametrize("complete", [bash, zsh])
def test_completion(flags, complete):
    commands = {name for name in flags if name.isalpha()}
    expected = {f"{name} --".lstrip(): wanted for name, wanted in flags.items()} | {
        "": commands,
        "--root /run ": commands,
        "install ": {"docker", "containerd", "podman", "k3s"},
        "policy ": {"check", "show", "suggest", "reload"},
        "policy show ": {"default", "strict"},
        "policy show --agent ": {"claude"},
        "sandbox ": {name.split()[1] for name in flags if name.startswith("sandbox ")},
        "sandbox --agent ": {"claude", "codex", "gemini", "opencode"},
        "--profile ": {"default", "strict", "dev", "workbench", "browser", "compat"},
    }
    offered = complete(list(expected))
    assert len(offered) == len(expected)
    for (line, wanted), words in zip(expected.items(), offered):
        assert wanted <= words, line


def test_man_page(flags):
    result = command.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", lane.BUILD / "agentrt.1"])
    assert result.err == ""
    sections = re.split(r"^   (?=\S)", result.ok(), flags=re.MULTILINE)
    by_command = {"": sections[0], **{re.match(r"(sandbox|policy) [a-z]+(?=\s)|[a-z]+", section)[0]: section
                                      for section in sections[1:]}}
    for name, wanted in flags.items():
        assert wanted <= set(by_command[name].split()), name
