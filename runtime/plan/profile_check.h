/*
 * Mistakes that show only once a profile is whole, with what it inherits and its host groups spelt out. They
 * make the policy file invalid. conflicts.h has those that refuse only the one profile.
 */
#pragma once

#include "specs/policy.h"

must_check int profile_check(const struct profile *profile, struct error *err);
