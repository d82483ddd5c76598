#pragma once

#include "specs/base/error.h"

/*
 * Copies the folders, regular files and links of `from` into `to`, following no link. With
 * `as_owner`, the copies belong to the owner of `to`; otherwise they keep their owners.
 */
must_check int copy_up(int from, int to, bool as_owner, struct error *err);
