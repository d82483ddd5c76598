#include <stdlib.h>
#include <unistd.h>

#include "runtime/audit/events.h"
#include "runtime/audit/tally.h"
#include "runtime/watch/fields.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "unit.h"

struct scratch_log {
    char path[32];
    int folder;
    struct policy_audit settings;
    struct audit audit;
};

static struct scratch_log *log_begin(struct arena *arena, struct error *err)
{
    struct scratch_log *log = arena_new(arena, struct scratch_log);
    *log = (struct scratch_log){.path = "/tmp/agentrt-audit-XXXXXX"};
    assert_non_null(mkdtemp(log->path));
    assert_ok(log->folder = folder_ensure(log->path, 0700, err));
    assert_int_equal(mkdirat(log->folder, AGENT_FOLDER, 0700), 0);
    assert_ok(file_replace(log->folder, RECENT_DENIALS, "", 0, 0600, err));
    log->settings.path = arena_format(arena, "%s/log", log->path);
    assert_ok(
        audit_open(arena, "box", (struct pod_identity){0}, &log->settings, log->folder, &log->audit, err));
    return log;
}

/* Removes it all, and returns the lines of one file as an array. */
static struct json *log_end(struct arena *arena, struct scratch_log *log, const char *name, struct error *err)
{
    struct text content;
    assert_ok(file_read(arena, log->folder, name, 1 << 20, &content, err));
    audit_close(&log->audit);
    fd_close(&log->folder);
    assert_ok(folder_remove(AT_FDCWD, log->path, err));

    struct json *lines = json_new(arena, JSON_ARRAY), *line;
    struct strings texts = strings_split(arena, content.bytes, '\n');
    list_each (text, texts) {
        assert_ok(json_parse(arena, &(struct text){.bytes = (char *)*text, .length = strlen(*text)},
                             JSON_STANDARD, &line, err));
        json_add(lines, NULL, line);
    }
    return lines;
}

static struct json *one_field(struct arena *arena, const char *key, const char *value)
{
    struct json *fields = json_new(arena, JSON_OBJECT);
    json_add(fields, key, json_string(arena, value));
    return fields;
}

TEST(audit_writers_of_one_container_share_a_sequence)
{
    struct scratch_log *log = log_begin(arena, err);
    auto_audit struct audit second = NO_AUDIT;
    assert_ok(audit_open(arena, "box", (struct pod_identity){0}, &log->settings, log->folder, &second, err));
    audit_write(&log->audit, "create", NULL);
    audit_write(&second, "start", NULL);
    assert_true(audit_claim_exit(&second));
    assert_false(audit_claim_exit(&log->audit));
    assert_int_equal(event_number(log_end(arena, log, "log", err)->last, "seq", 0), 2);
}

TEST(audit_strings_are_printable_and_bounded)
{
    struct scratch_log *log = log_begin(arena, err);
    struct text wide = text_new(arena);
    for (int i = 0; i < 5000; i++)
        text_add(&wide, "€");
    audit_write(&log->audit, "exec", one_field(arena, "comm", "a\"\n\x1b\xff"));
    audit_write(&log->audit, "exec", one_field(arena, "comm", wide.bytes));
    struct json *lines = log_end(arena, log, "log", err);
    assert_string_equal(json_member_string(lines->first, "comm"), "a\"\\x0a\\x1b\\xff");
    assert_int_equal(strlen(json_member_string(lines->last, "comm")), 3999);
    assert_non_null(json_member(lines->last, "truncated"));
}

TEST(audit_a_path_of_control_characters_crowds_out_no_other_field)
{
    struct watch_program record = {WATCH_PROGRAM, .argument_count = 1, .arguments_length = 3,
                                   .arguments = "-l",
                                   .executable = {.length = 3, .is_whole = 1, .names = "nc"}};
    memset(record.program, '\1', 1010);
    memcpy(record.program + 1010, "/link", sizeof "/link");
    enum watch_event event;
    struct json *fields = watch_fields(arena, &record, sizeof record, &event);
    watch_shorten_paths(arena, fields);

    struct scratch_log *log = log_begin(arena, err);
    audit_write(&log->audit, watch_event_names[event], fields);
    const struct json *line = log_end(arena, log, "log", err)->first;
    assert_string_equal(json_member_string(line, "executable"), "/nc");
    assert_non_null(strstr(event_describe(arena, line), "\\x01/link from ...: -l"));
}

TEST(audit_tally_is_bounded_and_adds_up)
{
    struct scratch_log *log = log_begin(arena, err);
    struct tally tally = {.audit = &log->audit};
    for (int i = 0; i < 3000; i++)
        tally_add(&tally, "net.denied",
                  one_field(arena, "host", arena_format(arena, "h%d.example", i % 1000)), 1);
    assert_true(tally.due);
    tally_flush(&tally);
    assert_int_equal(tally_tick(&tally), 0);
    arena_free(&tally.arena);
    uint64_t lines = 0, total = 0;
    for (struct json *line = log_end(arena, log, "log", err)->first; line; line = line->next, lines++)
        total += event_number(line, "count", 0);
    assert_int_equal(total, 3000);
    assert_true(lines < 1000);
}

TEST(audit_tally_of_one_event_hides_no_other)
{
    struct scratch_log *log = log_begin(arena, err);
    struct tally tally = {.audit = &log->audit};
    for (int i = 0; i < 300; i++)
        tally_add(&tally, "net.denied", one_field(arena, "host", arena_format(arena, "h%d.example", i)), 1);
    tally_add(&tally, "syscall.denied", one_field(arena, "syscall", "bpf"), 1);
    arena_free(&tally.arena);
    assert_true(text_is(json_member_string(log_end(arena, log, "log", err)->last, "syscall"), "bpf"));
}

TEST(audit_keeps_only_recent_denials_for_the_agent)
{
    struct scratch_log *log = log_begin(arena, err);
    for (int i = 0; i < 2000; i++)
        audit_write(&log->audit, "net.denied", one_field(arena, "host", "a.example"));
    audit_write(&log->audit, "net.allowed", one_field(arena, "host", "b.example"));
    struct json *lines = log_end(arena, log, RECENT_DENIALS, err);
    assert_between(event_number(lines->first, "seq", 0), 1500, 1900);
    assert_int_equal(event_number(lines->last, "seq", 0), 2000);
    assert_string_equal(
        json_member_string(lines->last, "explanation"),
        "connection to a.example denied; if it is needed, add it to network.allow in the profile, or use \"sandbox --allow\" or \"agentrt allow\"");
}
