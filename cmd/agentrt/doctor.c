#include "runtime/setup/doctor.h"
#include "cmd/agentrt/verbs.h"

static const char *const health_names[] = {
    [HEALTH_OK] = "ok", [HEALTH_WARNING] = "warning", [HEALTH_FAILED] = "failed"};

static void print_readable(struct arena *arena, const struct findings *findings)
{
    list_each (finding, *findings) {
        printf("%-8s %-17s %s\n", health_names[finding->health], finding->name,
               text_printable(arena, finding->detail));
        if (finding->fix)
            printf("%26s So: %s\n%26s Fix: %s\n", "", finding->consequence, "", finding->fix);
    }
}

static struct json *encode(struct arena *arena, const struct findings *findings, enum health worst)
{
    struct json *report = json_new(arena, JSON_OBJECT);
    json_add(report, "status", json_string(arena, health_names[worst]));
    struct json *checks = json_add(report, "checks", json_new(arena, JSON_ARRAY));
    list_each (finding, *findings) {
        struct json *check = json_add(checks, NULL, json_new(arena, JSON_OBJECT));
        json_add(check, "name", json_string(arena, finding->name));
        json_add(check, "status", json_string(arena, health_names[finding->health]));
        json_add(check, "detail", json_string(arena, finding->detail));
        json_add(check, "consequence", json_string(arena, finding->consequence));
        json_add(check, "fix", json_string(arena, finding->fix));
    }
    return report;
}

static int doctor(struct invocation *invocation, struct error *err)
{
    struct arena *arena = invocation->runtime.arena;
    bool as_json = false;
    const struct option_spec options[] = {
        {"json", 0, OPTION_FLAG, &as_json, NULL, "print the findings as JSON"}, {0}};
    struct strings operands;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    struct findings findings = doctor_examine(&invocation->runtime);
    enum health worst = HEALTH_OK;
    list_each (finding, findings)
        worst = finding->health > worst ? finding->health : worst;
    if (as_json)
        print_json(arena, encode(arena, &findings, worst), JSON_INDENTED);
    else
        print_readable(arena, &findings);
    return worst == HEALTH_FAILED;
}

const struct verb doctor_verb = {"doctor", "", "Check what this host supports, and run a test container",
                                 0,        0,  .run = doctor};
