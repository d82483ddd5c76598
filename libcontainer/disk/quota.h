/* Project quotas, as XFS and ext4 have them: files carry a project's id, and new ones inherit their folder's.
 */
#pragma once

#include <stdint.h>

#include "specs/base/error.h"

/* What each file counts as at least, so that empty ones cannot use up the inodes. */
#define SMALLEST_FILE 4096

/*
 * The id for a project that has this folder at its top. It comes from the inode's number, so it is the same
 * after a restart. 0 if no quota is enforced there, we may set none, or the folder has another project.
 */
uint32_t quota_project_for(const char *folder);
/* Puts a folder and what is in it into the project. */
must_check int quota_adopt(const char *folder, uint32_t project, struct error *err);
/* `folder` is any on that file system. 0 bytes lifts the limit. */
must_check int quota_limit(const char *folder, uint32_t project, uint64_t bytes, struct error *err);
