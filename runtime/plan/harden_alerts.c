/* `alerts`: whether each can be carried out here. */
#include "runtime/plan/harden.h"

void harden_alerts(struct plan *plan, const struct facts *facts)
{
    const struct profile_alerts *alerts = &plan->saved.profile.alerts;
    list_each (alert, *alerts) {
        size_t index = list_index(*alerts, alert);
        if (alert->action == ALERT_PAUSE && !facts->can_freeze)
            plan_refuse(plan, RULE_PROFILE, "linux.cgroupsPath",
                        "alerts[%zu] of the profile %s cannot pause, because this user has no cgroup for it; "
                        "let it kill, or " GET_A_CGROUP,
                        index, plan->saved.profile_name);
        else
            plan_note(plan, "alerts[%zu] will %s on %s%s.", index,
                      shape_encode(plan->arena, ENUM_OF(ALERT_ACTIONS), &alert->action)->text, alert->on,
                      alert->match.count ? ", where its fields match" : "");
    }
}
