/* Strings: bounded copies, lists, and text from files and peers. */
#ifndef COMMON_TEXT_H
#define COMMON_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/* Copies as much as fits, always with a NUL. Returns whether all of it did. */
bool text_copy(char *to, size_t size, const char *from);

/* Compares without regard to the case of ASCII letters, whatever the locale. */
bool text_equal_nocase(const char *a, const char *b);

/* Copies `len` bytes, writing each that is not printable ASCII as \xNN. Returns `to`. */
char *text_escape(char *to, size_t size, const char *from, size_t len);

/*
 * Copies the next item of a list separated by commas, semicolons or spaces, and advances `list`.
 * Returns 1, 0 at the end, or -ENAMETOOLONG with the start of the item in `item`.
 */
int text_next_item(const char **list, char *item, size_t size);

#endif
