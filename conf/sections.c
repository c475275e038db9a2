/* Which of a file's lines apply to an entity. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "conf/store.h"
#include "conf/syntax.h"

enum rank {
	RANK_FOREIGN,
	RANK_GLOBAL,
	RANK_TYPE,
	RANK_ENTITY,
};

/* The best line so far for one option. */
struct winner {
	enum rank rank;
	uint32_t line;
	const char *value;
};

struct reader {
	struct rmsg_conf *conf;
	struct conf_place place;
	enum rank rank;
	/* The section's name, while it is of no known type and we have yet to say so. */
	const char *strange;
	struct winner *winners;
	struct rmsg_error *error;
};

/* "osd . 3" and "osd 3" are both "osd.3". */
static void mend_section_name(char *name)
{
	char *out = name;

	for (const char *in = name; *in;) {
		size_t gap = strspn(in, ". \t");

		if (gap) {
			in += gap;
			*out++ = '.';
		} else {
			*out++ = *in++;
		}
	}
	*out = '\0';
}

static void copy_type(char type[CONF_NAME_MAX], const char *name)
{
	text_copy(type, CONF_NAME_MAX, name);
	type[strcspn(type, ".")] = '\0';
}

static void enter_section(struct reader *reader, char *name)
{
	static const char *const known[] = { "osd", "mon", "mds", "mgr", "client", "auth" };
	char our_type[CONF_NAME_MAX];
	char type[CONF_NAME_MAX];
	bool exact = text_equal_nocase(name, reader->conf->entity);

	mend_section_name(name);
	copy_type(our_type, reader->conf->entity);
	copy_type(type, name);
	if (exact || text_equal_nocase(name, reader->conf->entity))
		reader->rank = RANK_ENTITY;
	else if (text_equal_nocase(name, our_type))
		reader->rank = RANK_TYPE;
	else
		reader->rank = text_equal_nocase(name, "global") ? RANK_GLOBAL : RANK_FOREIGN;

	reader->strange = reader->rank || text_equal_nocase(type, our_type) ? NULL : name;
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (text_equal_nocase(type, known[i]))
			reader->strange = NULL;
}

static int warn_strange_section(struct reader *reader, const struct option *option)
{
	struct rmsg_error line;
	char shown[80];

	conf_write_place(&line, &reader->place);
	error_append(&line,
		     "%s is in [%s], which is not [global] or a Ceph type such as [osd] or "
		     "[osd.3], so it does not apply",
		     option->name,
		     text_escape(shown, sizeof(shown), reader->strange, strlen(reader->strange)));
	reader->strange = NULL;
	return conf_warn(reader->conf, line.text);
}

/* One entity's mistake must not stop every daemon that shares the file. */
static int keep_foreign_error(struct rmsg_conf *conf, struct rmsg_error *why)
{
	if (!conf->foreign_error)
		conf->foreign_error = strdup(why->text);
	error_append(why, " (in a section that %s does not use)", conf->entity);
	return conf->foreign_error ? conf_warn(conf, why->text) : -ENOMEM;
}

static int check_pair(struct reader *reader, const struct option *option,
		      const struct syntax_item *item)
{
	struct rmsg_error why;
	int err = -EINVAL;

	if (item->fault) {
		conf_write_place(&why, &reader->place);
		error_append(&why, "%s: %s", option->name, item->fault);
	} else if (strchr(item->value, '$')) {
		/* Its variables have their values only for the entity that ends up using it. */
		return 0;
	} else {
		err = conf_validate(reader->conf, option, item->value, &reader->place, &why);
	}
	if (err != -EINVAL)
		return err;
	if (reader->rank == RANK_FOREIGN)
		return keep_foreign_error(reader->conf, &why);
	return error_set(reader->error, -EINVAL, "%s", why.text);
}

static int take_pair(struct reader *reader, const struct syntax_item *item)
{
	const struct option *option = option_find(item->name);
	struct winner *winner;
	int err;

	if (!option)
		return conf_warn_unknown(reader->conf, item->name, &reader->place);
	err = check_pair(reader, option, item);
	if (!err && reader->strange)
		err = warn_strange_section(reader, option);
	winner = &reader->winners[option - option_table];
	if (!err && reader->rank != RANK_FOREIGN && reader->rank >= winner->rank)
		*winner = (struct winner){ reader->rank, item->line, item->value };
	return err;
}

static int refuse_line(struct reader *reader, const struct syntax_item *item)
{
	char shown[80];

	conf_write_place(reader->error, &reader->place);
	error_append(reader->error, "cannot read '%s': %s",
		     text_escape(shown, sizeof(shown), item->name, strlen(item->name)),
		     item->fault);
	return -EINVAL;
}

static int read_lines(struct reader *reader, struct syntax *syntax)
{
	struct syntax_item item;
	enum syntax_kind kind;
	int err = 0;

	while (!err && (kind = syntax_next(syntax, &item)) != SYNTAX_END) {
		reader->place.line = item.line;
		if (kind == SYNTAX_SECTION)
			enter_section(reader, item.name);
		else
			err = kind == SYNTAX_PAIR ? take_pair(reader, &item) :
						    refuse_line(reader, &item);
	}
	return err;
}

static int assign_winners(struct reader *reader, bool variables)
{
	int err = 0;

	for (size_t i = 0; !err && i < option_count; i++) {
		const struct winner *winner = &reader->winners[i];

		if (!winner->value || option_table[i].variable != variables)
			continue;
		reader->place.line = winner->line;
		err = conf_assign(reader->conf, &option_table[i], winner->value, &reader->place,
				  reader->error);
	}
	return err;
}

int conf_read_text(struct rmsg_conf *conf, const char *path, char *text, size_t len,
		   struct rmsg_error *error)
{
	struct reader reader = {
		.conf = conf,
		.place = { .source = RMSG_CONF_FILE, .file = path },
		.rank = RANK_GLOBAL,
		.error = error,
	};
	struct syntax syntax;
	int err;

	if (memchr(text, '\0', len))
		return error_set(
			error, -EINVAL,
			"%s holds a NUL byte, so it is not a ceph.conf; save it as UTF-8 text",
			path);
	reader.winners = calloc(option_count, sizeof(*reader.winners));
	if (!reader.winners)
		return conf_no_memory(error);
	syntax_start(&syntax, text, len);
	err = read_lines(&reader, &syntax);
	if (!err)
		err = assign_winners(&reader, true);
	if (!err)
		err = assign_winners(&reader, false);
	free(reader.winners);
	conf_derive(conf);
	return err == -ENOMEM ? conf_no_memory(error) : err;
}
