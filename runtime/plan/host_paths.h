/* Which places on the host a container must not be given. Pure decisions about clean, resolved paths. */
#pragma once

#include "runtime/plan/facts.h"

/* Whether it is a file or volume that an engine made for a container, in that engine's own directory. */
bool host_path_is_engine_file(const struct facts *facts, const char *path);
bool host_source_is_engine_file(const struct facts *facts, const struct source_facts *source);

/* Whether it is /usr itself, or an entry of /etc that may be read. */
bool host_path_is_installed(const char *path);

/* Where engines and system managers usually listen. */
#define CONTROL_SOCKETS                                                                                      \
    "/run/docker.sock /run/containerd/containerd.sock /run/docker/containerd/containerd.sock "               \
    "/run/crio/crio.sock /run/podman/podman.sock /run/buildkit/buildkitd.sock /run/libvirt/libvirt-sock "    \
    "/run/systemd/private /run/dbus/system_bus_socket /var/lib/kubelet/device-plugins/kubelet.sock"
bool host_name_is_control_socket(const char *name);
/* The control socket, or folder of them, that a path is, holds or lies in. NULL if none. */
const char *host_path_control_socket(struct arena *arena, const struct facts *facts, const char *path,
                                     bool is_regular_file);

enum path_use {
    USE_READ,
    USE_WRITE,
    USE_AS_ROOT,
};

/* The part of host_path_exposes that also holds for a path whose links are not resolved. */
const char *host_path_credentials(struct arena *arena, const struct facts *facts, const char *path,
                                  enum path_use use);
/* What the path would expose, as "the host's /etc", or NULL if nothing. */
const char *host_path_exposes(struct arena *arena, const struct facts *facts, const char *path,
                              enum path_use use);
