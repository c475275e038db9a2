/* Key files. The scenarios run in a folder of their own, with two unlike ones: key and other. */
#ifndef TESTS_CONTRACT_KEYS_H
#define TESTS_CONTRACT_KEYS_H

void keys_begin(void);
void keys_end(void);

/* Replaces `to` in one step, as an operator would. */
void key_copy(const char *from, const char *to);

#endif
