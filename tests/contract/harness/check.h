/* Assertions that end the process, and so work in callbacks and on any thread. */
#ifndef TESTS_CONTRACT_CHECK_H
#define TESTS_CONTRACT_CHECK_H

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/util.h"

#define fail(...)                                                                      \
	(fprintf(stderr, "%s:%d: ", __FILE__, __LINE__), fprintf(stderr, __VA_ARGS__), \
	 fputc('\n', stderr), _exit(1))

#define check(condition) ((condition) ? (void)0 : fail("false: %s", #condition))

#define check_compare(left, operator, right)                                                     \
	do {                                                                                     \
		long long left_ = (long long)(left);                                             \
		long long right_ = (long long)(right);                                           \
                                                                                                 \
		if (!(left_ operator right_))                                                    \
			fail("false: %s %s %s (%lld and %lld)", #left, #operator, #right, left_, \
			     right_);                                                            \
	} while (0)

#define check_equal(actual, expected) check_compare(actual, ==, expected)
#define check_at_most(actual, limit) check_compare(actual, <=, limit)
#define check_at_least(actual, limit) check_compare(actual, >=, limit)
#define check_ok(call) check_equal(call, 0)

#define check_contains(text, part) \
	(strstr(text, part) ? (void)0 : fail("\"%s\" does not hold \"%s\"", text, part))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#endif
