#include "runtime/audit/event_kinds.h"

#include <stddef.h>

#define CONNECTION_FIELDS "host port address rule"

/* clang-format off */
const struct event_kind event_kinds[] = {
    {"create", "profile tier root bundle ids ports allow uid args", ""},
    {"checkpoint", "image", ""},
    {"restore", "image", ""},
    {"start", "tier createUs", ""},
    {"exec", "uid args", ""},
    {"call", "tool subject", ""},
    {"update", "", "resources"},
    {"reload", "policy mode allow services credentials failure", ""},
    {"refuse", "verb profile rule path message", ""},
    {"exit", "cpuMs peakMemoryBytes wallMs", ""},
    {"syscall.denied", "syscall rule comm family", ""},
    {"net.denied", CONNECTION_FIELDS " reason method path", ""},
    {"net.allowed", CONNECTION_FIELDS " failure", "sent received"},
    {"request", "host port method path rule", ""},
    {"net.asked", "host port", ""},
    {"net.approved", "host port answer by", ""},
    {"allow", "entry uid by failure", ""},
    {"credential.used", "env host", ""},
    {"file.protected", "workspace path reason rule", ""},
    {"file.hidden", "path rule", ""},
    {"file.changed", "path change pid rule", ""},
    {"program.run", "program executable args parent pid parentPid rule", ""},
    {"sudo.denied", "program rule", ""},
    {"limit.disk", "limit rule", ""},
    {"limit.sent", "limit host", ""},
    {"limit.memory", "limit rule", ""},
    {"limit.pids", "limit rule", ""},
    {"deadline.near", "limit remainingMs rule", ""},
    {"deadline", "limit rule", ""},
    {"supervisor.lost", "rule", ""},
    {"helper.lost", "helper status", ""},
    {"audit.lost", "sink", ""},
    {"audit.end", NULL, ""},
    /* No alert can name this one, so that one cannot raise the next. */
    {"alert", NULL, "action rule on subject"},
    {0},
};
/* clang-format on */
