/* What Git's settings can do to the host. Pure decisions; docs/reference/workspaces.md has the lists. */
#pragma once

#include "runtime/git/config.h"

enum setting_use {
    SETTING_OTHER,
    SETTING_COMMAND,   /* a shell command, whose words may be files */
    SETTING_DIRECTORY, /* of hooks */
    SETTING_INCLUDE,   /* more settings */
};
enum setting_use git_setting_use(const char *key);

/* Whether a new repository can have it without the host's user being told. */
bool git_setting_is_ordinary(const struct git_setting *setting);

/*
 * A workload has changed a config from `base` to `wanted`. Gives the edits that bring the host's config along
 * as far as is safe, and describes each change that stays behind. If the user `has_approved`, all is safe.
 */
void git_settings_sort_out(struct arena *arena, const struct git_settings *base,
                           const struct git_settings *wanted, const struct git_settings *host,
                           bool has_approved, struct git_settings *edits, struct strings *left);
