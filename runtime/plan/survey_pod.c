/* The survey of the pod that a container joins. */
#include "runtime/plan/survey.h"
#include "specs/base/fd.h"
#include "specs/base/file.h"

void survey_pod(const struct survey *survey, struct facts *facts)
{
    const struct string_map *annotations = &survey->config->annotations;
    facts->identity = pod_identity_of(survey->config);

    /* containerd's annotation, and Podman's. An image could set either, so it is only where to look. */
    const char *id = string_map_get(annotations, "io.kubernetes.cri.sandbox-id");
    if (!id)
        id = string_map_get(annotations, "io.kubernetes.cri-o.SandboxID");
    int namespace = survey->namespaces->joined[namespace_kind("network") - namespace_kinds];
    auto_container struct container pause = NO_CONTAINER;
    if (id && namespace >= 0 &&
        container_open(survey->runtime, id, CONTAINER_READ, &pause, UNREAD_ERROR) == 0 &&
        container_is_in_network(&pause, namespace) &&
        saved_plan_load(&pause, &facts->pause.plan, UNREAD_ERROR) == 0)
        facts->pause.id = id;
}
