/* The lines of a ceph.conf. This knows no option. */
#ifndef CONF_SYNTAX_H
#define CONF_SYNTAX_H

#include <stddef.h>
#include <stdint.h>

enum syntax_kind {
	SYNTAX_END,
	SYNTAX_SECTION,
	SYNTAX_PAIR,
	SYNTAX_BAD,
};

struct syntax {
	char *at;
	uint32_t line;
};

/* The strings are written over the text that they came from. */
struct syntax_item {
	uint32_t line;
	/* A section's name, a key, or the start of a bad line. */
	char *name;
	char *value;
	/* Why the line is bad. On a pair, it is the value that is bad. */
	const char *fault;
};

/* `text` has `len` bytes, none of them NUL, and room for one more. */
void syntax_start(struct syntax *syntax, char *text, size_t len);

/* Stop at SYNTAX_END or SYNTAX_BAD. */
enum syntax_kind syntax_next(struct syntax *syntax, struct syntax_item *item);

#endif
