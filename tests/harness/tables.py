"""What the product says of itself: its --help, the tables in its code, and the manual's pages that list them."""
import functools
import json
import re

from . import command, lane

SOURCE = lane.TESTS.parent


@functools.cache
def help_texts(*words):
    """Maps each command from these words down, as in "sandbox diff", to its --help. The program's is under ""."""
    text = command.run([lane.BUILD / "agentrt", *words, "--help"]).ok()
    found = {" ".join(words): text}
    for name in re.findall(r"^  (\S+)", text.partition("Commands:\n")[2].partition("\n\n")[0], re.MULTILINE):
        found |= help_texts(*words, name)
    return found


def flags_in(help_text):
    """Each as it is shown, such as "-b, --bundle DIR"."""
    return set(re.findall(r"^ +((?:-\w, )?--\S+(?: \S+)?)  ", help_text, re.MULTILINE))


def long_name(flag):
    return re.search(r"--[a-z0-9-]+", flag)[0]


@functools.cache
def in_code():
    """The policy file's keys and the log's events: see tests/support/print_tables.c."""
    return json.loads(command.run([lane.BUILD / "print-tables"]).ok())


@functools.cache
def sources():
    """Maps the product's C files to their text."""
    return {str(file.relative_to(SOURCE)): file.read_text()
            for top in ("cmd", "runtime") for file in (SOURCE / top).rglob("*.[ch]")}


def page(name):
    return (SOURCE / "docs/reference" / name).read_text()


def sections(text, level):
    """Maps each heading of that level to its text, up to the next one of the same or a higher level."""
    parts = re.split(rf"^(#{{1,{level}}}) (.*)\n", text, flags=re.MULTILINE)[1:]
    return {title: body for marks, title, body in zip(*[iter(parts)] * 3) if len(marks) == level}


def rows(text, first_column):
    """The rows of the tables that start with that column, as dictionaries by column."""
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        head, _, *body = ([cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
                          for line in table.splitlines())
        if head[0] == first_column:
            assert all(len(cells) == len(head) for cells in body), table
            found += [dict(zip(head, cells)) for cells in body]
    return found


def quoted(text):
    return re.findall(r"`([^`\n]+)`", text)
