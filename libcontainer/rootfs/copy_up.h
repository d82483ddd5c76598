#pragma once

#include "specs/base/error.h"

/*
 * Copies the directories, regular files and symlinks of `from` into `to`, following no symlink. With
 * `as_owner`, the copies belong to the owner of `to`; otherwise they keep their owners.
 */
must_check int copy_up(int from, int to, bool as_owner, struct error *err);
