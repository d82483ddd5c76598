"""Everyday jobs of a coding agent, as shell scripts. Each starts in a fresh folder of the workspace."""

HELLO = """echo 'int main(void) { return 0; }' >hello.c
"""

C_EXTENSION = """
mkdir source
echo 'from setuptools import *; setup(name="demo", version="1", ext_modules=[Extension("demo", ["demo.c"])])' \
    >source/setup.py
cat >source/demo.c <<'END'
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo"};
PyMODINIT_FUNC PyInit_demo(void) { return PyModule_Create(&module); }
END
python3 -m pip wheel --quiet --no-index --no-build-isolation --wheel-dir wheels ./source
python3 -m venv --without-pip env
python3 -m pip --python env/bin/python install --quiet --no-index --no-compile wheels/*.whl
env/bin/python -c 'import demo'
"""

NPM_PACKAGE = """
export npm_config_offline=true npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
mkdir package
echo '{"name": "demo", "version": "1.0.0", "bin": "cli.js", "scripts": {"postinstall": "node cli.js"}}' \
    >package/package.json
echo '#!/usr/bin/env node' >package/cli.js
tar czf demo.tgz package
"""

DEBIAN_PACKAGE = """
mkdir -p demo/DEBIAN demo/usr/bin
printf '%s\\n' 'Package: demo' 'Version: 1' 'Architecture: all' 'Maintainer: Demo <demo@example.com>' \
    'Description: demo' >demo/DEBIAN/control
printf '#!/bin/sh -e\\nuseradd --system demo\\nchown demo /usr/bin/demo\\n' >demo/DEBIAN/postinst
echo '#!/bin/sh' >demo/usr/bin/demo
chmod 755 demo/DEBIAN demo/DEBIAN/postinst demo/usr/bin/demo
dpkg-deb --root-owner-group --build demo demo.deb
"""

GIT = """
export GIT_AUTHOR_NAME=agent GIT_AUTHOR_EMAIL=agent@example.com GIT_COMMITTER_NAME=agent EMAIL=agent@example.com
git init --quiet && git commit --quiet --allow-empty --message first && git clone --quiet . /tmp/clone
"""

BROWSE = """
echo '<p id=answer></p><script>answer.textContent = "is " + 6 * 7</script>' >page.html
chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$PWD/profile" \
    %s --dump-dom "file://$PWD/page.html" | grep -q 'is 42'
"""

JOBS = {
    "pandas": "python3 -c 'import pandas; assert pandas.Series(range(10**6)).groupby(lambda n: n % 9).sum().size == 9'",
    "pytest": "echo 'def test(tmp_path): (tmp_path / \"file\").touch()' >test_it.py; python3 -m pytest --quiet",
    "sqlite": "sqlite3 data.db 'pragma journal_mode=wal; create table t(n); insert into t values (1)'",
    "python-extension": C_EXTENSION,
    "multiprocessing": "python3 -c 'import multiprocessing as m; assert m.Pool(8).map(abs, [-1]) == [1]'",
    "npm": NPM_PACKAGE + "echo {} >package.json; npm install ./demo.tgz; node_modules/.bin/demo",
    "git": "cd /workspace" + GIT,
    "compile": HELLO + "gcc hello.c && ./a.out",
    "compile-in-tmp": "cd /tmp\n" + HELLO + "gcc hello.c && ./a.out",
    "make-j": "for n in $(seq 16); do echo \"int f$n;\" >f$n.c; done; make --silent --jobs $(seq -f f%g.o 16)",
    "address-sanitizer": HELLO + "gcc -fsanitize=address hello.c && ./a.out",
    "tar": "touch file; tar cf files.tar --owner=1234 --group=1234 file; tar xf files.tar -C /tmp",
    "user-name": "whoami; python3 -c 'import getpass; getpass.getuser()'; node -e 'os.userInfo()'",
    "ssh-keygen": "ssh-keygen -q -t ed25519 -N '' -f key",
    "home": "git config --global user.name agent",
    "ping": "ping -c1 -W5 127.0.0.1",
    "port-80": "python3 -c 'import socket; socket.create_server((\"127.0.0.1\", 80))'",
    "dev-stdout": "echo >/dev/stdout",
    "pty": "script --quiet --return --command true /dev/null",
    "chromium-no-sandbox": BROWSE % "--no-sandbox",

    "npm-global": NPM_PACKAGE + "npm install --global ./demo.tgz; demo",
    "apt": DEBIAN_PACKAGE + "apt-get install --yes ./demo.deb; demo; dpkg --purge demo",
    "write-to-workdir": "touch /app/file",
    "switch-user": "mkdir /tmp/data; chown svc: /tmp/data; gosu svc touch /tmp/data/file",
    "gdb": HELLO + "gcc -g hello.c; gdb -nx -batch -ex 'break main' -ex run -ex bt ./a.out | grep -q '^#0 .*main'",
    "strace": "strace -f -o trace cat /etc/hostname; grep -q /etc/hostname trace",
    "no-aslr": "setarch -R true",
    "orphans-reaped": """
        orphan=$(sleep 0.1 >/dev/null & echo $!)
        for _ in $(seq 30); do [ -e /proc/$orphan ] || exit 0; sleep 0.1; done
        grep State /proc/$orphan/status >&2; exit 1""",
    "git-in-roots-folder": "cd /workspace-of-root" + GIT,
    "chromium": BROWSE % "",
}
