/* Finding an option by its name, or by something like it. */
#include <errno.h>
#include <string.h>

#include <rmsg/conf.h>

#include "common/error.h"
#include "common/sized.h"
#include "common/text.h"
#include "conf/options.h"

#define RDMA_PREFIX "ms_async_rdma_"

void option_normalise(const char *name, size_t len, char normal[OPTION_NAME_MAX])
{
	bool gap = false;
	size_t at = 0;

	for (size_t i = 0; i < len && at + 2 < OPTION_NAME_MAX; i++) {
		char c = name[i];

		if (c == ' ' || c == '\t' || c == '-' || c == '_') {
			gap = at > 0;
			continue;
		}
		if (gap)
			normal[at++] = '_';
		gap = false;
		/* Not tolower(): in a Turkish locale it would spoil every I. */
		normal[at++] = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
	}
	normal[at] = '\0';
}

const struct option *option_find(const char *name)
{
	char normal[OPTION_NAME_MAX];

	if (!name)
		return NULL;
	option_normalise(name, strlen(name), normal);
	for (size_t i = 0; i < option_count; i++)
		if (!strcmp(option_table[i].name, normal))
			return &option_table[i];
	return NULL;
}

/* Levenshtein's distance. `b` is an option's name. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t row[OPTION_NAME_MAX] = { 0 };
	size_t len = strlen(b);

	for (size_t j = 0; j <= len; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= len; j++) {
			size_t replace = diagonal + (*a != b[j - 1]);

			diagonal = row[j];
			row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[len];
}

const struct option *option_nearest(const char *name, size_t *distance)
{
	const struct option *nearest = NULL;
	size_t len = strlen(name);
	size_t best = SIZE_MAX;

	*distance = SIZE_MAX;
	for (size_t i = 0; i < option_count; i++) {
		size_t edits = edit_distance(name, option_table[i].name);
		/* Part of a name, such as "gid_idx", is as good as a slip of two letters. */
		size_t score =
			len > 3 && strstr(option_table[i].name, name) ? MIN(edits, 2) : edits;

		if (score < best || (score == best && edits < *distance)) {
			nearest = &option_table[i];
			best = score;
			*distance = edits;
		}
	}
	return best <= len / 2 || !strncmp(name, RDMA_PREFIX, strlen(RDMA_PREFIX)) ? nearest : NULL;
}

int option_unknown(const char *name, struct rmsg_error *error)
{
	char normal[OPTION_NAME_MAX];
	char shown[OPTION_NAME_MAX];
	const struct option *nearest;
	size_t distance;

	option_normalise(name, strlen(name), normal);
	nearest = option_nearest(normal, &distance);
	error_write(error, "unknown option %s; ",
		    text_escape(shown, sizeof(shown), name, strlen(name)));
	if (nearest)
		error_append(error, "did you mean %s?", nearest->name);
	else
		error_append(error, "'rmsg conf help' lists the options");
	return -ENOENT;
}

bool option_seems_ours(const char *name)
{
	char normal[OPTION_NAME_MAX];
	size_t distance;

	option_normalise(name, strlen(name), normal);
	if (strncmp(normal, "ms_", 3) != 0)
		return false;
	return strstr(normal, "rdma") || (option_nearest(normal, &distance) && distance <= 2);
}

const char *rmsg_conf_option_name(size_t index)
{
	return index < option_count ? option_table[index].name : NULL;
}

int rmsg_conf_describe(const char *option, struct rmsg_conf_option *description,
		       struct rmsg_error *error)
{
	const struct option *found = option_find(option);
	struct rmsg_conf_option ours = { 0 };

	if (!found)
		return option_unknown(option ? option : "", error);
	ours.name = found->name;
	ours.group = found->group;
	ours.type = option_type_name(found);
	ours.default_value = found->fallback;
	ours.help = found->help;
	option_allowed(found, ours.allowed, sizeof(ours.allowed));
	if (sized_write(description, &ours, sizeof(ours),
			SIZED_THROUGH(struct rmsg_conf_option, allowed)))
		return error_set(error, -EINVAL, "set rmsg_conf_option.size to its sizeof");
	return 0;
}
