#include "specs/oci.h"
#include "unit.h"

#define PROCESS "'process':{'cwd':'/','args':['sh']}"

static int parse(struct arena *arena, const char *members, struct oci_config *config, struct error *err)
{
    const char *json = arena_format(arena, "{'ociVersion':'1.0.2','root':{'path':'r'},%s}", members);
    *config = (struct oci_config){0};
    if (shape_parse(arena, &oci_config_shape, unit_json(arena, json), DIALECT_OCI, config, err) < 0)
        return -1;
    return oci_config_validate(arena, "/bundle", config, err);
}

TEST(config_errors_name_the_place)
{
    static const struct {
        const char *members, *message;
    } cases[] = {
        {"'process':{'user':{'uid':'1000'}}",
         "process.user.uid: expected an integer from 0 to 4294967294, got \"1000\""},
        {"'process':{'user':{'uid':4294967295}}", "process.user.uid: expected an integer"},
        {"'process':{'user':{'uid':1.5}}", "process.user.uid: expected an integer"},
        {"'process':{'cwd':'/','args':['a',null]}", "process.args[1]: expected a string, got null"},
        {"'process':{'args':['a']}", "process.cwd: missing"},
        {"'process':{'cwd':'a','args':['a']}", "process.cwd: must be an absolute path"},
        {"'process':{'cwd':'/\\u0000'}", "NUL"},
        {PROCESS ",\n" PROCESS, "line 2, column 9: duplicate key \"process\""},
        {PROCESS ",'Process':{}", "duplicate key"},
        {PROCESS "} {", "invalid JSON: trailing garbage"},
        {PROCESS ",'mounts':[{'destination':'/a/..','type':'tmpfs'}]", "mounts[0].destination"},
        {PROCESS ",'hostname':'h'", "hostname: needs a \"uts\" entry"},
        {PROCESS ",'linux':{'namespaces':[{'type':'pid'},{'type':'pid'}]}",
         "namespaces[1]: \"pid\" is listed"},
        {PROCESS ",'hooks':{'poststop':[{'path':'x'}]}", "hooks.poststop[0].path"},
    };
    struct oci_config config;
    array_each (bad, cases)
        assert_fails(parse(arena, bad->members, &config, err), bad->message);
}

TEST(config_is_read_as_runc_reads_it)
{
    struct oci_config config;
    assert_ok(parse(arena,
                    "'process':{'cwd':'/','args':['sh'],'USER':{'Uid':5},'env':null},'vendor':[1],"
                    "'linux':{'resources':{'cpu':{'shares':0},'pids':{'limit':0}}}",
                    &config, err));
    assert_int_equal(config.process.user.uid, 5);
    assert_string_equal(config.root.path, "/bundle/r");
    assert_false(config.linux.resources.cpu.shares.is_set);
    assert_false(config.linux.resources.pids.limit.is_set);
}

TEST(a_pid_limit_of_zero_counts_from_spec_1_3)
{
    struct oci_resources resources = {.pids.limit = {true, 0}};
    oci_resources_drop_zeros(&resources, "1.3.0");
    assert_true(resources.pids.limit.is_set);
}

TEST(config_survives_encoding)
{
    const char *linux = "'linux':{'timeOffsets':{'boottime':{'secs':-5}},'resources':{'memory':{'limit':-1},"
                        "'rdma':{'mlx':{'hcaHandles':0}}},'intelRdt':{},'sysctl':{'a':'\\n'}}";
    struct oci_config config = {0};
    const char *json = arena_format(arena, "{'ociVersion':'1','root':{'path':'r'}," PROCESS ",%s}", linux);
    assert_ok(shape_parse(arena, &oci_config_shape, unit_json(arena, json), DIALECT_OCI, &config, err));
    struct text encoded = json_format(arena, shape_encode(arena, &oci_config_shape, &config), JSON_ONE_LINE);
    assert_non_null(strstr(encoded.bytes, unit_json(arena, linux)->bytes));
}

TEST(json_is_bounded)
{
    struct json *root;
    struct text deep = text_new(arena), wide = text_new(arena);
    for (int i = 0; i <= JSON_MAX_VALUES; i++) {
        text_add(&deep, "[");
        text_add(&wide, i ? "0," : "[");
    }
    assert_fails(json_parse(arena, &deep, JSON_STANDARD, &root, err), "nested more than");
    assert_fails(json_parse(arena, &wide, JSON_STANDARD, &root, err), "values");
    assert_ok(json_parse(arena, unit_json(arena, "\xef\xbb\xbf{\r\n}"), JSON_STANDARD, &root, err));
}

TEST(common_json_mistakes_are_named)
{
    static const struct {
        const char *text, *message;
    } cases[] = {
        {"", "it is empty"},
        {"\xef\xbb\xbf\r\n", "it is empty"},
        {"```json\n{}\n```", "Markdown fence"},
        {"{'a':1,\r\n}", "line 2, column 1: invalid JSON: remove the comma"},
        {"\xef\xbb\xbf{'a':[1, ]}", "remove the comma"},
        {"{'a':[1]", "premature EOF"},
    };
    struct json *root;
    array_each (bad, cases)
        assert_fails(json_parse(arena, unit_json(arena, bad->text), JSON_STANDARD, &root, err), bad->message);
}
