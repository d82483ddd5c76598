/*
 * The name of every rule that a user can meet: in a refusal, in `explain`, or in the audit log. Scripts and
 * alerts match these names, so they never change. docs/reference/rules.md explains each, and a test compares
 * that page with this table.
 */
#pragma once

/* Refusals. Some of these also name a change in `explain`. */
#define RULE_CHECKPOINT "checkpoint"
#define RULE_CONTROL_SOCKET "control-socket"
#define RULE_DEVICE "device"
#define RULE_HOST_NAMESPACE "host-namespace"
#define RULE_HOST_PATH "host-path"
#define RULE_ISOLATION "isolation"
#define RULE_LIMIT_CEILING "limit-ceiling"
#define RULE_PRIVILEGED "privileged"
#define RULE_PROFILE "profile"
#define RULE_ROOT "root"
#define RULE_WATCH "watch"

/* Changes that `explain` shows. Some of these also name a denial. */
#define RULE_AGENT "agent"
#define RULE_APPARMOR "apparmor"
#define RULE_BINDS "binds"
#define RULE_CAPABILITIES "capabilities"
#define RULE_CREDENTIALS "credentials"
#define RULE_GIT_DIRECTORY "git-directory"
#define RULE_HOST_IDS "host-ids"
#define RULE_INIT "init"
#define RULE_KUBERNETES_TOKEN "kubernetes-token"
#define RULE_LIMITS "limits"
#define RULE_MAP_OWNER "map-owner"
#define RULE_MASKS "masks"
#define RULE_NEW_VOLUME "new-volume"
#define RULE_NO_NEW_PRIVILEGES "no-new-privileges"
#define RULE_PROTECT "protect"
#define RULE_REVIEW "review"
#define RULE_SCRATCH "scratch"
#define RULE_SESSION "session"
#define RULE_SHOW_DENIALS "show-denials"
#define RULE_SNAPSHOT "snapshot"
#define RULE_TIMEOUT "timeout"
#define RULE_USER "user"
#define RULE_WORKSPACE "workspace"

/* Denied system calls. */
#define RULE_SECCOMP "seccomp"
#define RULE_SECCOMP_DEBUG "seccomp-debug"
#define RULE_SECCOMP_NESTED "seccomp-nested"
#define RULE_SETUID_BITS "setuid-bits"

/* Denied connections and requests. */
#define RULE_NETWORK "network"
#define RULE_INTERNAL "internal-address"
#define RULE_METADATA "metadata-address"
#define RULE_HOST_MISMATCH "host-mismatch"
#define RULE_PROTOCOL "network-protocol"
#define RULE_UNSEEN_LOOKUP "network-lookup"
#define RULE_NETWORK_LIMIT "network-limit"
#define RULE_REQUEST "network-request"
#define RULE_RECORD "record"
#define RULE_REPLAY "replay"
/* The reason of a RULE_REPLAY for a host that is only allowed, which has a remedy of its own. */
#define HOST_NOT_RECORDED "the recording has nothing for this host and port"
#define RULE_FOREIGN "credential-foreign"
#define RULE_CREDENTIAL_LIMIT "credential-limit"
#define RULE_SECRET_FILE "credential-file"
#define RULE_CERTIFICATE "upstream-certificate"

/* Connections that are allowed though no entry allows them. */
#define RULE_APPROVED "approved"
#define RULE_HOST_PORT "host-port"

/* What became of a protected file in a workspace. */
#define RULE_HELD "held"
#define RULE_HELD_TWICE "held-twice"
#define RULE_GIT_CONFIG "git-config"
#define RULE_READ_ONLY "read-only"
#define RULE_NEW_FILE "new-file"
#define RULE_COMMONDIR "commondir"
#define RULE_NOT_KEPT "not-kept"
#define RULE_NOT_SEARCHED "not-searched"

/* The disk limit under a project quota, and a flood of watched events. */
#define RULE_QUOTA "quota"
#define RULE_OVERFLOW "overflow"
