/*
 * limits.disk. Under a quota the kernel refuses writes, and this only records that. Elsewhere it enforces the
 * limit: it looks at the file system's free space, which is cheap, and counts the container's files only when
 * so much has gone that the container could be over its limit.
 */
#include <fcntl.h>
#include <sys/param.h>
#include <sys/vfs.h>
#include <time.h>

#include "libcontainer/disk/quota.h"
#include "runtime/supervisor/supervisor.h"
#include "specs/base/clock.h"
#include "specs/base/fd.h"
#include "specs/rule_names.h"

#define FASTEST_WRITER (2 << 20) /* bytes in a millisecond. The pause between looks goes by this */
#define SHORTEST_PAUSE 50
#define LONGEST_PAUSE 2000
#define RECOUNT_AFTER 60000 /* as others may free space just as fast as the container takes it */
#define FILES_IN_A_TURN 256
#define SLACK (1 << 20)

int disk_open(struct supervisor *supervisor, struct error *err)
{
    const struct saved_disk *plan = &supervisor->plan.disk;
    struct disk_watch *disk = &supervisor->disk;
    if (!plan->folder)
        return 0;
    disk->folder = open(plan->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (disk->folder < 0 || fstatfs(disk->folder, &disk->space) < 0)
        return error_errno(err, "limits.disk: watch %s", plan->folder);
    disk->next_look = clock_milliseconds() + SHORTEST_PAUSE;
    disk->allowed = supervisor->plan.profile.limits.disk;
    if (!plan->is_layer) {
        clock_gettime(CLOCK_REALTIME_COARSE, &disk->since);
    } else if (!plan->project) {
        /* Until we know what earlier runs have left. Each restart may overshoot, so this bounds them all. */
        disk->allowed *= 2;
        disk->is_counting = true;
        walk_begin(&disk->walk, disk->folder);
    }
    disk->counted_at = clock_milliseconds();
    return 0;
}

static void record(struct supervisor *supervisor, const char *rule)
{
    auto_arena struct arena arena = {0};
    struct json *fields = json_new(&arena, JSON_OBJECT);
    json_add(fields, "limit", json_unsigned(&arena, supervisor->plan.profile.limits.disk));
    json_add(fields, "rule", json_string(&arena, rule));
    tally_add(&supervisor->tally, "limit.disk", fields, 1);
    if (!text_is(rule, RULE_QUOTA)) /* under which writes fail, and nothing is killed */
        supervisor_explain_kill(supervisor, "limit.disk", fields);
}

static void stop_container(struct supervisor *supervisor)
{
    supervisor_kill_container(supervisor->init, &supervisor->kill_switch);
    record(supervisor, supervisor->plan.session ? RULE_SESSION : RULE_LIMITS);
    supervisor->disk.next_look = 0;
}

/* A project's folder reports the quota as the file system's size. */
static uint64_t look_at_quota(struct supervisor *supervisor, const struct statfs *now)
{
    uint64_t block = (uint64_t)now->f_bsize, limit = supervisor->plan.profile.limits.disk;
    uint64_t room = MIN(now->f_bavail * block, now->f_ffree * SMALLEST_FILE);
    bool is_full = now->f_blocks == limit / block && room < MIN(limit / 16, SLACK);
    if (is_full && !supervisor->disk.was_full)
        record(supervisor, RULE_QUOTA);
    supervisor->disk.was_full = is_full;
    return room;
}

static void count_some_files(struct supervisor *supervisor)
{
    struct disk_watch *disk = &supervisor->disk;
    struct walk_entry entry;
    for (int i = 0; i < FILES_IN_A_TURN && (disk->is_counting = walk_next(&disk->walk, &entry)); i++) {
        const struct stat *file = &entry.status;
        const struct timespec *changed = &file->st_ctim;
        if (changed->tv_sec > disk->since.tv_sec ||
            (changed->tv_sec == disk->since.tv_sec && changed->tv_nsec >= disk->since.tv_nsec))
            disk->sum += MAX((uint64_t)file->st_blocks * 512, SMALLEST_FILE) /
                         (S_ISDIR(file->st_mode) ? 1 : MAX(file->st_nlink, 1));
    }
    if (disk->sum > disk->allowed) {
        stop_container(supervisor);
    } else if (!disk->is_counting) {
        /* One that starts over its limit, as after such a kill, may run to clean up but not grow. */
        disk->allowed = MAX(supervisor->plan.profile.limits.disk, MIN(disk->allowed, disk->sum + SLACK));
        disk->used = disk->sum;
        disk->count_took = clock_milliseconds() - disk->counted_at;
    }
}

static uint64_t fall(uint64_t from, uint64_t to)
{
    return from > to ? from - to : 0;
}

/*
 * A count misses files that are deleted but still open, and folders that it cannot enter. So we also add up
 * the space that went while the container was writing. That includes its volumes and the writes of others,
 * and so it decides only when the count is known to be short or the disk is nearly full.
 */
static bool fills_disk_unseen(struct supervisor *supervisor, const struct statfs *now)
{
    struct disk_watch *disk = &supervisor->disk;
    uint64_t block = (uint64_t)now->f_bsize, gone = fall(disk->space.f_bfree, now->f_bfree) * block, dirty;
    disk->suspected = fall(disk->suspected, fall(now->f_bfree, disk->space.f_bfree) * block);
    if (!gone || (gauges_read(&supervisor->gauges, GAUGE_DIRTY_BYTES, &dirty) && dirty < SLACK))
        return false;
    disk->suspected += gone;
    return disk->suspected > disk->allowed &&
           (disk->walk.is_incomplete || now->f_bavail < now->f_blocks / 20);
}

static uint64_t look_at_free_space(struct supervisor *supervisor, const struct statfs *now)
{
    struct disk_watch *disk = &supervisor->disk;
    disk->gone += MAX(fall(disk->space.f_bfree, now->f_bfree) * (uint64_t)now->f_bsize,
                      fall(disk->space.f_ffree, now->f_ffree) * SMALLEST_FILE);
    uint64_t room = fall(disk->allowed, disk->used + disk->gone);
    /* Counting takes at most half of the time, and a count that is only a precaution a two-hundredth. */
    uint64_t age = clock_milliseconds() - disk->counted_at;
    bool is_due =
        room ? disk->gone && age > MAX(RECOUNT_AFTER, 200 * disk->count_took) : age >= 2 * disk->count_took;
    if (is_due && !disk->is_counting) {
        disk->is_counting = true;
        disk->counted_at = clock_milliseconds();
        disk->sum = disk->gone = 0;
        walk_begin(&disk->walk, disk->folder);
    }
    return MIN(room, now->f_bavail * (uint64_t)now->f_bsize);
}

static void look(struct supervisor *supervisor)
{
    struct disk_watch *disk = &supervisor->disk;
    struct statfs now;
    if (!disk->next_look)
        return;
    disk->next_look = clock_milliseconds() + SHORTEST_PAUSE;
    if (fstatfs(disk->folder, &now) < 0)
        return;
    bool has_quota = supervisor->plan.disk.project;
    uint64_t room = has_quota ? look_at_quota(supervisor, &now) : look_at_free_space(supervisor, &now);
    disk->next_look += MIN(room / FASTEST_WRITER, LONGEST_PAUSE);
    if (!has_quota && fills_disk_unseen(supervisor, &now))
        stop_container(supervisor);
    disk->space = now;
}

void disk_watch(struct supervisor *supervisor)
{
    struct disk_watch *disk = &supervisor->disk;
    if (disk->next_look && clock_milliseconds() >= disk->next_look)
        look(supervisor);
    if (disk->next_look && disk->is_counting)
        count_some_files(supervisor);
    supervisor_wake_at(supervisor,
                       disk->next_look && disk->is_counting ? clock_milliseconds() : disk->next_look);
}

void disk_finish(struct supervisor *supervisor)
{
    if (supervisor->plan.disk.project)
        look(supervisor);
    walk_close(&supervisor->disk.walk);
    if (supervisor->plan.disk.folder)
        fd_close(&supervisor->disk.folder);
}
