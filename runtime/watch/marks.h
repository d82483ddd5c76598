/*
 * The kernel does not reach the tracepoint fsnotify for an event that nobody watches on that file system. So
 * we put fanotify marks there which only ignore events: they count as interest, and queue nothing.
 *
 * Each event visits every mark of its file system, and a user may have only 128 fanotify groups. So
 * containers share the groups. A mark goes with its group's last descriptor, or with its file system.
 */
#pragma once

#include <stdint.h>

#include "runtime/watch/binds.h"

enum mark_group {
    /* Only a group that reports file handles may name attributes, and an overlay takes no mark of that. */
    MARKS_WITH_HANDLES,
    MARKS_PLAIN,
    MARK_GROUPS,
};

/* Descriptors, or -1. */
struct marks {
    int groups[MARK_GROUPS];
};
#define NO_MARKS ((struct marks){{-1, -1}})

must_check int marks_check_host(struct error *err);
/* Makes the groups that are missing. */
must_check int marks_open(struct marks *marks, struct error *err);
void marks_close(struct marks *marks);

/* `device` is that of the mount, or of an overlay's upper layer, as the kernel numbers it internally. */
must_check int marks_add(const struct marks *marks, const struct watched_mount *mount, uint32_t device,
                         struct error *err);
