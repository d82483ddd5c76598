/* The few compiler extensions that the whole tree relies on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define must_check __attribute__((warn_unused_result))
#define printf_like(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define array_length(array) (sizeof(array) / sizeof((array)[0]))
#define array_each(item, array)                                                                              \
    for (__typeof__(&(array)[0]) item = (array); item < (array) + array_length(array); item++)

/* For a failure that changes nothing about what happens next. The call site says why. */
#define ignore_result(call) ((void)!(call))
