/* Fails each allocation in turn. Under ASan this also finds what a failing path leaks. */
#include "fixture.h"

/* How many allocations succeed before one fails. Negative means that none will. */
static int allowed = -1;

static bool fails(void)
{
	return allowed >= 0 && allowed-- == 0;
}

/* The linker's --wrap fixes the symbols' names. */
#define WRAP(type, name, parameters, arguments)                \
	type real_##name parameters __asm__("__real_" #name);  \
	type wrap_##name parameters __asm__("__wrap_" #name);  \
	type wrap_##name parameters                            \
	{                                                      \
		return fails() ? NULL : real_##name arguments; \
	}

WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(char *, strdup, (const char *text), (text))

static const char text[] = "host = new\nlog_file = /$host\nms_async_rdma_x = 1\n"
			   "[osd.4]\ndebug_ms = x\n[globl]\ndebug_ms = 1\n";

/* Whether the allocation that was to fail never came. */
static bool ran_through(int err)
{
	bool through = allowed >= 0;

	allowed = -1;
	assert_int_equal(err, through ? 0 : -ENOMEM);
	if (err)
		assert_contains(error.text, "memory");
	return through;
}

static void a_failed_read_changes_nothing(void **state __attribute__((unused)))
{
	const char *path;
	int count = 0;

	assert_int_equal(read_text("host = old\nms_async_rdma_y = 1\n"), 0);
	path = file_of(text, strlen(text));
	for (;; count++) {
		allowed = count;
		if (ran_through(rmsg_conf_read_file(conf, path, &error)))
			break;
		assert_value("host", "old");
		assert_null(strstr(reports(), "ms_async_rdma_x;"));
	}
	assert_true(count > 10);
	assert_value("log_file", "/new");
}

static void a_failed_set_changes_nothing(void **state __attribute__((unused)))
{
	int count = 0;

	assert_int_equal(read_text("host = old"), 0);
	for (;; count++) {
		allowed = count;
		if (ran_through(rmsg_conf_set(conf, "host", "new", &error)))
			break;
		assert_value("host", "old");
	}
	assert_true(count > 0);
	assert_value("host", "new");
}

static void a_failed_load_makes_nothing(void **state __attribute__((unused)))
{
	const char *const args[] = { "-c", file_of(text, strlen(text)), "--host=flag", NULL };
	int count = 0;

	setenv("CEPH_ARGS", "--debug-ms 2 --ms-async-rdma-z", 1);
	rmsg_conf_destroy(conf);
	for (;; count++) {
		allowed = count;
		if (ran_through(rmsg_conf_load("osd.3", args, &conf, &error)))
			break;
		assert_null(conf);
	}
	assert_true(count > 0);
	assert_value("log_file", "/flag");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_failed_read_changes_nothing),
		cmocka_unit_test(a_failed_set_changes_nothing),
		cmocka_unit_test(a_failed_load_makes_nothing),
	};

	return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
