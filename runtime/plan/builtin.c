#include "runtime/plan/builtin.h"

#define JSON(...) #__VA_ARGS__

/* clang-format off */
const struct string_entry builtin_profiles[BUILTIN_PROFILES] = {
    {"default", JSON({
        "description": "For agents and their tools",
        "user": "non-root",
        "uid": 1000,
        "gid": 1000,
        "capabilities": [],
        "root": "read-only",
        "scratch": {"size": "512MiB", "exec": true, "rootSize": "512MiB"},
        "limits": {"memory": "1GiB", "cpus": 1, "pids": 256},
        "mounts": {"mapOwner": "non-root", "protectDefaults": true},
        "network": {"mode": "allowlist"},
        "showDenials": true,
        "isolation": "native"
    })},
    {"strict", JSON({
        "extends": "default",
        "description": "For untrusted code that runs once",
        "scratch": {"size": "128MiB", "exec": false},
        "limits": {"memory": "384MiB", "cpus": 0.5, "pids": 64, "timeout": "5m"},
        "ceilings": {"memory": "384MiB", "cpus": 0.5, "pids": 64}
    })},
    {"dev", JSON({
        "extends": "default",
        "description": "For agents that install packages",
        "user": "namespaced-root",
        "capabilities": ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_SETUID", "CAP_SETGID", "CAP_KILL"],
        "root": "disposable",
        "scratch": {"size": "2GiB", "rootSize": "3GiB"},
        "limits": {"memory": "4GiB", "cpus": 2, "pids": 1024},
        "seccomp": {"allowGroups": ["debug"]},
        "init": true
    })},
    /*
     * Without CAP_FSETID a package's setgid programs would silently lose that bit. The last two capabilities
     * have no power, since the user namespace does not own the network's. They are there because the kernel
     * refuses to run a program, such as ping, whose file asks for a capability that it cannot get.
     */
    {"workbench", JSON({
        "extends": "default",
        "description": "For platforms that expect an ordinary container",
        "user": "same-ids",
        "sudo": true,
        "capabilities": ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_SETUID", "CAP_SETGID", "CAP_KILL",
                         "CAP_FSETID", "CAP_NET_BIND_SERVICE", "CAP_NET_RAW"],
        "root": "as-asked",
        "scratch": {"size": "none"},
        "limits": {"memory": "4GiB", "cpus": 2, "pids": 1024, "disk": "20GiB"},
        "seccomp": {"allowGroups": ["debug"]},
        "init": true
    })},
    {"browser", JSON({
        "extends": "default",
        "description": "For headless browsers, with their own sandbox on",
        "scratch": {"shmSize": "512MiB"},
        "limits": {"memory": "4GiB", "cpus": 2, "pids": 1024},
        "seccomp": {"allowGroups": ["nested"]},
        "init": true
    })},
    {"compat", JSON({
        "extends": "default",
        "description": "For trying an image out, with the floor alone",
        "user": "as-asked",
        "capabilities": "as-asked",
        "root": "as-asked",
        "scratch": {"size": "none"},
        "limits": {"memory": "none", "cpus": "none", "pids": "none"},
        "mounts": {"protectDefaults": false},
        "network": {"mode": "open"},
        "keepKubernetesToken": true
    })},
};
/* clang-format on */
