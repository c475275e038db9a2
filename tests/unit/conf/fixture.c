#include "fixture.h"

#include <sys/mman.h>
#include <unistd.h>

struct rmsg_conf *conf;
struct rmsg_error error;

static char reported[1 << 16];
static int file;

void fresh(void)
{
	rmsg_conf_destroy(conf);
	assert_int_equal(rmsg_conf_create("osd.3", &conf, NULL), 0);
	error.text[0] = '\0';
}

const char *file_of(const void *bytes, size_t len)
{
	static char path[32];

	assert_int_equal(ftruncate(file, 0), 0);
	assert_int_equal(pwrite(file, bytes, len, 0), len);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	return path;
}

int read_text(const char *text)
{
	fresh();
	return rmsg_conf_read_file(conf, file_of(text, strlen(text)), &error);
}

static void take_report(void *arg, enum rmsg_log_level level, const char *line)
{
	size_t len = strlen(reported);

	(void)arg;
	assert_in_range(level, RMSG_LOG_WARNING, RMSG_LOG_NOTICE);
	for (const char *at = line; *at; at++)
		assert_true((unsigned char)*at >= ' ');
	snprintf(reported + len, sizeof(reported) - len, "%s\n", line);
}

const char *reports(void)
{
	reported[0] = '\0';
	rmsg_conf_check(conf, take_report, NULL, NULL);
	return reported;
}

int fixture_setup(void **state __attribute__((unused)))
{
	file = memfd_create("conf", 0);
	return file < 0 || unsetenv("CEPH_ARGS") || setenv("CEPH_CONF", "/dev/null", 1);
}

int fixture_teardown(void **state __attribute__((unused)))
{
	rmsg_conf_destroy(conf);
	return close(file);
}
