/*
 * Unpacked images, each a tree of store.h under the digest of its config. That covers every layer, and all
 * are checked against it as they are unpacked. docs/reference/files.md has the layout.
 */
#pragma once

#include "runtime/sandbox/store.h"

#define IMAGE_VERSION 1

struct image_record {
    uint32_t version;
    const char *name; /* by which it was first asked for */
    const char *created;
    uint64_t bytes;
    struct strings env;
    const char *working_directory; /* or NULL */
};

struct image {
    const char *id, *root;
    int folder; /* which keeps it in the cache */
    struct image_record record;
};

#define auto_image __attribute__((cleanup(image_close)))
#define NO_IMAGE ((struct image){.folder = -1})

/* One that is not in the cache gives the code ENOENT. */
must_check int image_open(const struct runtime *runtime, const char *id, struct image *image,
                          struct error *err);
void image_close(struct image *image);
must_check int image_ids(const struct runtime *runtime, struct strings *ids, struct error *err);

/* Waits until nobody else unpacks an image. Returns the descriptor of that lock. */
must_check int image_lock_cache(const struct runtime *runtime, struct error *err);
must_check int image_begin(const struct runtime *runtime, struct store_draft *draft, struct error *err);
#define IMAGE_ROOT "root" /* in a draft */
must_check int image_publish(const struct runtime *runtime, struct store_draft *draft, const char *id,
                             struct image_record record, struct error *err);

/*
 * An engine's id or an archive's status tells which image it is only once all of it has been read. So that is
 * noted under such a key. The first returns NULL if there is no note.
 */
const char *image_read_note(const struct runtime *runtime, const char *key);
void image_write_note(const struct runtime *runtime, const char *key, const char *id);

/* Removes what kills have left. With `prunes`, also each image that no sandbox, session or snapshot uses. */
must_check int image_collect(const struct runtime *runtime, bool prunes, struct error *err);
