/* Makes the proxy ready to replay. */
#include <unistd.h>

#include "runtime/network/recording_file.h"
#include "runtime/proxy/proxy.h"
#include "runtime/proxy/recording/recording.h"
#include "specs/base/file.h"

static int load(struct proxy *proxy, int file, const struct saved_recording *flags, struct error *err)
{
    static struct recording recording;
    auto_arena struct arena arena = {0};
    struct text source;
    off_t size = lseek(file, 0, SEEK_END);
    if (size > MAX_RECORDING_BYTES)
        return error_set(err, "it is larger than %d MiB", MAX_RECORDING_BYTES >> 20);
    if (size < 0 || lseek(file, 0, SEEK_SET) < 0)
        return error_errno(err, "read it");
    if (file_read_fd(&arena, file, MAX_RECORDING_BYTES, &source, err) < 0 ||
        recording_read(&recording, &source, &flags->ignored, err) < 0) {
        recording_free(&recording);
        return -1;
    }
    proxy->replayed = &recording;
    return 0;
}

/*
 * A replay needs none of the flags that opened the network for the recording. Only our copy of the rules
 * grows, and the supervisor dials nothing either way. A host that is brokered already keeps its limits.
 */
static int add_hosts(const struct recording *recording, struct network_settings *settings, struct error *err)
{
    struct network_rules *rules = &settings->rules;
    list_each (authority, recording->authorities) {
        struct allow_entry entry;
        if (allow_entry_parse_tls_host(*authority, &entry, err) < 0)
            return -1;
        if (network_brokerage(rules, (struct destination){entry.name.text, NULL, entry.ports[0].first}) !=
            NOT_BROKERED)
            continue;
        *list_add(&settings->arena, &rules->brokered) = entry;
        *list_add(&settings->arena, &rules->allow) = entry;
    }
    return 0;
}

int replay_configure(struct proxy *proxy, struct control_message *order, struct network_settings *settings,
                     struct error *err)
{
    const struct saved_recording *flags = &settings->plan.recording;
    /* The file holds a workload's bytes, so we parse it confined. OpenSSL must read its settings before that.
     */
    OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, NULL);
    if (proxy_drop_rights(proxy, &settings->rules, err) < 0)
        return -1;
    if (!proxy->replayed && load(proxy, order->fds[CONTROL_RECORDING], flags, err) < 0) {
        error_prepend(err, "%s", flags->replay);
        return recording_blame("--replay", err);
    }
    return add_hosts(proxy->replayed, settings, err);
}
