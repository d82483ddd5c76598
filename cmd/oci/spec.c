#include <errno.h>
#include <unistd.h>

#include "cmd/oci/verbs.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"
#include "specs/oci_example.h"

static int spec(struct invocation *invocation, struct error *err)
{
    struct arena *arena = invocation->runtime.arena;
    const char *bundle = NULL;
    bool rootless = false;
    const struct option_spec options[] = {
        {"bundle", 'b', OPTION_STRING, &bundle, "DIR", "write config.json in this directory (default: .)"},
        {"rootless", 0, OPTION_FLAG, &rootless, NULL, "write a config that runs as this user, without root"},
        {0},
    };
    struct strings operands;
    if (verb_parse(invocation, options, &operands, err) < 0)
        return -1;
    struct oci_config config = oci_example(arena);
    if (rootless)
        oci_example_make_rootless(arena, &config, geteuid(), getegid());
    struct text text = shape_format(arena, &oci_config_shape, &config, JSON_INDENTED);
    text_add(&text, "\n");

    const char *path = path_from(arena, bundle ? bundle : ".", "config.json");
    auto_close int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return errno == EEXIST ? error_set(err, "%s exists; remove it first", path)
                               : error_errno(err, "create %s", path);
    if (fd_write_all(file, text.bytes, text.length) == 0)
        return 0;
    error_errno(err, "write %s", path);
    unlink(path);
    return -1;
}

const struct verb spec_verb = {"spec", "", "Write an example config.json", 0, 0, .run = spec};
