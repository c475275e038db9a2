/* The readers of saved listings. Each fills an empty inventory, and gives 0 or a negative errno. */
#ifndef GID_LISTING_H
#define GID_LISTING_H

#include "gid/model.h"

/* show_gids and ibv_devinfo. `text` ends in a NUL, and is overwritten. */
int gid_read_text(struct rmsg_inventory *inventory, char *text, struct rmsg_error *error);
/* `used` is how far the document reaches. */
int gid_read_json(struct rmsg_inventory *inventory, const char *text, size_t *used,
		  struct rmsg_error *error);

/* -EFBIG once the inventory is too large. Readers call it as they go, which bounds their time. */
int gid_check_limits(const struct rmsg_inventory *inventory, struct rmsg_error *error);

#endif
