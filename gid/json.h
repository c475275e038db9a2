/* What the writer and the reader of the stored JSON agree on. docs/gid-selection.md describes it.
 */
#ifndef GID_JSON_H
#define GID_JSON_H

#define GID_JSON_FORMAT "rmsg-gids"
/* New keys need no new version: readers pass over those that they do not know. */
#define GID_JSON_VERSION 1

/* By enum netinfo_kind. */
static const char *const gid_json_kinds[] = { "physical", "bond", "vlan", "overlay" };

#endif
