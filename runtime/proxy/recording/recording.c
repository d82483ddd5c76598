#include "runtime/proxy/recording/recording.h"

#include "runtime/proxy/recording/difference.h"
#include "specs/allow_entry.h"

#define MAX_HOSTS 256

struct recorded {
    struct har_entry entry;
    const char *endpoint;
    struct request_form form; /* made when it is first compared, as that is slow */
    bool is_used;
    struct request_form
        taker; /* the guesses of the request that it first answered, unless that was identical */
};

/* A request, as it is looked for. */
struct search {
    struct arena *arena;
    const struct har_entry *request;
    const char *endpoint;
    struct request_form form;
};

int recording_read(struct recording *recording, const struct text *source, const struct strings *ignored,
                   struct error *err)
{
    struct arena *arena = &recording->arena;
    struct har_entries entries = {0};
    if (matching_start(arena, &recording->matching, ignored, err) < 0 ||
        har_parse(arena, source, &entries, err) < 0)
        return -1;

    list_each (entry, entries) {
        const char *authority = har_authority(arena, entry);
        struct allow_entry host;
        /* A browser's file may have requests to addresses, but the broker serves only names. */
        if (allow_entry_parse(authority, &host, UNREAD_ERROR) == 0 && host.kind == ENTRY_ADDRESSES)
            continue;
        if (strings_add_once(arena, &recording->authorities, authority) &&
            allow_entry_parse_tls_host(authority, &host, err) < 0)
            return error_context(err, "log.entries[%zu].request.url", entry->number - 1);
        if (recording->authorities.count > MAX_HOSTS)
            return error_set(err, "it has more than %d hosts", MAX_HOSTS);
        *list_add(arena, &recording->entries) =
            (struct recorded){*entry, .endpoint = matching_endpoint(arena, &recording->matching, entry)};
    }
    return 0;
}

void recording_free(struct recording *recording)
{
    matching_free(&recording->matching);
    arena_free(&recording->arena);
    *recording = (struct recording){0};
}

static struct difference compare(struct recording *recording, struct recorded *recorded,
                                 struct search *search)
{
    if (!recorded->form.content)
        recorded->form = matching_form(&recording->arena, &recording->matching, &recorded->entry);
    if (!search->form.content)
        search->form = matching_form(search->arena, &recording->matching, search->request);
    return difference_find(search->arena, recorded->form.content, search->form.content);
}

/* The first that is unused, or else the last. */
static struct recorded *find_identical(struct recording *recording, const struct har_entry *request)
{
    struct recorded *found = NULL;
    list_each (recorded, recording->entries) {
        const struct text *a = &recorded->entry.request.body, *b = &request->request.body;
        if ((!found || found->is_used) && text_is(recorded->entry.method, request->method) &&
            text_is(recorded->entry.url, request->url) && a->length == b->length &&
            memcmp(a->bytes, b->bytes, a->length) == 0)
            found = recorded;
    }
    return found;
}

static const char *value_at(const struct strings *values, size_t index)
{
    return index < values->count ? values->items[index] : "(nothing)";
}

static size_t count_changes(const struct strings *a, const struct strings *b)
{
    size_t changes = 0;
    for (size_t i = 0; i < a->count || i < b->count; i++)
        changes += !text_is(value_at(a, i), value_at(b, i));
    return changes;
}

static size_t count_guesses(const struct request_form *a, const struct request_form *b)
{
    return count_changes(&a->names, &b->names) + count_changes(&a->readings, &b->readings);
}

/* For an entry that differs only in what looks like noise: why it may not be noise, or NULL. */
static const char *find_doubt(const struct recorded *recorded, const struct search *search)
{
    const struct text *response = &recorded->entry.response.body;
    list_each (name, recorded->form.names) {
        const char *sent = value_at(&search->form.names, list_index(recorded->form.names, name));
        if (strcmp(*name, sent) != 0 && memmem(response->bytes, response->length, *name, strlen(*name)))
            return arena_format(
                search->arena,
                "whose response is about another id or path\n  recorded: %.120s\n  sent:     %.120s", *name,
                sent);
    }
    bool is_retry = recorded->taker.content && !count_guesses(&recorded->taker, &search->form);
    if (recorded->is_used && count_guesses(&recorded->form, &search->form) && !is_retry)
        return "which has answered a request with another date, duration or id already";
    return NULL;
}

/* The one that takes the fewest guesses. Among equals, the first that is unused, or else the last. */
static struct recorded *find_equivalent(struct recording *recording, struct search *search)
{
    struct recorded *found = NULL;
    size_t fewest = SIZE_MAX;
    list_each (recorded, recording->entries) {
        if (!text_is(recorded->endpoint, search->endpoint) || compare(recording, recorded, search).size ||
            find_doubt(recorded, search))
            continue;
        size_t guesses = count_guesses(&recorded->form, &search->form);
        if (!found || guesses < fewest || (guesses == fewest && found->is_used)) {
            found = recorded;
            fewest = guesses;
        }
        if (!fewest && !found->is_used)
            break;
    }
    return found;
}

static void remember_taker(struct arena *arena, struct recorded *recorded, const struct request_form *form)
{
    recorded->taker.content = recorded->form.content;
    list_each (name, form->names)
        strings_add(arena, &recorded->taker.names, arena_string(arena, *name));
    list_each (reading, form->readings)
        strings_add(arena, &recorded->taker.readings, arena_string(arena, *reading));
}

/* For a method and path that were never recorded: the entry whose URL starts the same for longest. */
static const struct recorded *find_nearest_url(const struct recording *recording, const char *url)
{
    const struct recorded *nearest = NULL;
    size_t longest = 0;
    list_each (recorded, recording->entries) {
        size_t length = 0;
        while (url[length] && url[length] == recorded->entry.url[length])
            length++;
        nearest = length > longest ? recorded : nearest;
        longest = length > longest ? length : longest;
    }
    return nearest;
}

static const char *name_of(struct arena *arena, const struct har_entry *entry)
{
    const char *path = har_target(entry);
    return text_printable(arena, arena_format(arena, "%.20s %.70s", entry->method,
                                              arena_copy(arena, path, strcspn(path, "?"))));
}

static const char *explain(struct recording *recording, struct search *search)
{
    struct arena *arena = search->arena;
    const struct recorded *nearest = NULL;
    struct difference least = {0};
    list_each (recorded, recording->entries) {
        if (!text_is(recorded->endpoint, search->endpoint))
            continue;
        struct difference difference = compare(recording, recorded, search);
        if (!nearest || difference.size < least.size) {
            nearest = recorded;
            least = difference;
        }
    }
    const char *start = arena_format(arena, "%s was not recorded", name_of(arena, search->request));
    if (nearest && !least.size)
        return arena_format(arena, "%s; the nearest is entry %zu, %s", start, nearest->entry.number,
                            find_doubt(nearest, search));
    if (nearest)
        return arena_format(
            arena, "%s; the nearest is entry %zu, which differs at %s\n  recorded: %s\n  sent:     %s", start,
            nearest->entry.number, least.place, least.recorded, least.sent);

    if (!(nearest = find_nearest_url(recording, search->request->url)))
        return arena_format(arena, "%s, nor was anything else", start);
    return arena_format(arena, "%s; the nearest is entry %zu, %s on %s", start, nearest->entry.number,
                        name_of(arena, &nearest->entry), har_authority(arena, &nearest->entry));
}

const struct har_entry *recording_find(struct recording *recording, const struct har_entry *request,
                                       struct arena *arena, const char **miss)
{
    struct search search = {arena, request,
                            .endpoint = matching_endpoint(arena, &recording->matching, request)};
    /* An identical one first, because an ignored member may be all that tells two requests apart. */
    struct recorded *found = find_identical(recording, request);
    found = found ? found : find_equivalent(recording, &search);
    if (!found) {
        *miss = explain(recording, &search);
        return NULL;
    }
    if (!found->is_used && search.form.content)
        remember_taker(&recording->arena, found, &search.form);
    found->is_used = true;
    return &found->entry;
}
