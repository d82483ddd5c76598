#pragma once

#include "specs/shape.h"

/* Name and JSON text. They are read by the same code as the operator's, and `policy show` prints them. */
#define BUILTIN_PROFILES 6
extern const struct string_entry builtin_profiles[BUILTIN_PROFILES];
