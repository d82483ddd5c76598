/* The directories that an engine's overlay is made of, as its mount options name them. */
#pragma once

#include "specs/base/list.h"

struct engine_overlay {
    struct strings layers; /* topmost first. None if it is no overlay, or they cannot all be named. */
    bool is_plain;         /* an overlay of ours on those layers would show the same files */
};

struct engine_overlay engine_overlay_find(struct arena *arena, int overlay);
