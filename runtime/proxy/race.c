#include "runtime/proxy/race.h"

#include <netinet/tcp.h>
#include <poll.h>

#include "specs/base/clock.h"
#include "specs/base/fd.h"

#define HEAD_START 250 /* milliseconds */
#define RETRIES 4      /* the kernel gives up after about 31 seconds */

static void start_next(struct proxy *proxy, struct race *race, size_t index, enum control_subject subject,
                       struct destination destination)
{
    destination.address = &race->targets.addresses[race->started];
    int *socket = &race->sockets[race->started++];
    *socket = request_dial(subject, destination);
    setsockopt(*socket, IPPROTO_TCP, TCP_SYNCNT, &(int){RETRIES}, sizeof(int));
    if (!connections_watch(proxy, index, *socket))
        fd_close(socket);
    race->next_start = clock_milliseconds() + HEAD_START;
}

int race_run(struct proxy *proxy, struct race *race, size_t index, enum control_subject subject,
             struct destination destination)
{
    for (;;) {
        bool is_running = false;
        for (size_t i = 0; i < race->started; i++) {
            struct pollfd attempt = {race->sockets[i], POLLOUT, 0};
            if (poll(&attempt, 1, 0) == 1 && attempt.revents == POLLOUT) {
                int socket = fd_take(&race->sockets[i]);
                race->winner = i;
                race_stop(race);
                return socket;
            }
            if (attempt.revents)
                fd_close(&race->sockets[i]);
            race->is_silent[i] = race->sockets[i] >= 0;
            is_running = is_running || race->is_silent[i];
        }
        bool is_waiting =
            race->started && race->sockets[race->started - 1] >= 0 && clock_milliseconds() < race->next_start;
        if (race->started == race->targets.count || is_waiting)
            return is_running ? RACE_RUNS : RACE_LOST;
        start_next(proxy, race, index, subject, destination);
    }
}

uint64_t race_due(const struct race *race)
{
    return race->started && race->started < race->targets.count ? race->next_start : 0;
}

void race_stop(struct race *race)
{
    while (race->started)
        fd_close(&race->sockets[--race->started]);
}
