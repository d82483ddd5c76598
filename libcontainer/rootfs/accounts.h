/* The image's /etc/passwd and /etc/group, which are as untrusted as the rest of it. */
#pragma once

#include "specs/base/list.h"

#define ACCOUNTS_MAX_BYTES (1024 * 1024)

struct account {
    const char *name;
    const char *home; /* NULL in a group file */
};

/* The first line whose third field is `id`. Malformed lines are skipped. */
must_check bool accounts_find(struct arena *arena, const char *file, uint32_t id, struct account *account);
bool accounts_have_name(const char *file, const char *name);
