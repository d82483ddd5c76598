#include "runtime/audit/events.h"

#include "specs/base/number.h"
#include "specs/host_name.h"
#include "specs/quantity.h"
#include "specs/rule_names.h"

/*
 * In the texts, {KEY} stands for a field, and {KEY:size} and {KEY:time} for one in bytes or milliseconds.
 * {KEY:shell} is quoted, for a command that the user is to paste. A part between < and > is left out if one
 * of its fields is.
 */
struct meaning {
    const char *event;
    const char *rule; /* or a `failure`, `action` or `reason`. NULL for any; the first row that fits counts */
    const char *what; /* happened */
    const char *remedy; /* for denials and failures, and only for them */
};

/* In place of a rule: the rule "network", for a host that network.allow would not make reachable. */
#define UNLISTED_SERVICE "unlisted service"

/* A new event or field also goes into event_kinds.c. */
/* clang-format off */
static const struct meaning meanings[] = {
    {"create", NULL, "created with the profile {profile}<: {args}>", NULL},
    {"start", NULL, "started", NULL},
    {"exec", NULL, "ran {args}< as user {uid}>", NULL},
    {"call", NULL, "the tool {tool} was called: {subject}", NULL},
    {"update", NULL, "limits updated: {resources}", NULL},
    {"reload", NULL, "reload of the policy< {policy}>< failed: {failure}><, network {mode}><, allowing {allow}><, with {credentials}>", NULL},
    {"checkpoint", NULL, "checkpoint to {image} begun", NULL},
    {"restore", NULL, "restore from {image} begun", NULL},
    {"exit", NULL, "ended< after {wallMs:time}><, {cpuMs:time} of CPU>"
                   "<, {peakMemoryBytes:size} of memory at most>", NULL},
    {"refuse", NULL, "{verb} refused", "{message}"},
    {"syscall.denied", RULE_SECCOMP_DEBUG, "{syscall} denied< to {comm}>",
     "add \"debug\" to seccomp.allowGroups in the profile"},
    {"syscall.denied", RULE_SECCOMP_NESTED, "{syscall} denied< to {comm}>",
     "for a browser, add \"nested\" to seccomp.allowGroups in the profile; bubblewrap and an agent's own sandbox "
     "also mount, which no profile allows, so turn those off, as sandbox --agent does"},
    {"syscall.denied", RULE_SETUID_BITS, "{syscall} with a setuid or setgid bit denied< to {comm}>",
     "leave those bits out; under workbench, keep the file in the container's root; elsewhere, set mounts.mapOwner to \"non-root\""},
    {"syscall.denied", NULL, "{syscall}< of family {family}> denied< to {comm}>",
     "no profile allows it, so the program must do without"},
    {"net.denied", RULE_INTERNAL, "connection to {host}<:{port}> denied",
     "it leads to an internal address; if that is meant, list the name in network.services, or the address in network.allow"},
    {"net.denied", UNLISTED_SERVICE, "connection to {host}<:{port}> denied<: {reason}>",
     "if it is a service of yours, add it with its port to network.services in the profile, since network.allow is for public hosts"},
    {"net.denied", RULE_FOREIGN, "request to {host} denied<: {reason}>",
     "on a credential's hosts, use its variable and no other credential"},
    {"net.denied", RULE_CREDENTIAL_LIMIT, "request to {host} denied<: {reason}>",
     "if it is needed, add it to the credential's methods or paths in the profile"},
    {"net.denied", RULE_REQUEST, "request to {host} denied<: {reason}>",
     "if it is needed, add its method and path to network.requests in the profile"},
    {"net.denied", RULE_SECRET_FILE, "request to {host} denied<: {reason}>",
     "repair the credential's file"},
    {"net.denied", RULE_RECORD, "request to {host} denied<: {reason}>",
     "only what a recording can hold passes while a run is recorded or replayed"},
    {"net.denied", HOST_NOT_RECORDED, "request to {host}<:{port}> not answered: {reason}",
     "a host that is only allowed is not recorded; list it in network.requests, and record the run again"},
    {"net.denied", RULE_REPLAY, "request to {host}<:{port}> not answered<: {reason}>",
     "unless the recorded run was denied it too, record again, or name what differs from run to run with --replay-ignore"},
    {"net.denied", RULE_CERTIFICATE, "connection to {host}<:{port}> denied<: {reason}>",
     "if the server's CA is to be trusted, name it in network.caFile"},
    {"net.denied", RULE_HOST_MISMATCH, "connection to {host}<:{port}> denied",
     "the server name or Host header must be the name that was looked up"},
    {"net.denied", RULE_PROTOCOL, "connection to {host}<:{port}> denied<: {reason}>",
     "the request could not be checked; use TCP, and on web ports TLS or HTTP/1"},
    {"net.denied", RULE_UNSEEN_LOOKUP, "a lookup at {host} denied",
     "gVisor's own network does not tell the name; start the container with an entry in network.allow, and names are logged"},
    {"net.denied", RULE_NETWORK_LIMIT, "connection to {host}<:{port}> denied",
     "open fewer connections, or more slowly"},
    {"net.denied", RULE_METADATA, "connection to {host}<:{port}> denied",
     "no profile allows a metadata address"},
    {"net.denied", NULL, "connection to {host}<:{port}> denied<: {reason}>",
     "if it is needed, add it to network.allow in the profile, or use \"sandbox --allow\" or \"agentrt allow\""},
    {"net.asked", NULL, "connection to {host}:{port} waits for \"agentrt approve\"", NULL},
    {"net.approved", NULL, "connection to {host}:{port} approved ({answer}) by {by}", NULL},
    {"allow", NULL, "{entry} allowed by {by}<, which failed: {failure}>", NULL},
    {"net.allowed", "unresolved", "connection to {host}<:{port}> allowed but unresolved",
     "no policy is in the way: check the name, and the resolver"},
    {"net.allowed", "unreachable", "connection to {host}<:{port}> allowed but unreachable",
     "no policy is in the way: check that the host is up, and listens on that port"},
    {"net.allowed", NULL, "connection to {host}<:{port}> allowed<, sent {sent:size}><, received {received:size}>", NULL},
    {"request", NULL, "request to {host}<: {method} {path}><, denied [{rule}]>", NULL},
    {"limit.sent", NULL, "connection< to {host}> ended, as the container has sent its limit< of {limit:size}>",
     "if more is needed, raise network.maxSent in the profile, and run \"agentrt policy reload\""},
    {"credential.used", NULL, "{env} used on {host}", NULL},
    {"program.run", RULE_OVERFLOW, "a program ran unnamed, because events came faster than they could be logged", NULL},
    {"program.run", NULL, "ran {program}< from {parent}><: {args}>", NULL},
    {"file.changed", RULE_OVERFLOW, "a file changed unnamed, because events came faster than they could be logged", NULL},
    {"file.changed", NULL, "changed {path}< ({change})>", NULL},
    {"file.hidden", NULL, "the engine copied {path} into the root, where the running container does not see it",
     "copy it before the start or into a volume, or use the profile workbench"},
    {"file.protected", RULE_HELD, "the changes to {workspace}/{path} are held, because the host would act on them",
     "read them with `agentrt sandbox diff {workspace:shell}`, and take them with `agentrt sandbox apply --protected {workspace:shell}`"},
    {"file.protected", RULE_HELD_TWICE, "another container changed the same files in {workspace}/{path}, and its versions are held as {reason}",
     "compare the two with `agentrt sandbox diff {workspace:shell}`"},
    {"file.protected", RULE_GIT_CONFIG, "these settings did not reach {workspace}/{path}: {reason}",
     "if you want one on the host, set it there with git config"},
    {"file.protected", RULE_READ_ONLY, "{path}< and {reason}> in {workspace} stayed read-only, because the host would act on a change",
     "Git cannot replace such a file, and says \"unable to unlink\" even where it then exits with 0; if it did, check that no commit has undone the file's change, and run git restore on the host"},
    {"file.protected", RULE_COMMONDIR, "{workspace}/{path} was renamed, because it would make Git use another config and other hooks",
     "Git does not make this file, so check what else the workload did"},
    {"file.protected", RULE_NOT_KEPT, "the changes to {workspace}/{path} could not all be kept: {reason}",
     "make them again on the host"},
    {"file.protected", RULE_NOT_SEARCHED, "{workspace} was not searched whole for new files that the host would act on: {reason}",
     "look through it before you run Git or open an editor there"},
    {"file.protected", NULL, "{workspace}/{path} is new or was replaced, and the host would act on it< ({reason})>",
     "unless it is yours, read it before you run Git or open an editor there"},
    {"sudo.denied", NULL, "the command has {program}, which cannot become root",
     "use the profile workbench, where it works"},
    {"limit.memory", NULL, "a process was killed for lack of memory<, at the limit of {limit:size}>",
     "use less, or raise limits.memory in the profile or the engine's own limit"},
    {"limit.pids", NULL, "a process or thread could not start<, at the limit of {limit}>",
     "start fewer, or raise limits.pids in the profile or the engine's own limit"},
    {"limit.disk", RULE_QUOTA, "the root is full<, at the limit of {limit:size}>",
     "remove files, write to a volume, or raise limits.disk in the profile"},
    {"limit.disk", RULE_SESSION, "killed because HOME and the session's other files are full<, at the limit of {limit:size}>",
     "raise the limit with --disk SIZE, and remove files"},
    {"limit.disk", NULL, "killed for adding too much to its root<, at the limit of {limit:size}>",
     "write to a volume, or raise limits.disk in the profile"},
    {"deadline.near", NULL, "{remainingMs:time} left of the time limit of {limit:time}",
     "save the work and finish"},
    {"deadline", NULL, "stopped at the time limit of {limit:time}",
     "finish sooner, or raise limits.timeout in the profile and any --timeout or io.agentrt.timeout"},
    {"supervisor.lost", RULE_TIMEOUT, "killed, because a process that kept its time limit was",
     "find what ended agentrt-supervisor or agentrt-timer on the host"},
    {"supervisor.lost", NULL, "the supervisor was killed, and denials after that were not recorded", NULL},
    {"helper.lost", NULL, "{helper} ended unexpectedly< with status {status}>; no connection passes while it is gone", NULL},
    {"audit.lost", NULL, "the {sink} sink did not take an event", NULL},
    {"audit.end", NULL, "the chain ends with {hash}", NULL},
    {"alert", "kill", "killed by an alert<: {subject}>", "if that is to be allowed, change the alert in the profile"},
    {"alert", "pause", "paused by an alert<: {subject}>", "let it go on with \"agentrt resume\", or end it"},
    {"alert", NULL, "{rule} matched<: {subject}>", NULL},
};
/* clang-format on */

static const struct meaning *meaning_of(const struct json *line)
{
    const char *kind = json_member_string(line, "failure");
    kind = kind ? kind : json_member_string(line, json_member(line, "action") ? "action" : "rule");
    const char *host = json_member_string(line, "host");
    if (text_is(kind, RULE_NETWORK) && host && host_name_is_service(host))
        kind = UNLISTED_SERVICE;
    array_each (meaning, meanings)
        if (text_is(meaning->event, json_member_string(line, "event")) &&
            (!meaning->rule || text_is(meaning->rule, kind) ||
             text_is(meaning->rule, json_member_string(line, "reason"))))
            return meaning;
    return NULL;
}

bool event_is_denial(const struct json *line)
{
    const struct meaning *meaning = meaning_of(line);
    return meaning && meaning->remedy;
}

uint64_t event_number(const struct json *line, const char *key, uint64_t otherwise)
{
    const struct json *member = json_member(line, key);
    uint64_t value;
    return member && member->type == JSON_NUMBER && number_parse(member->text, UINT64_MAX, &value)
               ? value
               : otherwise;
}

static const char *rounded_size(struct arena *arena, uint64_t bytes)
{
    uint64_t unit = bytes >= 10 << 20 ? 1 << 20 : bytes >= 10 << 10 ? 1 << 10 : 1;
    return bytes ? quantity_format_size(arena, bytes / unit * unit) : "nothing";
}

static const char *shell_word(struct arena *arena, const char *word)
{
    if (!word[strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-")])
        return word;
    struct text quoted = text_new(arena);
    for (const char *letter = word; *letter; letter++)
        text_add_bytes(&quoted, *letter == '\'' ? "'\\''" : letter, *letter == '\'' ? 4 : 1);
    return arena_format(arena, "'%s'", quoted.bytes);
}

static const char *field_text(struct arena *arena, const struct json *line, const char *placeholder)
{
    const char *key = arena_copy(arena, placeholder, strcspn(placeholder, ":}"));
    const char *unit = placeholder + strlen(key);
    const struct json *member = json_member(line, key);
    uint64_t number = event_number(line, key, 0);
    if (!member)
        return NULL;
    if (text_after(unit, ":size"))
        return rounded_size(arena, number);
    if (text_after(unit, ":shell") && member->text)
        return shell_word(arena, member->text);
    if (text_after(unit, ":time"))
        return number ? quantity_format_duration(arena, number) : "0ms";
    if (member->type == JSON_OBJECT)
        return json_format(arena, member, JSON_ONE_LINE).bytes;
    struct strings items = {0};
    for (const struct json *item = member->first; item; item = item->next)
        strings_add(arena, &items, item->text ? item->text : "?");
    return member->text ? member->text : strings_join(arena, &items, " ");
}

static void fill_in(struct text *text, const char *pattern, const struct json *line)
{
    size_t part_start = 0;
    bool is_complete = true;
    for (; *pattern; pattern++) {
        if (*pattern == '<') {
            part_start = text->length;
            is_complete = true;
        } else if (*pattern == '>') {
            text->length = is_complete ? text->length : part_start;
            text_add(text, "");
        } else if (*pattern == '{') {
            const char *value = field_text(text->arena, line, pattern + 1);
            text_add(text, value ? value : "(various)"); /* a tally ran out of room for it */
            is_complete = is_complete && value;
            pattern += strcspn(pattern, "}");
        } else {
            text_add_bytes(text, pattern, 1);
        }
    }
}

const char *event_describe_briefly(struct arena *arena, const struct json *line)
{
    const struct meaning *meaning = meaning_of(line);
    struct text text = text_new(arena);
    fill_in(&text, meaning ? meaning->what : "{event}", line);
    return text.bytes;
}

const char *event_describe(struct arena *arena, const struct json *line)
{
    const struct meaning *meaning = meaning_of(line);
    if (!meaning)
        return json_format(arena, line, JSON_ONE_LINE).bytes;
    struct text text = text_new(arena);
    fill_in(&text, meaning->what, line);
    if (event_number(line, "count", 1) > 1)
        fill_in(&text, ", {count} times", line);
    if (meaning->remedy) {
        fill_in(&text, "< [{rule}]>; ", line);
        fill_in(&text, meaning->remedy, line);
    }
    return text.bytes;
}
