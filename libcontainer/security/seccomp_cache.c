/* An entry is the program, then the key that it was compiled from, then a checksum of both. */
#include "libcontainer/security/seccomp_cache.h"

#include <link.h>
#include <unistd.h>

#include "specs/base/file.h"
#include "specs/base/log.h"

/* Entries that share a slot replace each other, which bounds the directory. */
#define SLOTS 256

/*
 * A variant of FNV-1a that takes a word at a time. It detects a damaged entry; it is the directory's
 * permissions that keep out a forged one.
 */
static uint64_t checksum(const char *bytes, size_t length)
{
    uint64_t hash = 0xcbf29ce484222325;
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
static const char *entry_name(const struct text *key, unsigned choice)
{
    return arena_format(key->arena, "seccomp-%02x",
                        (unsigned)(checksum(key->bytes, key->length) >> (32 + 8 * choice)) % SLOTS);
}

static void add_numbers(struct text *key, uint64_t first, uint64_t second)
{
    text_add_bytes(key, (uint64_t[]){first, second}, 2 * sizeof first);
}

static void add_word(struct text *key, const char *word)
{
    text_add(key, word ? word : "");
    text_add_bytes(key, "", 1);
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

void seccomp_key_add_build(struct text *key)
{
    dl_iterate_phdr(add_notes, key);
}

void seccomp_key_add(struct text *key, const struct oci_seccomp *profile)
{
    add_word(key, profile->default_action);
    add_numbers(key, profile->default_errno_ret.is_set, profile->default_errno_ret.value);
    add_numbers(key, profile->architectures.count, profile->syscalls.count);
    list_each (architecture, profile->architectures)
        add_word(key, *architecture);
    list_each (rule, profile->syscalls) {
        add_word(key, rule->action);
        add_numbers(key, rule->errno_ret.is_set, rule->errno_ret.value);
        add_numbers(key, rule->names.count, rule->args.count);
        list_each (name, rule->names)
            add_word(key, *name);
        list_each (argument, rule->args) {
            add_numbers(key, argument->index, argument->value);
            add_numbers(key, argument->value_two, 0);
            add_word(key, argument->op);
        }
    }
}

static bool is_ours_alone(int folder)
{
    struct stat status;
    return folder >= 0 && fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
           !(status.st_mode & 022);
}

static bool load_entry(int cache, unsigned choice, const struct text *key, struct bpf_program *program)
{
    struct text entry;
    uint64_t stored;
    if (file_read(key->arena, cache, entry_name(key, choice), JSON_MAX_BYTES, &entry, UNREAD_ERROR) < 0 ||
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

bool seccomp_cache_load(int cache, const struct text *key, struct bpf_program *program)
{
    return is_ours_alone(cache) && (load_entry(cache, 0, key, program) || load_entry(cache, 1, key, program));
}

void seccomp_cache_store(int cache, const struct text *key, const struct bpf_program *program)
{
    struct text entry = text_new(key->arena);
    text_add_bytes(&entry, program->items, program->count * sizeof *program->items);
    text_add_bytes(&entry, key->bytes, key->length);
    uint64_t sum = checksum(entry.bytes, entry.length);
    text_add_bytes(&entry, &sum, sizeof sum);
    struct error err;
    const char *name = entry_name(key, faccessat(cache, entry_name(key, 0), F_OK, 0) == 0);
    if (is_ours_alone(cache) && file_replace(cache, name, entry.bytes, entry.length, 0600, &err) < 0)
        log_debug("seccomp cache: %s", err.message);
}
