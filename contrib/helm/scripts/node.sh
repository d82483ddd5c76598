# shellcheck shell=dash disable=SC2034
# What the scripts do to their node. They run in a privileged container that shares the node's pid namespace.
#
#   /opt/agentrt/versions/ID   an unpacked archive: the one in use, and the one before it
#   /opt/agentrt/libexec       a symlink into the first. Switching it is the upgrade
#   /opt/agentrt/bin/agentrt   what the engine runs. It never moves, so running pods and the engine's config stay valid
#   /opt/agentrt/chart         what these scripts remember

# shellcheck source=contrib/helm/scripts/cluster.sh
. /scripts/cluster.sh

TOP=/opt/agentrt
AGENTRT=$TOP/bin/agentrt
MEMORY=$TOP/chart
POLICY=/etc/agentrt/policy.json
OFFERED=$MEMORY/offered.json
SECRETS=/run/agentrt/.secrets # in memory, and where no container may bind
LOG=/var/log/agentrt/audit.jsonl
WORKSPACES=/var/lib/agentrt/workspaces
OWN_ROOT=/proc/$$/root # this container's files, as the node sees them

# Runs a program of the node's.
on_node() { PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin /bin/nsenter -t 1 -m -- "$@"; }

# Runs one of our own tools on the node's files, since the node may have no tools.
node() { on_node "$OWN_ROOT/bin/busybox" "$@"; }

# write FILE MODE: from stdin, and in one step. No key of a Secret can have the draft's name.
# shellcheck disable=SC2016
write() { node sh -c 'umask 077 && cat >"$3" && chmod "$2" "$3" && mv -f "$3" "$1"' sh "$@" "${1%/*}/..draft"; }

recall() { node cat "$MEMORY/$1" 2>/dev/null || true; }
remember() { echo "$2" | write "$MEMORY/$1" 644; }

# The kubelet's copy goes with this pod, and the containers that use a secret may outlast that.
copy_secrets() {
    local file name
    node sh -c "umask 077 && mkdir -p $SECRETS" && node ln -sfn $SECRETS /etc/agentrt/secrets || return
    for file in /secrets/* /secrets/.[!.]*; do
        [ ! -f "$file" ] || write "$SECRETS/${file##*/}" 400 <"$file" || return
    done
    for name in $(node ls -A $SECRETS); do
        [ -f "/secrets/$name" ] || node rm "$SECRETS/$name" || return
    done
}

is_among() { case " $2 " in *" $1 "*) ;; *) false ;; esac; }

# profiles_of PROGRAM FILE
profiles_of() { on_node "$1" policy check "$2" 2>/dev/null | sed -n 's/^Profiles: //p' | tr -d ,; }

# profiles_in_use PROGRAM
profiles_in_use() {
    local metrics
    metrics=$(on_node "$1" metrics) || return
    echo "$metrics" | sed -n 's/^agentrt_containers{profile="\([^"]*\)".* [1-9][0-9]*$/\1/p' | sort -u
}

# check_policy PROGRAM FILE: prints why it cannot be used.
check_policy() {
    local words log used profile offered earlier
    words=$(on_node "$1" policy check "$2" 2>&1) || { echo "$words" | sed "s|$2|policy.json|g"; return 1; }
    log=$(node cat "$2" | tr -d ' \t\r\n' | sed -n 's/.*"audit":{[^}]*"path":"\([^"]*\)".*/\1/p')
    if [ "${log:-$LOG}" != $LOG ]; then
        echo "remove audit.path, since the chart prints and rotates only $LOG"
        return 1
    fi
    offered=$(profiles_of "$1" "$2")
    earlier=$(profiles_of "$1" $POLICY)
    used=$(profiles_in_use "$1") || return
    # Its handler would go, without which the engine could not stop those pods. The earlier profiles are
    # unknown if that policy now fails its check, as with a bad secret.
    for profile in $used; do
        if is_among "$profile" "${earlier:-$profile}" && ! is_among "$profile" "$offered"; then
            echo "pods still run under the profile $profile; delete them before you remove it"
            return 1
        fi
    done
}

# needs_of PROGRAM FILE: the keys that make a policy depend on what the node has.
needs_of() {
    local profile
    for profile in $(profiles_of "$1" "$2"); do
        echo "$profile"
        on_node "$1" --policy "$2" policy show "$profile" | grep -E '"(user|root|isolation|engine|accelerator|bootFiles|file)"'
    done
}

# examine PROGRAM FILE: runs doctor, and prints what it finds wrong. $MEMORY/findings.next gets all of it.
examine() {
    local findings status=0
    findings=$(on_node "$1" --policy "$2" doctor 2>&1) || status=$?
    printf '%s\n' "$findings" "(doctor runs before any engine is changed, so it may warn of their registration.)" >&2
    remember findings.next "$findings" || return
    [ $status = 0 ] || echo "$findings" | grep -A2 '^failed' | tr -s ' '
    return $status
}

# engine install|uninstall
engine() { on_node $AGENTRT "$1" "$ENGINE" ${ENGINE_CONFIG:+--config "$ENGINE_CONFIG"}; }

restart_engine() {
    echo "Running: $RESTART_COMMAND"
    on_node /bin/sh -c "$RESTART_COMMAND" || { echo "this failed: $RESTART_COMMAND"; return 1; }
}

# Restarts the engine only if its handlers change. What it has loaded is forgotten first, in case we are killed.
register() {
    local result handlers
    result=$(engine install) || return
    handlers=$(echo "$result" | grep '^Runtimes')
    case $result in Nothing*) [ "$handlers" != "$(recall loaded)" ] || return 0 ;; esac
    remember loaded '' && restart_engine && remember loaded "$handlers"
}

# put_in_force FILE: for new containers. After a failure, the earlier policy and its handlers are back.
put_in_force() {
    if node test -e $POLICY; then
        node cp -p $POLICY $MEMORY/earlier.json || return
    fi
    { node cmp -s "$1" $POLICY || node cat "$1" | write $POLICY 644; } && register && return
    if node test -e $MEMORY/earlier.json; then
        node cat $MEMORY/earlier.json | write $POLICY 644 && register
    fi
    return 1
}

unusable_profiles() { recall findings | grep '^warning  *profile ' | tr -s ' '; }

# The runtime classes select these. A profile has one only if a container of doctor's has run under it.
publish_labels() {
    # shellcheck disable=SC2046
    label_node ready=true "policy=$(node cat $POLICY | sha256sum | cut -c1-12)" \
        $(recall findings | sed -n 's/^ok  *profile \([a-z0-9_-]*[a-z0-9]\) .*/profile-\1=true/p')
}

# Leaves only the audit log.
remove_from_node() {
    local result
    if node test -x $AGENTRT; then
        result=$(engine uninstall) || return
        case $result in Changed*) remember loaded unknown ;; esac
        [ -z "$(recall loaded)" ] || restart_engine || return
    fi
    remove_files
}

# $MEMORY marks the rest as ours. It goes last, so that another try can finish after an interruption.
remove_files() {
    # Notes on pods' volumes. Changes that are held for review are someone's work, and stay.
    node sh -c "rm -f $WORKSPACES/*.leftovers.json; rmdir $WORKSPACES ${WORKSPACES%/*}" 2>/dev/null || true
    node rm -rf $POLICY $POLICY.rejected /etc/agentrt/..draft /etc/agentrt/secrets /run/agentrt \
        /run/containerd/runc/k8s.io/.cache /run/containerd/runc/k8s.io/.spares $TOP/bin $TOP/libexec $TOP/versions $TOP
    node rmdir /etc/agentrt 2>/dev/null || true
}
