/* What `checkpoint` and `restore` are asked for (docs/checkpoint.md). */
#pragma once

#include <stdbool.h>

struct checkpoint {
    const char *image_path, *work_path; /* absolute, once the folders are open */
    bool leave_running, tcp_established, file_locks;

    int image, work; /* those folders */
};
