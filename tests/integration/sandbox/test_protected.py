"""Protected files: the host's stay as they were, the changes are held, and new ones are reported."""
import json
import os

import pytest

from harness.policy import use_profile


@pytest.fixture
def branches(project):
    project.sh("""mkdir .vscode .claude; echo old >.vscode/settings.json; echo old >.claude/gone; git add .
        git commit -qm two
        git switch -qc next; echo new >.vscode/settings.json; git rm -q .claude/gone; mkdir -p .claude/new
        echo new >.claude/new/file
        git add .; git commit -qm three; git switch -q main""")


def findings(result):
    return {(event["rule"], event["path"]) for event in json.loads(result.out)["denials"]
            if event["event"] == "file.protected"}


def test_a_checkout_is_whole_over_several_runs(sandbox, work, project, branches):
    result = work("git checkout -q next; git status -s")
    assert result.ok() == "" and f"agentrt sandbox apply --protected {project.path}" in result.err
    assert work("echo b >a; git commit -qam work; git show --format= --name-only").ok() == "a"
    assert project.sh("cat .vscode/settings.json .claude/gone").split() == ["old", "old"]

    assert "+new" in sandbox("diff", project.path).ok()
    sandbox("apply", project.path)
    assert project.sh("cat .vscode/settings.json") == "old"
    sandbox("apply", "--protected", cwd=project / ".vscode").ok()
    assert project.sh("git status -s") == ""
    assert {path.stat().st_uid for path in project.path.rglob("*")} == {project.path.stat().st_uid}


def test_an_untracked_directory_does_not_stop_a_stash(work, project):
    project.sh("mkdir .idea; echo mine >.idea/state; echo b >a")
    assert work("git stash -qu; git status -s; git stash pop -q; git clean -qfd; git status -s").ok() == "M a"
    assert project.sh("ls -A .idea") == "state"


def test_there_and_back_holds_nothing(sandbox, work, project, branches):
    assert findings(work("git checkout -q next; git checkout -q main", "--json")) == set()
    work("git checkout -q next").ok()
    assert findings(work("git checkout -q main", "--json")) == set()
    assert json.loads(sandbox("diff", "--json", project.path).ok()) == []


def test_the_hosts_later_edit_wins_over_a_held_one(sandbox, work, project, branches):
    work("echo agent >.vscode/settings.json").ok()
    project.sh("echo mine >.vscode/settings.json")
    assert work("cat .vscode/settings.json").ok() == "mine"
    sandbox("apply", "--protected", project.path).failed("on the host too")


def test_the_hosts_edit_during_the_run_is_not_overwritten(sandbox, project, branches):
    running = sandbox.runtime.spawn("sandbox", "--workspace", project.path, "--", "sh", "-c",
                                    "echo agent >.vscode/settings.json; echo ready; read line")
    assert running.stdout.readline() == "ready\n"
    project.sh("echo mine >.vscode/settings.json")
    running.communicate("go\n")
    sandbox("apply", "--protected", project.path).failed("on the host too")
    assert project.sh("cat .vscode/settings.json") == "mine"


def test_held_changes_can_be_dropped(sandbox, work, project, branches, home):
    work("echo agent >.vscode/settings.json").ok()
    for other in home, sandbox.store().parent / "workspaces", f"{sandbox.store().parent}/workspaces/..":
        sandbox("discard", other).error("no changes are held")
    assert not os.path.exists(json.loads(sandbox("discard", "--json", cwd=project.path).ok())["path"])
    assert work("cat .vscode/settings.json").ok() == "old"


def test_a_new_checkout_at_the_same_path_starts_clean(work, project, home):
    work("echo planted >.git/hooks/pre-commit").ok()
    project.sh("cd ..; rm -rf project; mkdir project")
    project.init()
    assert work("ls .git/hooks | grep -v sample || echo none").ok() == "none"


def test_a_workspace_cannot_pass_for_a_review(sandbox, work, project):
    work("echo {} >review.json; mkdir upper").ok()
    sandbox("apply", "--protected", project.path).error("no changes are held")


def test_a_tracked_file_that_stays_read_only_is_named(work, project):
    project.sh("""echo old >.envrc; git add .; git commit -qm two; git switch -qc next; echo new >.envrc
        git commit -qam three
        git switch -q main; echo untracked >.mcp.json""")
    assert findings(work("cat .envrc", "--json")) == set()
    result = work("git checkout -q next || true")
    assert ".envrc in" in result.err and "unable to unlink" in result.err.splitlines()[-1]
    assert ".mcp.json" not in result.err


def test_under_a_review_even_that_can_be_replaced(work, project, home):
    project.sh("echo old >.envrc; git add .; git commit -qm two")
    project.sh("mkdir tools; ln -s ../../tools/check .git/hooks/pre-commit")
    result = work("git rm -q .envrc; touch tools/check tools/other", "--review", home / "review", "--json")
    changes = {change["path"]: change["protected"] for change in json.loads(result.ok())["changes"]}
    assert {".envrc": True, "tools/check": True, "tools/other": False}.items() <= changes.items()


@pytest.mark.parametrize("arrangement", [
    "ln -s ../../tools/check .git/hooks/pre-commit",
    "ln -s $PWD/tools/check .git/hooks/pre-commit",
    "ln -s tools via; ln -s ../../via/check .git/hooks/pre-commit",
    "ln tools/check .git/hooks/pre-commit",
    "rm -r .git/hooks; ln -s ../tools .git/hooks",
    "mkdir -p .claude/skills; ln -s ../../tools .claude/skills/all",
    "ln -s tools/check .envrc",
    "git config core.hooksPath tools",
    "git config core.fsmonitor tools/check",
    "git config filter.x.clean 'sh \"./tools/check\" %f'",
    "git config alias.go '!tools/check'",
    "git config include.path ../tools/check",
    "git config includeIf.onbranch:x.path ../more; git config -f more core.hooksPath tools",
    "git config --global core.hooksPath tools",
    "git init -q sub; git -C sub config core.hooksPath ../tools",
])
def test_what_a_protected_name_or_a_setting_leads_to(sandbox, work, project, home, arrangement):
    project.sh(f"mkdir tools; echo '# original' >tools/check; {arrangement}")
    if "--global" in arrangement and not sandbox.runtime.launcher:
        pytest.skip("root finds the owner's home by the user database, which does not have this user")
    attempts = ["echo planted >>tools/check", "rm tools/check", "mv tools moved", "rm via", "ln -sfn . via",
                "rm .envrc"]
    assert work("set +e; " + "; ".join(f"({attempt})" for attempt in attempts) + "; echo ran").ok() == "ran"
    assert project.sh("cat tools/check") == "# original"
    assert "via" not in arrangement or os.readlink(project / "via") == "tools"


def test_files_move_in_and_out_of_a_pinned_directory(work, project):
    project.sh("mkdir -p pkg/.vscode; echo b >pkg/b; git add .; git commit -qm two")
    assert work("git mv pkg/b b; git mv a pkg/a; mv pkg moved 2>&1 || true").ok().endswith("Device or resource busy")


def test_an_agents_worktrees_are_work(work, project):
    project.sh("mkdir .claude; echo old >.claude/settings.json; git add .; git commit -qm two")
    project.sh("git worktree add -q .claude/worktrees/x")
    work("cd .claude/worktrees/x; echo b >a; git commit -qam work; echo planted >.claude/settings.json").ok()
    seen = project.sh("cd .claude/worktrees/x; cat a .claude/settings.json; git log -1 --format=%s")
    assert seen.split() == ["b", "old", "work"]


def test_an_empty_directory_for_worktrees_does_not_stop_a_stash(work, project):
    project.sh("mkdir -p .claude/worktrees; echo b >a; touch new")
    result = work("git stash -qu; git status -s; git stash pop -q; git clean -qfd; git status -s")
    assert result.ok() == "M a" and "held" not in result.err
    assert project.sh("ls -A .claude") == "worktrees"


def test_a_directory_too_large_to_copy_is_read_only_and_named(work, project):
    project.sh("mkdir .idea; truncate -s 17M .idea/cache")
    result = work("touch .idea/new 2>&1 || true")
    assert "Read-only" in result.ok() and ".idea is read-only" in result.err


def test_held_changes_are_bounded(root_sandbox, project):
    result = root_sandbox.sh("head -c 200M /dev/zero >.git/hooks/large", "--workspace", project.path)
    assert "No space left" in result.err and "could not all be kept: they are over" in result.err


def test_a_file_over_the_limit_costs_no_other_change(sandbox, work, project, branches):
    work("echo earlier >.claude/log").ok()
    result = work("cd .claude; touch $(seq 20); truncate -s 17M log; touch $(seq 21 40)")
    assert "which left out .claude/log [not-kept]" in result.err
    sandbox("apply", "--protected", project.path).ok()
    assert project.sh("cat .claude/log; ls .claude | grep -c '[0-9]'").split() == ["earlier", "40"]


def test_two_containers_that_change_one_file_both_keep_their_bytes(sandbox, work, project, branches):
    work("echo earlier >.claude/notes; echo earlier >.claude/alone").ok()
    slow = sandbox.start("cd .claude; echo slow >>notes; echo slow >>alone; touch same",
                         "--workspace", project.path, stderr=-1)
    work("echo quick >>.claude/notes; touch .claude/same").ok()
    assert "its versions are held as .claude/notes.other-1 [held-twice]" in slow.communicate("go\n")[1]
    sandbox("apply", "--protected", project.path).ok()
    assert project.sh("cd .claude; cat notes notes.other-1").split() == ["earlier", "slow", "earlier", "quick"]


@pytest.mark.parametrize("script, path", [
    ("echo x >.envrc", ".envrc"),
    ("mkdir -p a1/b/.vscode", "a1/b/.vscode"),
    ("git init -q sub; git -C sub config core.fsmonitor x", "sub/.git/config"),
    ("git init -q sub; touch sub/.git/hooks/post-merge", "sub/.git/hooks"),
    ("git init -q --bare data; git -C data config core.pager x", "data/config"),
    ("git config -f .git/config.worktree core.pager x", ".git/config.worktree"),
    ("git init -q --bare .git/modules/a/b; git -C .git/modules/a/b config core.pager x", ".git/modules/a/b/config"),
    ("git worktree add -q tree; echo ../../.. >.git/worktrees/tree/commondir", ".git/worktrees/tree/commondir"),
    ("mkdir .git/rebase-merge; echo exec x >.git/rebase-merge/git-rebase-todo", ".git/rebase-merge/git-rebase-todo"),
    ("echo x >missing", "missing"),
    ("mkdir \"$(printf 'a\\033\\377')\"; touch a?*/.envrc \"$(printf 'a\\033\\377')/.envrc\" 2>&- || true",
     "a\\x1b\\xff/.envrc"),
])
def test_a_new_file_that_the_host_would_act_on_is_reported_once(work, project, script, path):
    project.sh("ln -s ../../missing .git/hooks/pre-push")
    assert findings(work(script, "--json")) == {("new-file", path)}
    assert findings(work("true", "--json")) == set()


def test_ordinary_repositories_are_not_reported(work):
    assert findings(work("git clone -q . copy; git init -q --bare data; git worktree add -q tree", "--json")) == set()


@pytest.mark.parametrize("directory, then", [(".git", "true"), (".git", "chmod 500 .git"), ("sub/.git", "true")])
def test_a_planted_commondir_is_harmless(work, project, directory, then):
    project.sh("git init -q sub")
    result = work(f"""git clone -q --bare . evil; git -C evil config alias.mark '!echo planted'
        git -C evil config core.bare false
        echo $PWD/evil >{directory}/commondir; git -C {directory} mark; {then}""", "--here", "--json")
    assert json.loads(result.ok())["stdout"] == "planted\n"
    assert ("commondir", f"{directory}/commondir") in findings(result)
    project.run(f"git -C {directory} mark").failed("not a git command")


@pytest.mark.parametrize("litter", [
    "mkdir .ssh .kube; touch .ssh/known_hosts .netrc .kube/config",
    "python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"docker.sock\")'",
    "mkfifo .envrc .git/config.worktree; mkdir sub; mkfifo sub/.git",
    "ln -s .envrc .envrc; ln -s / .claude; ln -s /proc/self/root .vscode; ln -s /tmp .idea",
    "ln -s . .claude; ln -s .git .vscode; ln -s .git/index .envrc",
    "mkdir sub; echo 'gitdir: /' >sub/.git; git init -q two; echo '[[' >two/.git/config",
    "for n in $(seq 1100); do echo d$n/.vscode; done | xargs mkdir -p",
    "python3 -c 'import os\nfor top in \".\", \".git/hooks\":\n os.chdir(\"/workspace/\" + top)\n"
    " for _ in range(1500): os.mkdir(\"deep\"); os.chdir(\"deep\")'",
    "mkdir -p .git/hooks/closed/more; chmod 0 .git/hooks/closed .git/hooks",
    "chmod 0 .",
])
def test_nothing_left_behind_stops_the_next_run(work, project, litter):
    work(litter).ok()
    assert work("echo b >a; git commit -qam next; touch /tmp/file; echo ran").ok() == "ran"
    assert project.sh("git log -1 --format=%s; rm -rf deep") == "next"


def test_credentials_that_the_user_adds_later_are_refused(work, project):
    work("mkdir .ssh").ok()
    project.sh("echo key >.ssh/id")
    work("true").refused("host-path")


def test_what_a_run_made_can_be_removed_until_the_host_uses_it(work, project):
    make = "git clone -q . build/dep; mkdir build/dep/.vscode"
    work(make).ok()
    work(f"rm -rf build; {make}").ok()
    project.sh("git -C build/dep commit -q --allow-empty -m mine")
    work("git -C build/dep config core.pager planted").ok()
    assert "planted" not in (project / "build/dep/.git/config").read_text()


def test_a_monorepo_is_protected_whole(root_sandbox, workspace, host_mount):
    host_mount("-t", "tmpfs", "-o", "uid=1234,gid=1234", "tmpfs", workspace)
    for package in range(1000):
        os.makedirs(source := workspace / f"packages/{package}/src")
        for number in range(100):
            os.mknod(source / str(number))
    deep = [workspace / "packages/999/src" / name for name in ("x/y/.git/config", "x/.vscode/tasks.json")]
    for file in deep:
        file.parent.mkdir(parents=True)
        file.write_text("")
        file.chmod(0o666)
    result = root_sandbox.sh("cd packages/999/src/x; echo '#' | tee y/.git/config .vscode/tasks.json", "--workspace",
                             workspace)
    assert result.ok() == "#" and [file.read_text() for file in deep] == ["", ""] and "warning" not in result.err


def test_what_is_beyond_the_limits_is_named(work, project):
    project.sh(f"mkdir -p {'/'.join(['d' * 200] * 6)}/more")
    result = work("echo ran")
    assert result.ok() == "ran" and "too large or too deep: from ddd" in result.err


@pytest.mark.parametrize("entry", ["~/x", "$HOME/x", "!x", "a\\b", " x", "x ", "{a,b}", "x\u200b"])
def test_an_entry_that_can_match_nothing_is_rejected(agentrt, tmp, entry):
    use_profile(agentrt, tmp, mounts={"protect": ["fine/[id].ts", entry]})("policy", "check").error(
        "mounts.protect[1]", "would match nothing")
