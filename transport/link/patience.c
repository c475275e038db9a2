#include "transport/link/patience.h"

/* In one ms_connection_ready_timeout. */
#define LOOKS 10

static void plan_look(struct patience *patience)
{
	const struct runtime *runtime = patience->loop->runtime;

	patience->shortages = runtime->shortages;
	patience->advanced = patience->working;
	loop_timer_after(patience->loop, &patience->look, runtime->settings.ready_timeout / LOOKS);
}

static void look(struct timer *timer)
{
	struct patience *patience = container_of(timer, struct patience, look);

	if (patience->advanced || patience->working ||
	    patience->shortages == patience->loop->runtime->shortages)
		plan_look(patience);
	else
		patience->give_way(patience);
}

void patience_start(struct patience *patience, struct loop *loop,
		    void (*give_way)(struct patience *patience))
{
	patience->look.fire = look;
	patience->loop = loop;
	patience->give_way = give_way;
	plan_look(patience);
}

void patience_stop(struct patience *patience)
{
	if (patience->loop)
		loop_timer_cancel(patience->loop, &patience->look);
}
