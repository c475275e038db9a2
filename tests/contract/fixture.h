/* For tests of single calls: a context and a messenger, of which nothing has been started. */
#ifndef TESTS_CONTRACT_FIXTURE_H
#define TESTS_CONTRACT_FIXTURE_H

#include <semaphore.h>

#include <rmsg/rmsg.h>

#include "tests/unit/unit.h"

#define assert_code(call, code) assert_int_equal(call, code)
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

extern struct rmsg_context *context;
extern struct rmsg_messenger *messenger;
extern struct rmsg_error error;
/* Each message's callback tries to destroy the context, keeps the result, and posts `called`. */
extern sem_t called;
extern int code_in_callback;

extern const struct rmsg_messenger_attr messenger_attr;
extern const struct rmsg_peer oneself;
extern const struct rmsg_outgoing empty;

int set_up(void **state);
int tear_down(void **state);
/* Another like the fixture's, with one option more. */
struct rmsg_context *create_context(const char *option, const char *value);
/* To itself. NULL on failure, so that a forked child can call it. */
struct rmsg_connection *start_and_connect(void);
bool was_called(void);
bool carries_a_message(struct rmsg_connection *connection);
void never_called(void *arg, struct rmsg_connection *connection);

#endif
