#include "libcontainer/net/nftables.h"

#include <errno.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "libcontainer/security/cache.h"
#include "specs/base/cursor.h"
#include "specs/base/text.h"

#define MESSAGE_BYTES 1024 /* the longest rule takes half of this */
#define REPLY_BYTES 8192
#define LOGGED_BYTES 64 /* of a packet: its IP header and ports */

struct nftables nftables;

static const struct chain {
    const char *name, *type;
    uint32_t hook;
    int32_t priority;
} chains[FIREWALL_STAGES] = {
    [FIREWALL_UNTRACKED] = {"sort", "filter", NF_INET_LOCAL_OUT, -300},
    /* iptables translates at -100. */
    [FIREWALL_REDIRECT] = {"divert", "nat", NF_INET_LOCAL_OUT, -110},
    [FIREWALL_REDIRECT_LATE] = {"divert-late", "nat", NF_INET_LOCAL_OUT, -90},
    [FIREWALL_FILTER] = {"judge", "filter", NF_INET_LOCAL_OUT, 0},
    [FIREWALL_LEAVE] = {"leave", "filter", NF_INET_POST_ROUTING, 0},
};

struct request {
    struct text messages;
    char newest[MESSAGE_BYTES] __attribute__((aligned(MNL_ALIGNTO)));
};

void *nftables_checked(void *allocated)
{
    if (!allocated)
        out_of_memory();
    return allocated;
}

/* Loading takes half a millisecond, so it is done only for a request that is not cached, or for a reply. */
static int load_library(struct error *err)
{
#define SYMBOL(name) LIBRARY_SYMBOL(nftables, name),
    static const struct library_symbol symbols[] = {NFTABLES_FUNCTIONS(SYMBOL)};
    /* It brings libmnl with it. */
    return library_load("libnftnl.so.11", symbols, array_length(symbols), err);
}

int firewall_open(struct error *err)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_NETFILTER);
    return fd < 0 ? error_errno(err, "open a netfilter socket") : fd;
}

static struct nlmsghdr *begin(struct request *request, uint16_t type, uint16_t flags)
{
    memset(request->newest, 0, sizeof request->newest);
    return nftables.nftnl_nlmsg_build_hdr(request->newest, type, NFPROTO_INET, flags, 0);
}

static void finish(struct request *request)
{
    text_add_bytes(&request->messages, request->newest, ((struct nlmsghdr *)request->newest)->nlmsg_len);
}

/* The kernel answers before `send` returns; if no data is asked for, only to errors. Fails with errno. */
static int submit(int firewall, const struct text *messages, mnl_cb_t on_reply, void *context)
{
    size_t length = messages->length;
    /* A long batch needs a larger buffer. If that is refused, `send` says so. */
    setsockopt(firewall, SOL_SOCKET, SO_SNDBUF, &(int){(int)length + REPLY_BYTES}, sizeof(int));
    if (send(firewall, messages->bytes, length, 0) < 0)
        return -1;
    char reply[REPLY_BYTES] __attribute__((aligned(MNL_ALIGNTO)));
    int first_error = 0;
    for (ssize_t got; (got = recv(firewall, reply, sizeof reply, 0)) >= 0 || errno != EAGAIN;) {
        if (got >= 0 && load_library(UNREAD_ERROR) < 0) {
            errno = ELIBACC;
            return -1;
        }
        if ((got < 0 || nftables.mnl_cb_run(reply, (size_t)got, 0, 0, on_reply, context) < 0) && !first_error)
            first_error = errno;
        if (got < 0 && errno != ENOBUFS)
            break;
    }
    errno = first_error;
    return first_error ? -1 : 0;
}

static void add_table(struct request *request, uint16_t type, uint16_t flags, const char *name,
                      const char *comment)
{
    struct nftnl_table *table = nftables_checked(nftables.nftnl_table_alloc());
    nftables.nftnl_table_set_str(table, NFTNL_TABLE_NAME, name);
    if (comment) {
        /* As nft keeps a comment: a type, a length, and the string. */
        const char *data = arena_format(request->messages.arena, "%c%c%s", NFTNL_UDATA_TABLE_COMMENT,
                                        (int)strlen(comment) + 1, comment);
        nftables.nftnl_table_set_data(table, NFTNL_TABLE_USERDATA, data, (uint32_t)strlen(comment) + 3);
    }
    nftables.nftnl_table_nlmsg_build_payload(begin(request, type, flags), table);
    nftables.nftnl_table_free(table);
    finish(request);
}

static void add_chain(struct request *request, const char *table, const struct chain *wanted)
{
    struct nftnl_chain *chain = nftables_checked(nftables.nftnl_chain_alloc());
    nftables.nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, table);
    nftables.nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, wanted->name);
    nftables.nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, wanted->type);
    nftables.nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, wanted->hook);
    nftables.nftnl_chain_set_u32(chain, NFTNL_CHAIN_PRIO, (uint32_t)wanted->priority);
    nftables.nftnl_chain_nlmsg_build_payload(begin(request, NFT_MSG_NEWCHAIN, NLM_F_CREATE), chain);
    nftables.nftnl_chain_free(chain);
    finish(request);
}

static void add_rule(struct request *request, const char *table, const struct firewall_rule *wanted)
{
    struct nftnl_rule *rule = nftables_checked(nftables.nftnl_rule_alloc());
    nftables.nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, table);
    nftables.nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, chains[wanted->stage].name);
    firewall_rule_compile(wanted, rule);
    nftables.nftnl_rule_nlmsg_build_payload(begin(request, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND),
                                            rule);
    nftables.nftnl_rule_free(rule);
    finish(request);
}

static struct text compile_table(struct arena *arena, const struct firewall_table *table, bool replace,
                                 bool with_optional)
{
    struct request request = {.messages = text_new(arena)};
    nftables.nftnl_batch_begin(request.newest, 0);
    finish(&request);
    if (replace)
        add_table(&request, NFT_MSG_DELTABLE, 0, table->name, NULL);
    add_table(&request, NFT_MSG_NEWTABLE, NLM_F_CREATE | NLM_F_EXCL, table->name, table->comment);

    bool has_chain[FIREWALL_STAGES] = {0};
    list_each (rule, table->rules) {
        if (rule->is_optional && !with_optional)
            continue;
        if (!has_chain[rule->stage])
            add_chain(&request, table->name, &chains[rule->stage]);
        has_chain[rule->stage] = true;
        add_rule(&request, table->name, rule);
    }
    nftables.nftnl_batch_end(request.newest, 0);
    finish(&request);
    return request.messages;
}

static void add_range_to_key(struct cache_key *key, const struct address_range *range)
{
    cache_key_add_numbers(key, range != NULL, range ? range->bits : 0);
    if (range)
        text_add_bytes(&key->source, &range->first, sizeof range->first);
}

static struct cache_key key_of(struct arena *arena, const struct firewall_table *table, bool replace,
                               bool with_optional)
{
    struct cache_key key = cache_key_new(arena, "firewall");
    cache_key_add_word(&key, table->name);
    cache_key_add_word(&key, table->comment);
    cache_key_add_numbers(&key, replace, with_optional);
    list_each (rule, table->rules) {
        cache_key_add_numbers(&key, rule->stage, rule->action);
        cache_key_add_numbers(&key, rule->argument, rule->conditions);
        cache_key_add_numbers(&key, rule->mark, rule->protocol);
        cache_key_add_numbers(&key, rule->first, rule->last);
        cache_key_add_numbers(&key, rule->is_optional, 0);
        add_range_to_key(&key, rule->to);
        add_range_to_key(&key, rule->from);
    }
    return key;
}

static int install(int firewall, int cache, const struct firewall_table *table, bool replace,
                   bool with_optional, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct cache_key key = key_of(&arena, table, replace, with_optional);
    struct text messages;
    if (!cache_load(cache, &key, &messages)) {
        if (load_library(err) < 0)
            return -1;
        messages = compile_table(&arena, table, replace, with_optional);
        cache_store(cache, &key, messages.bytes, messages.length);
    }
    return submit(firewall, &messages, NULL, NULL) < 0 ? error_errno(err, "load nftables rules") : 0;
}

int firewall_install(int firewall, int cache, const struct firewall_table *table, bool replace,
                     struct error *err)
{
    if (install(firewall, cache, table, replace, true, err) == 0)
        return 0;
    return err->code == EOPNOTSUPP ? install(firewall, cache, table, replace, false, err) : -1;
}

static int keep_comment(const struct nlmsghdr *message, void *comment)
{
    struct nftnl_table *table = nftables_checked(nftables.nftnl_table_alloc());
    uint32_t length = 0;
    const void *data = nftables.nftnl_table_nlmsg_parse(message, table) < 0
                           ? NULL
                           : nftables.nftnl_table_get_data(table, NFTNL_TABLE_USERDATA, &length);
    struct cursor cursor = cursor_over(data, data ? length : 0);
    cursor_take(&cursor, 1);
    struct cursor string = cursor_take_counted(&cursor, 1);
    if (string.left)
        text_add_bytes(comment, string.next, string.left);
    nftables.nftnl_table_free(table);
    return MNL_CB_OK;
}

int firewall_find(struct arena *arena, int firewall, const char *name, const char **comment,
                  struct error *err)
{
    struct request request = {.messages = text_new(arena)};
    struct text found = text_new(arena);
    if (load_library(err) < 0)
        return -1;
    add_table(&request, NFT_MSG_GETTABLE, 0, name, NULL);
    *comment = submit(firewall, &request.messages, keep_comment, &found) < 0 ? NULL : found.bytes;
    return *comment || errno == ENOENT ? 0 : error_errno(err, "read nftables rules");
}

static struct text compile_subscription(struct arena *arena, uint16_t group)
{
    struct request request = {.messages = text_new(arena)};
    struct nlmsghdr *message = begin(&request, 0, 0);
    message->nlmsg_type = NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG;
    *(struct nfgenmsg *)NLMSG_DATA(message) = (struct nfgenmsg){.res_id = htons(group)};
    struct nfulnl_msg_config_cmd command = {NFULNL_CFG_CMD_BIND};
    struct nfulnl_msg_config_mode mode = {.copy_range = htonl(LOGGED_BYTES), .copy_mode = NFULNL_COPY_PACKET};
    nftables.mnl_attr_put(message, NFULA_CFG_CMD, sizeof command, &command);
    nftables.mnl_attr_put(message, NFULA_CFG_MODE, sizeof mode, &mode);
    nftables.mnl_attr_put_u32(message, NFULA_CFG_QTHRESH, htonl(1));
    finish(&request);
    return request.messages;
}

int firewall_subscribe(int firewall, int cache, uint16_t group, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct cache_key key = cache_key_new(&arena, "packet-log");
    struct text messages;
    cache_key_add_numbers(&key, group, 0);
    if (!cache_load(cache, &key, &messages)) {
        if (load_library(err) < 0)
            return -1;
        messages = compile_subscription(&arena, group);
        cache_store(cache, &key, messages.bytes, messages.length);
    }
    return submit(firewall, &messages, NULL, NULL) < 0 ? error_errno(err, "listen to the packet log") : 0;
}
