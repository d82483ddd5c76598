#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libcontainer/cgroup/folder.h"
#include "libcontainer/cgroup/hierarchy.h"
#include "libcontainer/cgroup/rdt.h"
#include "libcontainer/cgroup/systemd.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"
#include "specs/base/path.h"
#include "unit.h"

#define V1 false
#define V2 true

static struct oci_resources *resources_of(struct arena *arena, const char *members, struct error *err)
{
    struct oci_resources *resources = arena_new(arena, struct oci_resources);
    assert_ok(shape_parse(arena, &oci_resources_shape, unit_json(arena, arena_format(arena, "{%s}", members)),
                          DIALECT_OCI, resources, err));
    return resources;
}

static const char *scratch_folder(struct arena *arena)
{
    const char *folder = mkdtemp(arena_string(arena, "/tmp/agentrt-unit.XXXXXX"));
    assert_non_null(folder);
    return folder;
}

static void put_file(struct arena *arena, const char *folder, const char *name, const char *content,
                     struct error *err)
{
    assert_ok(file_replace(AT_FDCWD, path_from(arena, folder, name), content, strlen(content), 0600, err));
}

/* A group whose only folder is an ordinary one. */
static struct cgroup mock_cgroup(struct arena *arena, const char *controllers)
{
    struct cgroup cgroup = {0};
    *list_add(arena, &cgroup.folders) =
        (struct cgroup_folder){controllers, scratch_folder(arena), *controllers ? controllers : "cgroup"};
    return cgroup;
}

TEST(cgroup_limits_become_writes)
{
    static const struct {
        bool is_unified;
        const char *members, *writes;
    } cases[] = {
        {V1, "'memory':{'limit':4096,'swap':8192,'kernel':1}",
         "memory.limit_in_bytes=4096;memory.memsw.limit_in_bytes=8192;"},
        {V2, "'memory':{'limit':4096,'swap':12288,'kernel':1}", "memory.max=4096;memory.swap.max=8192;"},
        {V1, "'memory':{'limit':-1}", "memory.limit_in_bytes=-1;memory.memsw.limit_in_bytes=-1;"},
        {V2, "'memory':{'limit':-1}", "memory.max=max;memory.swap.max=max;"},
        {V2, "'memory':{'disableOOMKiller':false,'useHierarchy':true}", ""},
        {V1, "'cpu':{'quota':-1,'period':5000}", "cpu.cfs_period_us=5000;cpu.cfs_quota_us=-1;"},
        {V2, "'cpu':{'quota':2000,'shares':1024,'idle':1}", "cpu.weight=100;cpu.max=2000 100000;cpu.idle=1;"},
        {V2, "'cpu':{'period':5000,'cpus':'0-1'}", "cpuset.cpus=0-1;cpu.max=max 5000;"},
        {V2, "'pids':{'limit':-1}", "pids.max=max;"},
        {V2, "'pids':{'limit':0}", "pids.max=1;"},
        {V1, "'blockIO':{'throttleReadBpsDevice':[{'major':8,'minor':0,'rate':9}]}",
         "blkio.throttle.read_bps_device=8:0 9;"},
        {V2, "'blockIO':{'throttleWriteIOPSDevice':[{'major':8,'minor':0,'rate':0}]}",
         "io.max=8:0 wiops=max;"},
        {V2, "'hugepageLimits':[{'pageSize':'2MB','limit':0}]", "hugetlb.2MB.max=0;hugetlb.2MB.rsvd.max=0;"},
        {V1, "'network':{'classID':7,'priorities':[{'name':'lo','priority':2}]}",
         "net_cls.classid=7;net_prio.ifpriomap=lo 2;"},
        {V1, "'rdma':{'mlx5_1':{'hcaHandles':3}}", "rdma.max=mlx5_1 hca_handle=3;"},
        {V2, "'unified':{'io.max':'8:0 rbps=2\\n8:16 rbps=3\\n','pids.max':'9'},'pids':{'limit':5}",
         "pids.max=5;io.max=8:0 rbps=2;io.max=8:16 rbps=3;pids.max=9;"},
    };
    array_each (test, cases) {
        struct limits limits;
        assert_ok(
            limits_plan(arena, resources_of(arena, test->members, err), test->is_unified, &limits, err));
        struct text writes = text_new(arena);
        list_each (limit, limits.writes)
            text_add_format(&writes, "%s=%s;", limit->file, limit->value);
        assert_string_equal(writes.bytes, test->writes);
    }
}

TEST(cgroup_limits_that_cannot_hold_are_refused)
{
    static const struct {
        bool is_unified;
        const char *members, *message;
    } cases[] = {
        {V1, "'unified':{'memory.high':'1'}", "linux.resources.unified: needs cgroup v2"},
        {V2, "'unified':{'../memory.max':'1'}", "expected a key"},
        {V2, "'unified':{'memory.x/../../memory.max':'1'}", "expected a key"},
        {V2, "'unified':{'memory':'1'}", "expected a key"},
        {V2, "'unified':{'cgroup.procs':'1'}", "is not a limit"},
        {V1, "'hugepageLimits':[{'pageSize':'2MB/../x','limit':1}]", "hugepageLimits[0].pageSize"},
        {V1, "'rdma':{'a hca_handle=max':{'hcaObjects':1}}", "not the name of a device"},
        {V1, "'network':{'priorities':[{'name':'lo 1','priority':2}]}", "not the name of an interface"},
        {V1, "'cpu':{'shares':1}", "cpu.shares: expected 2 to 262144"},
        {V1, "'memory':{'limit':8192,'swap':4096}", "memory.swap"},
        {V2, "'memory':{'limit':-1,'swap':4096}", "memory.swap"},
        {V2, "'memory':{'swap':4096}", "set memory.limit too"},
        {V2, "'memory':{'swappiness':0}", "linux.resources.memory.swappiness: cgroup v2 has no"},
        {V2, "'memory':{'disableOOMKiller':true}", "memory.disableOOMKiller"},
        {V2, "'cpu':{'realtimeRuntime':5}", "cpu.realtimeRuntime"},
        {V2, "'blockIO':{'weight':5}", "blockIO.weight: expected a weight"},
    };
    array_each (test, cases) {
        struct limits limits;
        assert_fails(
            limits_plan(arena, resources_of(arena, test->members, err), test->is_unified, &limits, err),
            test->message);
    }
}

TEST(cgroup_shares_become_weights)
{
    static const uint64_t pairs[][2] = {{1, 1},      {2, 1},      {3, 2},          {102, 17},       {512, 59},
                                        {1024, 100}, {2048, 174}, {262144, 10000}, {1 << 20, 10000}};
    array_each (pair, pairs)
        assert_int_equal(limits_weight_of_shares((*pair)[0]), (*pair)[1]);
}

TEST(cgroup_limit_without_its_file_is_an_error)
{
    struct cgroup none = {0}, cgroup = mock_cgroup(arena, "memory");
    const char *folder = cgroup.folders.items[0].path;
    put_file(arena, folder, "memory.limit_in_bytes", "", err);

    assert_ok(cgroup_update(&cgroup, resources_of(arena, "'memory':{'limit':4096,'swap':-1}", err), err));
    assert_string_equal(control_read(arena, folder, "memory.limit_in_bytes"), "4096");
    assert_fails(cgroup_update(&cgroup, resources_of(arena, "'memory':{'limit':4096,'swap':8192}", err), err),
                 "linux.resources.memory.swap: the container's cgroup has no memory.memsw");
    assert_fails(cgroup_update(&cgroup, resources_of(arena, "'pids':{'limit':5}", err), err), "pids.limit");
    assert_ok(cgroup_create(arena, &none, resources_of(arena, "", err), &(struct cgroup_entrance){0}, err));
    assert_fails(cgroup_create(arena, &none, resources_of(arena, "'pids':{'limit':5}", err),
                               &(struct cgroup_entrance){0}, err),
                 "no cgroup is delegated");
    assert_fails(cgroup_set_devices(&cgroup, &(struct oci_device_rules){0}, err), "no device controller");
    assert_ok(folder_remove(AT_FDCWD, folder, err));
}

static int plan_devices(struct arena *arena, const char *rules, struct device_filter *filter,
                        struct error *err)
{
    const char *members = arena_format(arena, "'devices':[%s]", rules);
    return device_filter_plan(arena, &resources_of(arena, members, err)->devices, filter, err);
}

#define ALLOW_ALL "{'allow':true,'access':'rwm'}"
#define RULE(allow, numbers, access) "{'allow':" #allow ",'type':'c'," numbers "'access':'" access "'}"
#define NULL_DEVICE "'major':1,'minor':3,"

TEST(cgroup_device_rules_reduce_to_exceptions)
{
    static const struct {
        const char *rules, *filter;
    } cases[] = {
        {"", "deny"},
        {ALLOW_ALL ",{'allow':false}", "deny"},
        {RULE(true, NULL_DEVICE, "r") "," ALLOW_ALL, "allow"},
        {RULE(true, NULL_DEVICE, "r") "," RULE(true, NULL_DEVICE, "m"), "deny, c 1:3 rm"},
        {RULE(true, NULL_DEVICE, "rw") "," RULE(false, "'major':1,", "w"), "deny, c 1:3 r"},
        {RULE(true, NULL_DEVICE, "rw") "," RULE(false, "'major':-1,", "rwm"), "deny"},
        {RULE(true, "", "m") "," RULE(false, NULL_DEVICE, "rw"), "deny, c *:* m"},
        {ALLOW_ALL "," RULE(false, NULL_DEVICE, "rwm") "," RULE(true, "", "m"), "allow, c 1:3 rw"},
        {"{'allow':true,'access':'m'}", "deny, b *:* m, c *:* m"},
        {"{'allow':true,'type':'a','major':7,'access':'r'}", "deny, b 7:* r, c 7:* r"},
    };
    struct device_filter filter;
    array_each (test, cases) {
        assert_ok(plan_devices(arena, test->rules, &filter, err));
        struct text text = text_new(arena);
        text_add(&text, filter.allows_by_default ? "allow" : "deny");
        list_each (range, filter.exceptions)
            text_add_format(&text, ", %s", device_range_text(arena, range));
        assert_string_equal(text.bytes, test->filter);
    }
    assert_fails(plan_devices(arena, RULE(true, "", "rw") "," RULE(false, NULL_DEVICE, "w"), &filter, err),
                 "\"c 1:3 w\" cannot undo a part");
    assert_fails(plan_devices(arena, "{'allow':true}", &filter, err), "needs an access");
}

TEST(cgroup_hierarchies_are_found_in_unusual_places)
{
    struct hierarchies all = hierarchies_parse(arena, "3:cpu,cpuacct:/outer/a:b\n2:pids:/\n0::/x\n");
    assert_int_equal(all.count, 3);
    const char *lines = "1 0 0:1 / /sys/fs/cgroup/set rw - cgroup cgroup rw,cpuset\n"
                        "2 0 0:2 /outer /sys/fs/cgroup/time rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n"
                        "3 0 0:3 / /var/lib/container/pids rw - cgroup cgroup rw,pids\n";
    auto_close int file = memfd_create("mountinfo", MFD_CLOEXEC);
    struct mount_table mounts = {0};
    assert_int_equal(fd_write_all(file, lines, strlen(lines)), 0);
    assert_int_equal(mount_table_read_at(arena, arena_format(arena, "/proc/self/fd/%d", file), &mounts, err),
                     0);
    list_each (hierarchy, all)
        hierarchy_locate(arena, hierarchy, &mounts);
    assert_string_equal(all.items[0].mount, "/sys/fs/cgroup/time");
    assert_string_equal(all.items[0].current, "/a:b");
    assert_null(all.items[1].mount);
    assert_null(all.items[2].mount);
}

TEST(cgroup_paths_stay_inside_the_hierarchy)
{
    static const char *const paths[] = {"..", "/a/../b", "a/..", "/", "//.", "."};
    struct cgroup cgroup;
    array_each (path, paths) {
        assert_fails(cgroup_plan(arena, &(struct cgroup_request){.id = "c", .path = *path}, &cgroup, err),
                     strstr(*path, "..") ? "contains \"..\"" : "names no cgroup");
        assert_int_equal(cgroup.folders.count, 0);
    }
}

TEST(cgroup_systemd_names_become_paths)
{
    static const struct {
        const char *given, *path;
    } cases[] = {
        {NULL, "/system.slice/agentrt-c.scope"},
        {"a-b-c.slice:cri:1", "/a.slice/a-b.slice/a-b-c.slice/cri-1.scope"},
        {"-.slice::1", "/1.scope"},
        {"/docker/1", NULL},
        {"a.slice:1", NULL},
        {"a.slice:p:1:2", NULL},
        {"a.slice:p:", NULL},
        {"a:p:1", NULL},
        {"a--b.slice:p:1", NULL},
        {"a/b.slice:p:1", NULL},
        {"a.slice:p:../1", NULL},
        {"memory.slice:p:1", NULL},
    };
    array_each (test, cases) {
        struct cgroup cgroup = {0};
        const char *path;
        int result = systemd_plan(arena, &(struct cgroup_request){.id = "c", .path = test->given}, &cgroup,
                                  &path, err);
        assert_int_equal(result, test->path ? 0 : -1);
        if (test->path)
            assert_string_equal(path, test->path);
    }
}

static const char *properties_text(struct arena *arena, const struct properties *properties)
{
    struct text text = text_new(arena);
    list_each (property, *properties) {
        text_add_format(&text, "%s=%s%s", property->name, property->string ? property->string : "",
                        strings_join(arena, &property->pairs, " "));
        if (property->type == PROPERTY_NUMBER)
            text_add_format(&text, "%" PRId64, (int64_t)property->number);
        list_each (byte, property->mask)
            text_add_format(&text, "%02x", *byte);
        text_add(&text, ";");
    }
    return text.bytes;
}

TEST(cgroup_systemd_is_told_what_it_would_undo)
{
    static const struct {
        bool is_unified;
        const char *members, *properties;
    } cases[] = {
        {V2, "'memory':{'limit':4096,'swap':-1}", "MemoryMax=4096;MemorySwapMax=-1;"},
        {V2, "'unified':{'memory.high':'2M','cpu.max.burst':'1'}", "MemoryHigh=2097152;"},
        {V2, "'cpu':{'quota':12345}", "CPUQuotaPerSecUSec=130000;CPUQuotaPeriodUSec=100000;"},
        {V1, "'cpu':{'quota':5000,'period':10000}", "CPUQuotaPerSecUSec=500000;CPUQuotaPeriodUSec=10000;"},
        {V2, "'cpu':{'cpus':'0-2,9'}", "AllowedCPUs=0702;"},
        {V2, "'blockIO':{'weight':1000}", "IOWeight=10000;"},
    };
    array_each (test, cases) {
        struct limits limits;
        struct properties properties = {0};
        assert_ok(
            limits_plan(arena, resources_of(arena, test->members, err), test->is_unified, &limits, err));
        assert_ok(systemd_limit_properties(&limits, &properties, err));
        assert_string_equal(properties_text(arena, &properties), test->properties);
    }

    struct device_filter filter;
    struct properties properties = {0};
    assert_ok(plan_devices(
        arena, RULE(true, NULL_DEVICE, "rw") "," RULE(true, "'major':136,", "r") "," RULE(true, "", "m"),
        &filter, err));
    assert_ok(systemd_device_properties(arena, &filter, &properties, err));
    assert_string_equal(properties_text(arena, &properties),
                        "DevicePolicy=strict;DeviceAllow=;DeviceAllow=/dev/char/1:3 rw char-136 r char-* m;");
    assert_ok(plan_devices(arena, ALLOW_ALL "," RULE(false, NULL_DEVICE, "r"), &filter, err));
    assert_fails(systemd_device_properties(arena, &filter, &properties, err), "denied devices");
}

TEST(cgroup_stats_have_the_names_of_runc)
{
    struct cgroup cgroup = mock_cgroup(arena, "");
    static const char *const files[][2] = {
        {"memory.current", "10\n"},
        {"memory.swap.current", "5\n"},
        {"memory.max", "20\n"},
        {"memory.swap.max", "max\n"},
        {"pids.max", "max\n"},
        {"cpuset.cpus.effective", "1-2\n"},
        {"cpu.pressure", "some avg10=0.50 total=7\n"},
        {"io.stat", "8:0 rbytes=4096 wios=2 dbytes=1\n"},
        {"hugetlb.2MB.events", "max 3\n"},
    };
    array_each (file, files)
        put_file(arena, cgroup.folders.items[0].path, (*file)[0], (*file)[1], err);
    struct json *stats;
    assert_ok(cgroup_stats(arena, &cgroup, &stats, err));
    assert_string_equal(
        json_format(arena, stats, JSON_ONE_LINE).bytes,
        unit_json(arena, "{'cpu':{'psi':{'some':{'avg10':0.50,'total':7}}},'cpuset':{'cpus':[1,2]},"
                         "'memory':{'usage':{'usage':10,'limit':20},"
                         "'swap':{'usage':15,'limit':18446744073709551615}},'pids':{},'blkio':{"
                         "'ioServiceBytesRecursive':[{'major':8,'minor':0,'op':'Read','value':4096}],"
                         "'ioServicedRecursive':[{'major':8,'minor':0,'op':'Write','value':2}]},"
                         "'hugetlb':{'2MB':{'failcnt':3}},'intel_rdt':{}}")
            ->bytes);
    assert_ok(folder_remove(AT_FDCWD, cgroup.folders.items[0].path, err));
}

TEST(rdt_shares_a_named_class_and_owns_an_unnamed_one)
{
    const char *mount = scratch_folder(arena);
    put_file(arena, mount, "schemata", "    L3:0=007f0;1=0001f\n    MB:0= 20\n", err);
    put_file(arena, mount, "tasks", "", err);
    assert_int_equal(mkdir(path_from(arena, mount, "mon_groups"), 0700), 0);

    struct rdt rdt;
    struct oci_intel_rdt config = {.clos_id = "/", .l3_cache_schema = "L3:1=1F", .mem_bw_schema = "MB:0=20"};
    assert_ok(rdt_plan_below(arena, mount, &config, "c", &rdt, err));
    assert_ok(rdt_create(&rdt, &config, err));
    assert_ok(rdt_add(&rdt, 42, err));
    assert_string_equal(control_read(arena, mount, "tasks"), "42");
    strings_add(arena, &config.schemata, "MB:0=30");
    assert_fails(rdt_create(&rdt, &config, err), "other schemata");
    assert_fails(rdt_update(&rdt, &config, err), "no Intel RDT class of its own");

    config = (struct oci_intel_rdt){.clos_id = "/", .enable_monitoring = true};
    assert_ok(rdt_plan_below(arena, mount, &config, "c", &rdt, err));
    assert_ok(rdt_create(&rdt, &config, err));
    assert_true(cgroup_folder_exists(rdt.monitor));
    assert_ok(rdt_destroy(&rdt, err));
    assert_false(cgroup_folder_exists(rdt.monitor));

    config = (struct oci_intel_rdt){.clos_id = "gold"};
    assert_ok(rdt_plan_below(arena, mount, &config, "c", &rdt, err));
    assert_fails(rdt_create(&rdt, &config, err), "is not set up");
    config.clos_id = "../gold";
    assert_fails(rdt_plan_below(arena, mount, &config, "c", &rdt, err), "cannot name a class");

    config.clos_id = NULL;
    assert_ok(rdt_plan_below(arena, mount, &config, "c", &rdt, err));
    assert_ok(rdt_create(&rdt, &config, err));
    assert_fails(rdt_plan_below(arena, mount, &config, "c", &(struct rdt){0}, err), "exists");
    put_file(arena, rdt.group, "schemata", "", err);
    assert_ok(rdt_update(&rdt, &(struct oci_intel_rdt){.mem_bw_schema = "MB:0=50"}, err));
    assert_string_equal(control_read(arena, rdt.group, "schemata"), "MB:0=50");
    assert_int_equal(unlink(path_from(arena, rdt.group, "schemata")), 0);
    assert_ok(rdt_destroy(&rdt, err));
    assert_false(cgroup_folder_exists(rdt.group));
    assert_ok(folder_remove(AT_FDCWD, mount, err));
}
