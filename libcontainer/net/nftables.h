/* What firewall.c and firewall_rule.c share. Only a run that compiles rules loads the libraries. */
#pragma once

#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <libnftnl/udata.h>

#include "libcontainer/net/firewall.h"
#include "specs/base/library.h"

/* clang-format off */
#define NFTABLES_FUNCTIONS(X) \
    X(mnl_attr_put) X(mnl_attr_put_u32) X(mnl_cb_run) X(nftnl_batch_begin) X(nftnl_batch_end) \
    X(nftnl_nlmsg_build_hdr) X(nftnl_table_alloc) X(nftnl_table_free) X(nftnl_table_set_str) \
    X(nftnl_table_set_data) X(nftnl_table_get_data) X(nftnl_table_nlmsg_build_payload) \
    X(nftnl_table_nlmsg_parse) X(nftnl_chain_alloc) X(nftnl_chain_free) X(nftnl_chain_set_str) \
    X(nftnl_chain_set_u32) X(nftnl_chain_nlmsg_build_payload) X(nftnl_rule_alloc) X(nftnl_rule_free) \
    X(nftnl_rule_set_str) X(nftnl_rule_add_expr) X(nftnl_rule_nlmsg_build_payload) X(nftnl_expr_alloc) \
    X(nftnl_expr_set) X(nftnl_expr_set_u16) X(nftnl_expr_set_u32)
/* clang-format on */

extern struct nftables {
    NFTABLES_FUNCTIONS(LIBRARY_MEMBER)
} nftables;

/* As in the arena, running out of memory ends the process. */
void *nftables_checked(void *allocated) __attribute__((returns_nonnull));

void firewall_rule_compile(const struct firewall_rule *rule, struct nftnl_rule *compiled);
