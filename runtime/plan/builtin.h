#pragma once

#include "specs/shape.h"

/* The built-in profiles, as name and JSON text. The same code reads them and the operator's. */
#define BUILTIN_PROFILES 6
extern const struct string_entry builtin_profiles[BUILTIN_PROFILES];
