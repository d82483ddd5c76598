/* An entry is the content, then the key that it was compiled from, then a checksum of both. */
#include "libcontainer/security/cache.h"

#include <link.h>
#include <unistd.h>

#include "specs/base/file.h"
#include "specs/base/log.h"

#define MAX_ENTRY_BYTES (16 << 20)
/* Entries that share a slot replace each other, which bounds the directory. */
#define SLOTS 256

/*
 * A variant of FNV-1a that takes a word at a time. It detects a damaged entry; it is the directory's
 * permissions that keep out a forged one. It starts from the key's length, or an entry would also pass for
 * any key that its own ends with.
 */
static uint64_t checksum(const struct cache_key *key, const char *bytes, size_t length)
{
    uint64_t hash = 0xcbf29ce484222325 ^ key->source.length;
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, length - at < sizeof word ? length - at : sizeof word);
        hash = (hash ^ word) * 0x100000001b3;
        hash ^= hash >> 32;
    }
    return hash;
}

/*
 * Each key can go in either of two slots. With one, two filters of the same container could share a slot and
 * evict each other on every start.
 */
static const char *entry_name(const struct cache_key *key, unsigned choice)
{
    uint64_t hash = checksum(key, key->source.bytes, key->source.length);
    return arena_format(key->source.arena, "%s-%02x", key->kind,
                        (unsigned)(hash >> (32 + 8 * choice)) % SLOTS);
}

void cache_key_add_numbers(struct cache_key *key, uint64_t first, uint64_t second)
{
    text_add_bytes(&key->source, (uint64_t[]){first, second}, 2 * sizeof first);
}

void cache_key_add_word(struct cache_key *key, const char *word)
{
    text_add_bytes(&key->source, word ? word : "", (word ? strlen(word) : 0) + 1);
}

/* The linker's hash of the program is one of its notes. */
static int add_notes(struct dl_phdr_info *program, size_t size, void *key)
{
    (void)size;
    for (size_t i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
        if (segment->p_type == PT_NOTE) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            text_add_bytes(key, (const void *)(program->dlpi_addr + segment->p_vaddr), segment->p_memsz);
    }
    return 1; /* the libraries come after it */
}

struct cache_key cache_key_new(struct arena *arena, const char *kind)
{
    struct cache_key key = {kind, text_new(arena)};
    dl_iterate_phdr(add_notes, &key.source);
    return key;
}

static bool is_ours_alone(int folder)
{
    struct stat status;
    return folder >= 0 && fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
           !(status.st_mode & 022);
}

static bool load_entry(int cache, unsigned choice, const struct cache_key *key, struct text *content)
{
    const struct text *source = &key->source;
    struct text entry;
    uint64_t stored;
    if (file_read(source->arena, cache, entry_name(key, choice), MAX_ENTRY_BYTES, &entry, UNREAD_ERROR) < 0 ||
        entry.length <= source->length + sizeof stored)
        return false;
    size_t checked = entry.length - sizeof stored, length = checked - source->length;
    memcpy(&stored, entry.bytes + checked, sizeof stored);
    if (memcmp(entry.bytes + length, source->bytes, source->length) != 0 ||
        stored != checksum(key, entry.bytes, checked))
        return false;
    *content = entry;
    content->length = length;
    return true;
}

bool cache_load(int cache, const struct cache_key *key, struct text *content)
{
    return is_ours_alone(cache) && (load_entry(cache, 0, key, content) || load_entry(cache, 1, key, content));
}

void cache_store(int cache, const struct cache_key *key, const void *content, size_t length)
{
    if (!is_ours_alone(cache))
        return;
    struct text entry = text_new(key->source.arena);
    text_add_bytes(&entry, content, length);
    text_add_bytes(&entry, key->source.bytes, key->source.length);
    uint64_t sum = checksum(key, entry.bytes, entry.length);
    text_add_bytes(&entry, &sum, sizeof sum);

    struct error err;
    const char *name = entry_name(key, faccessat(cache, entry_name(key, 0), F_OK, 0) == 0);
    if (file_replace(cache, name, entry.bytes, entry.length, 0600, &err) < 0)
        log_debug("%s cache: %s", key->kind, err.message);
}
