#!/bin/sh
# Runs inside the quick start's sandbox. Every line is tried for real; a surprise fails the tour.
# shellcheck disable=SC2016
status=0

newline='
'

# Starts no process, because the last line of the tour leaves none to spare.
row() { printf '  %-34s %s\n' "$1" "${2%%"$newline"*}"; }

works() {
    output=$(sh -c "$2" 2>&1) || { output="UNEXPECTED FAILURE: $output" status=1; }
    row "$1" "$output"
}

blocked() {
    output=$(sh -c "$2" 2>&1) && { output="NOT BLOCKED" status=1; }
    row "$1" "$output"
}

field() { sed -n "s/^$1:[[:space:]]*//p" /proc/self/status; }

# limit V2_FILE V1_FILE
limit() { cat "/sys/fs/cgroup/$1" 2>/dev/null || cat "/sys/fs/cgroup/$2"; }

printf '\nWhat it gets\n'
row "user" "$(id)"
row "capabilities" "$(field CapBnd)"
row "no_new_privs, seccomp filters" "$(field NoNewPrivs), $(field Seccomp_filters)"
row "memory limit" "$(($(limit memory.max memory/memory.limit_in_bytes) / 1048576)) MiB"
row "process limit" "$(limit pids.max pids/pids.max)"

printf '\nWorks\n'
works "write to HOME" 'echo notes >"$HOME/file" && ls "$HOME/file"'
works "write and run a script in /tmp" 'printf "#!/bin/sh\necho hello" >/tmp/s && chmod +x /tmp/s && /tmp/s'
works "pipelines and child processes" 'seq 100 | awk "{ sum += \$1 } END { print sum }"'

printf '\nBlocked\n'
blocked "change the host's programs" 'touch /usr/bin/tool'
blocked "read the host's secrets" 'cat /etc/shadow'
blocked "give a file to root" 'chown 0 /tmp/s'
blocked "make a user namespace" 'unshare -U true'
blocked "make a device node" 'mknod /tmp/null c 1 3'
blocked "start 300 processes" 'for i in $(seq 300); do sleep 9 >/dev/null 2>&1 & done'

printf '\nWhat agentrt says about it\n'
exit "$status"
