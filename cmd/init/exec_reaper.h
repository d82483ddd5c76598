/* Runs the program of an `exec` so that its orphans are reaped, whatever the container's pid 1 is. */
#pragma once

/* Returns the program's exit code. `command` is as in program.h, and is overwritten. */
int exec_reaper_run(char **command);
