#include "specs/base/clock.h"

#include <limits.h>
#include <sys/param.h>
#include <time.h>

uint64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t clock_milliseconds(void)
{
    return clock_now() / 1000000;
}

int clock_wait_until(uint64_t time)
{
    uint64_t now = clock_milliseconds();
    return time ? (int)MIN(MAX(time, now) - now, INT_MAX) : -1;
}

/* The date is worked out here because gmtime opens the host's time zone files, even for UTC. */
const char *clock_timestamp(struct arena *arena)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long seconds = now.tv_sec % 86400, day = now.tv_sec / 86400;
    int year = 1970, month = 0;
    for (;; month = (month + 1) % 12, year += month == 0) {
        static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
        bool leap_day = month == 1 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        if (day < lengths[month] + leap_day)
            break;
        day -= lengths[month] + leap_day;
    }
    return arena_format(arena, "%04d-%02d-%02ldT%02ld:%02ld:%02ld.%09ldZ", year, month + 1, day + 1,
                        seconds / 3600, seconds / 60 % 60, seconds % 60, now.tv_nsec);
}
