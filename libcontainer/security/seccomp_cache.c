/* An entry is the program, then the key that it was compiled from, then a checksum of both. */
#include <unistd.h>

#include "libcontainer/base/file.h"
#include "libcontainer/base/log.h"
#include "libcontainer/security/seccomp_compile.h"

/* Entries that share a slot replace each other, which bounds the folder. */
#define SLOTS 256

static uint64_t checksum(const char *bytes, size_t length)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001b3;
    return hash;
}

static struct text make_key(struct arena *arena, const struct oci_seccomp *profile, bool native_only)
{
    struct oci_seccomp compiled_part = *profile;
    compiled_part.listener_path = compiled_part.listener_metadata = NULL;
    struct text key =
        json_format(arena, shape_encode(arena, &oci_seccomp_shape, &compiled_part), JSON_ONE_LINE);
    text_add_format(&key, " %s %s %d", AGENTRT_VERSION, seccomp_library_version(arena), native_only);
    return key;
}

static bool is_ours_alone(int folder)
{
    struct stat status;
    return folder >= 0 && fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
           !(status.st_mode & 022);
}

static bool load_entry(struct arena *arena, int cache, const char *name, const struct text *key,
                       struct bpf_program *program)
{
    struct text entry;
    struct error ignored;
    uint64_t stored;
    if (file_read(arena, cache, name, JSON_MAX_BYTES, &entry, &ignored) < 0 ||
        entry.length <= key->length + sizeof stored)
        return false;
    size_t checked = entry.length - sizeof stored, code = checked - key->length;
    memcpy(&stored, entry.bytes + checked, sizeof stored);
    if (code % sizeof(struct sock_filter) || memcmp(entry.bytes + code, key->bytes, key->length) != 0 ||
        stored != checksum(entry.bytes, checked))
        return false;
    *program = (struct bpf_program){(void *)entry.bytes, code / sizeof(struct sock_filter), 0};
    return true;
}

static void store_entry(struct arena *arena, int cache, const char *name, const struct text *key,
                        const struct bpf_program *program)
{
    struct text entry = text_new(arena);
    text_add_bytes(&entry, program->items, program->count * sizeof *program->items);
    text_add_bytes(&entry, key->bytes, key->length);
    uint64_t sum = checksum(entry.bytes, entry.length);
    text_add_bytes(&entry, &sum, sizeof sum);
    struct error err;
    if (file_replace(cache, name, entry.bytes, entry.length, 0600, &err) < 0)
        log_debug("seccomp cache: %s", err.message);
}

int seccomp_compile_cached(struct arena *arena, int cache, const struct oci_seccomp *profile,
                           bool native_only, struct bpf_program *program, struct error *err)
{
    if (!is_ours_alone(cache))
        return seccomp_compile(arena, profile, native_only, program, err);
    struct text key = make_key(arena, profile, native_only);
    const char *name =
        arena_format(arena, "seccomp-%02x", (unsigned)(checksum(key.bytes, key.length) >> 32) % SLOTS);
    if (load_entry(arena, cache, name, &key, program))
        return 0;
    if (seccomp_compile(arena, profile, native_only, program, err) < 0)
        return -1;
    store_entry(arena, cache, name, &key, program);
    return 0;
}
