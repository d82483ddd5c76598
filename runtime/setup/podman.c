/* A drop-in file of our own, which Podman merges with the rest of containers.conf. */
#include "runtime/setup/engine.h"
#include "runtime/setup/toml.h"

static int edit(struct registration *registration, struct error *err)
{
    struct arena *arena = registration->arena;
    if (toml_remove_block(registration->before.bytes, &registration->after, err) < 0)
        return -1;
    if (registration->handlers.count == 0)
        return 0;
    if (registration->after.length)
        return error_set(err, "holds settings that are not agentrt's; move them to another file in "
                              "containers.conf.d, or name a new file there with --config");

    struct text block = text_new(arena);
    text_add(&block, "[engine.runtimes]\n");
    list_each (handler, registration->handlers)
        text_add_format(&block, "%s = [%s]\n", toml_quote(arena, handler->name),
                        toml_quote(arena, handler->program));
    toml_add_block(&registration->after, block.bytes);
    return 0;
}

const struct engine podman_engine = {
    .name = "podman",
    .program = "podman",
    .config_path = "/etc/containers/containers.conf.d/50-agentrt.conf",
    .user_config_path = "containers/containers.conf.d/50-agentrt.conf",
    .edit = edit,
};
