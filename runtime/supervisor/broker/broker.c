#include "runtime/supervisor/broker/broker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "libcontainer/process/channel.h"
#include "libcontainer/process/pidfd.h"
#include "runtime/plan/plan.h"
#include "runtime/supervisor/broker/secret.h"
#include "runtime/supervisor/broker/tls.h"
#include "runtime/supervisor/egress/link.h"
#include "runtime/supervisor/helper_process.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/log.h"
#include "specs/base/number.h"

#define PATIENCE_SECONDS 2

/* A container of the namespace, which has placeholders of its own. */
struct borrower {
    struct arena arena;
    int init;
    struct string_map placeholders;
};

struct broker {
    uint32_t workload_uid;
    struct authority authority;
    struct tls tls;
    struct arena arena; /* of `profile` and `rules` */
    struct profile profile;
    struct network_rules rules;
    struct borrower borrowers[MAX_MEMBERS];
    struct broker_job jobs[MAX_BROKERED];
    /* The workers by the index of their job, and then BROKER_CONTROL and BROKER_JOBS. */
    struct pollfd watched[MAX_BROKERED + 2];
};

static int check_secrets(const struct profile *profile, struct error *err)
{
    list_each (credential, profile->credentials) {
        struct secret secret;
        auto_close int fd = secret_open(credential, err);
        int result = fd < 0 ? -1 : secret_read(credential, fd, &secret, err);
        explicit_bzero(&secret, sizeof secret); /* or every worker would inherit it */
        if (result < 0)
            return -1;
    }
    return 0;
}

/* A container that is announced again has the same placeholders, and perhaps more. */
static bool is_replaced(const struct borrower *borrower, const struct string_map *placeholders)
{
    list_each (entry, borrower->placeholders)
        if (!text_is(entry->value, string_map_get(placeholders, entry->key)))
            return false;
    return true;
}

static int add_borrower(struct broker *broker, int *init, const struct string_map *placeholders,
                        struct error *err)
{
    struct borrower *place = NULL;
    array_each (borrower, broker->borrowers) {
        if (is_replaced(borrower, placeholders) || process_await_end(borrower->init, 0)) {
            arena_free(&borrower->arena);
            fd_close(&borrower->init);
            borrower->placeholders = (struct string_map){0};
            place = place ? place : borrower;
        }
    }
    if (!place)
        return error_set(err, BROKER_PROGRAM " serves %d containers already", MAX_MEMBERS);
    place->init = fd_take(init);
    list_each (entry, *placeholders)
        string_map_set(&place->arena, &place->placeholders, arena_string(&place->arena, entry->key),
                       arena_string(&place->arena, entry->value));
    return 0;
}

static int take_terms(struct broker *broker, int *init, int file, struct text *certificate, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct text source;
    struct saved_plan saved = {0};
    struct network_rules rules = {0};
    if (lseek(file, 0, SEEK_SET) < 0) /* agentrt-egress has read it */
        return error_errno(err, "rewind " SAVED_PLAN_FILE);
    if (file_read_fd(&arena, file, JSON_MAX_BYTES, &source, err) < 0 ||
        shape_parse(&arena, &saved_plan_shape, &source, DIALECT_OCI, &saved, err) < 0 ||
        network_rules_add_credentials(&arena, &saved.profile, &rules, err) < 0)
        return -1;
    /* Even if the rest fails: what the operator has withdrawn must not stay in force. */
    if (!text_is(rules.credentials, broker->rules.credentials))
        for (size_t i = 0; i < MAX_BROKERED; i++)
            fd_close(&broker->watched[i].fd);
    broker->profile = saved.profile;
    broker->rules = rules;
    arena_free(&broker->arena);
    broker->arena = arena;
    arena = (struct arena){0};
    if (tls_configure(&broker->tls, saved.profile.network.ca_file, err) < 0 ||
        check_secrets(&saved.profile, err) < 0 || add_borrower(broker, init, &saved.placeholders, err) < 0)
        return -1;
    return authority_certify(&broker->authority, &rules.brokered, certificate, err);
}

static void hear_runtime(struct broker *broker)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    auto_arena struct arena arena = {0};
    auto_close int runtime = accept4(BROKER_CONTROL, NULL, NULL, SOCK_CLOEXEC), init = -1, saved = -1;
    struct message answer = {.type = MESSAGE_FAILED};
    struct text certificate = text_new(&arena);
    uint32_t version = 0;
    /* The first announcement comes only once agentrt-egress has started. */
    if (broker->authority.key)
        setsockopt(runtime, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (fd_receive(runtime, &version, sizeof version, &init) <= 0 ||
        fd_receive(runtime, &version, sizeof version, &saved) <= 0 || version != BROKER_VERSION)
        error_set(&answer.text, BROKER_PROGRAM " is of another version; start the pod again");
    else if (take_terms(broker, &init, saved, &certificate, &answer.text) == 0)
        answer.type = MESSAGE_READY;
    /* If the runtime has gone, so will its init. */
    if (channel_send(runtime, &answer, -1) == 0 && answer.type == MESSAGE_READY)
        ignore_result(fd_send(runtime, certificate.bytes, certificate.length, -1));
}

static struct loans loans_for(struct arena *arena, const struct broker *broker, const struct broker_job *job)
{
    struct loans loans = {0};
    list_each (credential, broker->profile.credentials) {
        if (!credential_covers(credential, (struct destination){job->name.text, NULL, job->port}))
            continue;
        struct loan *loan = list_add(arena, &loans);
        loan->credential = credential;
        array_each (borrower, broker->borrowers)
            if (string_map_get(&borrower->placeholders, credential->env))
                strings_add(arena, &loan->placeholders,
                            string_map_get(&borrower->placeholders, credential->env));
    }
    return loans;
}

static _Noreturn void become_worker(struct broker *broker, struct worker *worker)
{
    X509 *leaf = authority_issue(&broker->authority, worker->job.name.text);
    authority_abdicate(&broker->authority);
    worker->to_client = tls_as_server(&broker->tls, leaf, broker->authority.leaf_key);
    worker->to_server = tls_as_client(&broker->tls, worker->job.name.text);
    if (!worker->to_client || !worker->to_server)
        _exit(1);
    worker_run(worker);
}

/* A job that is dropped closes its socket for reports, which ends its connection. */
static void start_worker(struct broker *broker)
{
    auto_arena struct arena arena = {0};
    auto_close int reports = -1;
    struct broker_job job;
    size_t index = 0;
    while (index < MAX_BROKERED && broker->watched[index].fd >= 0)
        index++;
    /* agentrt-egress reads what the workload sends, so its word is checked. */
    if (fd_receive(BROKER_JOBS, &job, sizeof job, &reports) != sizeof job || reports < 0 ||
        !host_name_parse(job.name.text, strnlen(job.name.text, sizeof job.name.text), &job.name) ||
        !job.port || index == MAX_BROKERED)
        return;
    struct worker worker = {job, loans_for(&arena, broker, &job), broker->workload_uid, .reports = reports};
    int ends[2];
    if (!worker.loans.count || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    tls_load_host_roots(&broker->tls);
    worker.parent = ends[1];
    if (fork() == 0)
        become_worker(broker, &worker);
    close(ends[1]);
    broker->jobs[index] = job;
    broker->watched[index].fd = ends[0];
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
}

/* False once the worker has gone, or does not listen. */
static bool lend(const struct broker *broker, size_t index)
{
    auto_arena struct arena arena = {0};
    int worker = broker->watched[index].fd;
    struct loans loans = loans_for(&arena, broker, &broker->jobs[index]);
    char byte;
    if (read(worker, &byte, 1) != 1)
        return false;
    list_each (loan, loans) {
        struct error err = {0};
        auto_close int file = secret_open(loan->credential, &err);
        if (fd_send(worker, &err, sizeof err, file) < 0)
            return false;
    }
    return true;
}

static void serve(struct broker *broker)
{
    struct pollfd *control = &broker->watched[MAX_BROKERED], *jobs = control + 1;
    array_each (entry, broker->watched)
        *entry = (struct pollfd){-1, POLLIN, 0};
    array_each (borrower, broker->borrowers)
        borrower->init = -1;
    control->fd = BROKER_CONTROL;
    jobs->fd = BROKER_JOBS;
    while (TEMP_FAILURE_RETRY(poll(broker->watched, array_length(broker->watched), -1)) > 0 &&
           !(jobs->revents & POLLHUP)) {
        for (size_t i = 0; i < MAX_BROKERED; i++)
            if (broker->watched[i].revents && !lend(broker, i))
                fd_close(&broker->watched[i].fd);
        if (control->revents)
            hear_runtime(broker);
        if (jobs->revents)
            start_worker(broker);
    }
}

int broker_main(int argc, char **argv)
{
    static struct broker broker;
    struct error ignored;
    uint64_t uid;
    if (argc != 2 || !number_parse(argv[1], UINT32_MAX, &uid)) {
        fputs(BROKER_PROGRAM ": agentrt starts this program itself\n", stderr);
        return 2;
    }
    log_configure(NULL, false);
    broker.workload_uid = (uint32_t)uid;
    /* No core dump and no debugger, for the workers too. Nor zombies. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || helper_leave_caller(&ignored) < 0 ||
        signal(SIGCHLD, SIG_IGN) == SIG_ERR)
        return 1;
    serve(&broker);
    _exit(0);
}
