/* Reading facts from this host or from a saved tree, and saving them. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "doctor/facts.h"

#define TEXT_MAX (8U << 20)
/* For a sysctl the kernel allocates as much as is asked for, and refuses megabytes. */
#define READ_MAX 4096U
#define INVENTORY "rmsg/gids.json"

/* Each list ends with NULL. */
static const char *const of_any_host[] = {
	"sys/class/infiniband/*/{node_desc,ports/*/rate}",
	"sys/class/net/*/mtu",
	"sys/class/net/*/queues/tx-*/traffic_class",
	"sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor",
	"sys/devices/system/{cpu,node}/online",
	"sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages",
	"proc/self/{limits,status}",
	"proc/sys/net/ipv4/conf/*/arp_{announce,filter,ignore}",
	NULL,
};

static const char *const of_a_saved_tree[] = { INVENTORY, "rmsg/dev", "rmsg/net/*/*", NULL };

static const char *const in_place_of_an_inventory[] = {
	DEVICES "/*/node_{guid,type}",
	DEVICES "/*/ports/*/{lid,link_layer,state,gids/*,gid_attrs/ndevs/*,gid_attrs/types/*}",
	"sys/class/net/*/{uevent,lower_*/mtu}",
	"proc/net/vlan/*",
	NULL,
};

struct tree {
	struct facts *facts;
	/* Without a final slash, so this host's is "". */
	char root[PATH_MAX];
	/* The root is a copy of /sys, not of /. */
	bool is_sys;
};

/* How much of the front of a fact's path is not in the tree. */
static size_t implied(const struct tree *tree, const char *path)
{
	return tree->is_sys && !strncmp(path, "sys/", 4) ? 4 : 0;
}

/* Gives each match of `pattern` to `take`, as a file name and as a fact's path. */
static void each_match(struct tree *tree, const char *pattern,
		       void (*take)(struct tree *tree, const char *file, const char *path))
{
	char whole[2 * PATH_MAX + FACT_PATH_MAX], *at = whole;
	size_t skipped = implied(tree, pattern);
	glob_t found = { 0 };

	for (const char *from = tree->root; *from; *at++ = *from++)
		if (strchr("\\*?[]{},", *from))
			*at++ = '\\';
	snprintf(at, FACT_PATH_MAX, "/%s", pattern + skipped);
	if (!glob(whole, GLOB_BRACE, NULL, &found)) {
		for (size_t i = 0; i < found.gl_pathc; i++) {
			snprintf(whole, FACT_PATH_MAX, "%.*s%s", (int)skipped, pattern,
				 found.gl_pathv[i] + strlen(tree->root) + 1);
			take(tree, found.gl_pathv[i], whole);
		}
	}
	globfree(&found);
}

static void take_text(struct tree *tree, const char *file, const char *path)
{
	/* A FIFO in a tree must not hang us, nor a link to /dev/zero fill our memory. */
	int fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	char *text = fd >= 0 ? malloc(TEXT_MAX + 1) : NULL;
	ssize_t got = -1;
	size_t len = 0;

	while (text && (got = read(fd, text + len, MIN(TEXT_MAX - len, READ_MAX))) > 0)
		len += (size_t)got;
	if (!got) {
		text[len - (len && text[len - 1] == '\n')] = '\0';
		fact_set(tree->facts, text, "%s", path);
	}
	free(text);
	if (fd >= 0)
		close(fd);
}

static void take_all(struct tree *tree, const char *const *patterns)
{
	for (; *patterns; patterns++)
		each_match(tree, *patterns, take_text);
}

/* Reads the PCI attributes of the hardware and of each bridge above it. */
static void take_hardware(struct tree *tree, const char *hardware)
{
	char pattern[FACT_PATH_MAX];

	for (size_t len = strlen(hardware); len; len--) {
		if (hardware[len] && hardware[len] != '/')
			continue;
		snprintf(
			pattern, sizeof(pattern),
			"%.*s/{{current,max}_link_{speed,width},{,physfn/}numa_node,local_cpulist}",
			(int)len, hardware);
		each_match(tree, pattern, take_text);
	}
}

static void take_device(struct tree *tree, const char *file, const char *path)
{
	char link[PATH_MAX], target[PATH_MAX], hardware[FACT_PATH_MAX / 2] = "";
	size_t len = strlen(tree->root);

	snprintf(link, sizeof(link), "%s/device", file);
	/* A link that leaves a saved tree leads to this host's hardware, not that host's. */
	if (realpath(link, target) && !strncmp(target, tree->root, len) && target[len] == '/')
		snprintf(hardware, sizeof(hardware), "%s%s", tree->is_sys ? "sys/" : "",
			 target + len + 1);
	json_object_set_new(tree->facts->devices, strrchr(path, '/') + 1,
			    cli_json_string(hardware));
	take_hardware(tree, hardware);
}

static void take_node(struct tree *tree, const char *file, const char *path)
{
	char list[4096];

	if (access(file, R_OK | W_OK))
		return;
	snprintf(list, sizeof(list), "%s%s ", fact(tree->facts, "rmsg/dev"),
		 strrchr(path, '/') + 1);
	fact_set(tree->facts, list, "rmsg/dev");
}

static int read_host(struct tree *tree)
{
	struct rmsg_error error;

	if (rmsg_inventory_read_host(&tree->facts->inventory, &error))
		return cli_fail(CLI_FAILED, "%s", error.text);
	fact_set(tree->facts, "", "rmsg/dev");
	each_match(tree, "dev/infiniband/*", take_node);
	return CLI_OK;
}

static int read_saved(struct tree *tree)
{
	struct facts *facts = tree->facts;
	struct rmsg_error error = { "out of memory" };
	char *pieced = NULL;
	const char *text;
	bool good;

	take_all(tree, of_a_saved_tree);
	text = fact(facts, INVENTORY);
	if (!text) {
		facts->sysfs_only = true;
		take_all(tree, in_place_of_an_inventory);
		text = pieced = sysfs_inventory(facts);
	}
	good = text && !rmsg_inventory_parse(text, strlen(text), &facts->inventory, &error);
	free(pieced);
	if (good)
		return CLI_OK;
	return cli_fail(CLI_USAGE, "--sysfs %s: %s: %s", tree->root,
			facts->sysfs_only ? DEVICES : INVENTORY, error.text);
}

static int read_interfaces(struct facts *facts)
{
	json_t *document;
	char *text;

	if (rmsg_inventory_to_json(facts->inventory, &text))
		return cli_fail(CLI_FAILED, "out of memory");
	fact_set(facts, text, INVENTORY);
	document = json_loads(text, 0, NULL);
	facts->interfaces = json_incref(json_object_get(document, "interfaces"));
	json_decref(document);
	free(text);
	return facts->interfaces ? CLI_OK : cli_fail(CLI_FAILED, "out of memory");
}

static bool has_folder(const struct tree *tree, const char *name)
{
	char path[PATH_MAX + 8];

	snprintf(path, sizeof(path), "%s/%s/", tree->root, name);
	return !access(path, X_OK);
}

static int open_tree(struct tree *tree, const char *root)
{
	if (!realpath(root, tree->root))
		return cli_fail(CLI_USAGE, "--sysfs %s: %s", root, strerror(errno));
	if (!strcmp(tree->root, "/"))
		tree->root[0] = '\0';
	tree->is_sys = has_folder(tree, "class");
	if (tree->is_sys || has_folder(tree, "sys") || has_folder(tree, "rmsg"))
		return CLI_OK;
	return cli_fail(CLI_USAGE,
			"--sysfs %s: it holds no sys/ or class/, so it is no saved tree; make one "
			"with 'rmsg doctor --save DIR'",
			root);
}

int facts_gather(struct facts *facts, const char *root)
{
	struct tree tree = { .facts = facts };
	int status = root ? open_tree(&tree, root) : CLI_OK;

	*facts = (struct facts){ .texts = json_object(), .devices = json_object(), .live = !root };
	if (status)
		return status;
	if (!facts->texts || !facts->devices)
		return cli_fail(CLI_FAILED, "out of memory");
	take_all(&tree, of_any_host);
	each_match(&tree, DEVICES "/*", take_device);
	status = root ? read_saved(&tree) : read_host(&tree);
	if (!status)
		status = read_interfaces(facts);
	if (!status && !root)
		network_gather(facts);
	return status;
}

/* Joins the two into `file`, and makes the folders that lead to it. */
static bool make_way(char file[PATH_MAX], const char *root, const char *path)
{
	if (snprintf(file, PATH_MAX, "%s/%s", root, path) >= PATH_MAX) {
		errno = ENAMETOOLONG;
		return false;
	}
	for (char *slash = file; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdir(file, 0777) && errno != EEXIST)
			return false;
	}
	return true;
}

static bool save_text(const char *root, const char *path, const char *text)
{
	char file[PATH_MAX];
	FILE *out = make_way(file, root, path) ? fopen(file, "wxe") : NULL;
	bool written = out && fprintf(out, "%s\n", text) >= 0;

	return out && !fclose(out) && written;
}

static bool save_device(const char *root, const char *name, const char *hardware)
{
	char path[FACT_PATH_MAX], file[PATH_MAX];

	snprintf(path, sizeof(path), "%s/", hardware);
	if (!make_way(file, root, path))
		return false;
	snprintf(path, sizeof(path), DEVICES "/%s/device", name);
	if (!make_way(file, root, path))
		return false;
	if (strncmp(hardware, "sys/", 4) != 0)
		return true;
	/* Within sys/, as the kernel's own link is, so that sys/ can be moved alone. */
	snprintf(path, sizeof(path), "../../../%s", hardware + 4);
	return !symlink(path, file);
}

static bool holds_files(const char *root)
{
	DIR *folder = opendir(root);
	int entries = 0;

	while (folder && readdir(folder))
		entries++;
	if (folder)
		closedir(folder);
	return entries > 2;
}

int facts_save(const struct facts *facts, const char *root)
{
	bool good = true;
	const char *key;
	json_t *value;

	if (!*root || holds_files(root))
		return cli_fail(CLI_USAGE, "--save '%s': name a new or empty folder", root);
	json_object_foreach(facts->texts, key, value)
		good = good && save_text(root, key, json_string_value(value));
	json_object_foreach(facts->devices, key, value)
		good = good && save_device(root, key, json_string_value(value));
	return good ? CLI_OK : cli_fail(CLI_FAILED, "--save %s: %s", root, strerror(errno));
}
