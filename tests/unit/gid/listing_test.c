#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/error.h"
#include "tests/unit/gid/fixture.h"

static const char show_gids[] = "DEV\tPORT\tINDEX\tGID\t\t\tIPv4\tVER\tDEV\n"
				"nic 1 0 fe80:0000:0000:0000:0000:0000:0000:0001   v2 e1\n"
				"nic 1 7 0000:0000:0000:0000:0000:ffff:0a00:0001 10.0.0.1 v2 e1.5\n"
				"hca 2 0 fe80:0000:0000:0000:0002:c903:0000:0001   v1\n"
				"n_gids_found=3\n";

static const char devinfo[] = "root@n1:~# ibv_devinfo -v\n"
			      "hca_id:\thca\n\ttransport:\tInfiniBand (0)\n"
			      "\tnode_guid:\t0002:c903:0000:0001\n"
			      "\tport:\t1\n\tstate:\tPORT_ACTIVE (4)\n\tactive_mtu:\t4096 (5)\n"
			      "\tport_lid:\t49152\n\tlink_layer:\tInfiniBand\n"
			      "\tGID[  0]:\tfe80:0000:0000:0000:0002:c903:0000:0002\n"
			      "\tGID[  1]:\tfe80:0000:0000:0000:0000:0000:0000:0000\n"
			      "\tport:\t2\n\tstate:\tPORT_DOWN (1)\n\tlink_layer:\tEthernet\n"
			      "hca_id:\tiw\n\ttransport:\tiWARP (1)\n\tport:\t1\n"
			      "\tlink_layer:\tEthernet\n\tGID[100]:\t0200:0000:0003::\n";

/* As release 1.0 wrote it, with a key from a later one. Every release must read it. */
static const char stored[] =
	"{\"format\": \"rmsg-gids\", \"version\": 1, \"later\": 0, \"devices\": [{\"name\": "
	"\"nic\","
	"\"node_guid\": \"0002:c903:0000:0001\", \"pci_address\": \"0000:3b:00.0\", \"errno\": 0,"
	"\"ifindex\": 0, \"ports\": [{\"port\": 1, \"link\": \"RoCE\", \"state\": \"active\","
	"\"lid\": null, \"mtu\": 1024, \"ifindex\": 2, \"gids\": [{\"gid_index\": 3, \"gid\":"
	"\"0000:0000:0000:0000:0000:ffff:0a00:0001\", \"address\": \"10.0.0.1\", \"roce_version\":"
	"\"v2\", \"netdev\": \"e1\", \"ifindex\": 2}]}]}], \"interfaces\": [{\"name\": \"e1\","
	"\"ifindex\": 2, \"kind\": \"physical\", \"parent\": 0, \"master\": 0, \"up\": true,"
	"\"hardware\": \"02:00:00:00:00:01\", \"addresses\": [\"10.0.0.1/24\"]}]}\n";

static void assert_rows(const char *text, const char *want)
{
	struct rmsg_inventory *inventory = fixture_parse(text);
	struct rmsg_error got = { "" };
	char row[GID_ROW_TEXT_MAX];

	for (size_t i = 0; i < inventory->row_count; i++)
		error_append(&got, "%s;", gid_format_row(&inventory->rows[i], row));
	gid_inventory_free(inventory);
	assert_string_equal(got.text, want);
}

static void assert_refused(const char *text, int err, const char *part)
{
	struct rmsg_inventory *inventory;
	struct rmsg_error error;

	assert_int_equal(rmsg_inventory_parse(text, strlen(text), &inventory, &error), err);
	assert_contains(error.text, part);
}

static void reads_show_gids(void **state)
{
	(void)state;
	assert_rows(show_gids, "hca:2 index 0, fe80::2:c903:0:1, InfiniBand;"
			       "nic:1 index 0, fe80::1, RoCE v2, on e1;"
			       "nic:1 index 7, 10.0.0.1, RoCE v2, on e1.5;");
	assert_rows("\xef\xbb\xbf> nic\xc2\xa0 1 7 ::FFFF:A00:1 \033[01;31mV1\033[m e1\r\n"
		    "# nic 1 8 ::ffff:a00:1 v2 e1\r[me@n1 ~]$",
		    "nic:1 index 7, 10.0.0.1, RoCE v1, on e1;");
	assert_rows("n_gids_found=0", "");
}

static void reads_devinfo(void **state)
{
	struct rmsg_inventory *inventory = fixture_parse(devinfo);

	(void)state;
	assert_rows(devinfo, "hca:1 index 0, fe80::2:c903:0:2, InfiniBand;"
			     "iw:1 index 100, 200:0:3::, iWARP;");
	assert_int_equal(inventory->rows[0].mtu, 4096);
	assert_choice(inventory, "device_name=0x2c90300000001:1", "ENODEV");
	assert_contains(fixture_said.text, "LID 0xc000");
	assert_choice(inventory, "device_name=hca:2", "ENETDOWN");
	gid_inventory_free(inventory);
}

static void reads_devinfo_after_grep(void **state)
{
	(void)state;
	assert_rows("GID[  0]: fe80::1, RoCE v2\nGID[  0]: fe80::2, RoCE v1\n",
		    "unnamed0:1 index 0, fe80::1, RoCE v2;unnamed1:1 index 0, fe80::2, RoCE v1;");
	assert_rows("$ ibv_devinfo -v -d nic | grep GID\nGID[  0]: fe80::1, RoCE v2\n"
		    "GID[  0]: fe80::2, RoCE v2\n",
		    "nic:1 index 0, fe80::1, RoCE v2;nic:2 index 0, fe80::2, RoCE v2;");
}

static void reads_stored_json(void **state)
{
	char text[2 * sizeof(stored)];

	(void)state;
	snprintf(text, sizeof(text), "$ rmsg gids --json\n```json\n%s```\n$ ", stored);
	assert_rows(text, "nic:1 index 3, 10.0.0.1, RoCE v2, on e1;");
	snprintf(text, sizeof(text), "%s%s", stored, stored);
	assert_refused(text, -EINVAL, "two JSON documents");
	assert_refused("{\"format\": \"rmsg-gids\", \"version\": 2}", -EINVAL, "has version 2");
	assert_refused("{\"device\": \"nic\"}", -EINVAL, "\"format\" is missing");
	assert_refused("$\n{\"format\":\n]", -EINVAL, "line 3: bad JSON");
}

static void refuses_what_it_would_misread(void **state)
{
	(void)state;
	assert_refused("", -EINVAL, "no GID is listed");
	assert_refused("hca_id: nic\nport: 1\n", -EINVAL, "ibv_devinfo with -v");
	assert_refused("\nnic 1 0 fe80:0000:00", -EINVAL, "line 2: expected a GID");
	assert_refused("nic 1 0 fe80::1 v3 e1", -EINVAL, "v1 or v2");
	assert_refused("nic 300 0 fe80::1 v2 e1", -EINVAL, "port number");
	assert_refused("nic 1 0 ::ffff:a00:1 10.0.0.2 v2 e1", -EINVAL, "10.0.0.2");
	assert_refused("nic 1 0 fe80::1 v2 e1\nnic 1 0 fe80::2 v2 e1", -EINVAL, "twice");
	assert_refused("GID[  1]: ::ffff:10.0.0.1", -EINVAL, "no RoCE version");
	assert_refused("n1: GID[  1]: fe80::1, RoCE v2", -EINVAL, "nothing before");
}

static void keeps_to_its_limits(void **state)
{
	static char text[(8 << 20) + 2];
	size_t at = 0;

	(void)state;
	for (int i = 0; i < 16384; i++)
		at += (size_t)sprintf(text + at, "nic 1 %d fe80::1 v2 e1\n", i);
	gid_inventory_free(fixture_parse(text));
	sprintf(text + at, "nic 2 0 fe80::1 v2 e1\n");
	assert_refused(text, -EFBIG, "16384 GIDs");
	memset(text, ' ', sizeof(text) - 1);
	assert_refused(text, -EFBIG, "8 MiB");
}

/* Whatever a damaged listing is read as, that must survive selection and its own JSON. */
static void damage_is_refused_or_read_consistently(void **state)
{
	const char *const samples[] = { show_gids, devinfo, stored };
	uint64_t seed = 2;

	(void)state;
	for (int round = 0; round < 3000; round++) {
		const char *sample = samples[round % 3];
		size_t len = strlen(sample);
		struct rmsg_inventory *inventory, *copy;
		char text[1024], *json;
		int err;

		memcpy(text, sample, len + 1);
		for (int i = 0; i <= round % 4; i++)
			text[unit_random(&seed) % len] = sample[unit_random(&seed) % len];
		err = rmsg_inventory_parse(text, len, &inventory, NULL);
		if (err) {
			assert_int_equal(err, -EINVAL);
			continue;
		}
		assert_true(*fixture_rank(inventory, "peer=10.0.0.9", 4));
		assert_int_equal(rmsg_inventory_to_json(inventory, &json), 0);
		copy = fixture_parse(json);
		assert_int_equal(copy->row_count, inventory->row_count);
		free(json);
		gid_inventory_free(copy);
		gid_inventory_free(inventory);
	}
}

static void record(void *arg, enum rmsg_log_level level, const char *line)
{
	(void)level;
	error_append(arg, "%s\n", line);
}

static void changes_are_told_one_a_line(void **state)
{
	struct rmsg_inventory *before = fixture_parse(show_gids);
	struct rmsg_inventory *after = fixture_parse("nic 1 0 fe80::2 v2 e1\n"
						     "nic 1 9 ::ffff:a00:1 v2 e1.5\n");
	struct rmsg_error told = { "" };

	(void)state;
	after->ports[0].state = GID_STATE_DOWN;
	assert_int_equal(gid_inventory_compare(before, after, record, &told), 5);
	assert_string_equal(told.text,
			    "device hca was removed\n"
			    "port nic:1 is now down (was unknown)\n"
			    "GID removed: nic:1 index 0, fe80::1, RoCE v2, on e1\n"
			    "GID moved from index 7: nic:1 index 9, 10.0.0.1, RoCE v2, on e1.5\n"
			    "GID added: nic:1 index 0, fe80::2, RoCE v2, on e1\n");
	gid_inventory_free(before);
	gid_inventory_free(after);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_show_gids),
		cmocka_unit_test(reads_devinfo),
		cmocka_unit_test(reads_devinfo_after_grep),
		cmocka_unit_test(reads_stored_json),
		cmocka_unit_test(refuses_what_it_would_misread),
		cmocka_unit_test(keeps_to_its_limits),
		cmocka_unit_test(damage_is_refused_or_read_consistently),
		cmocka_unit_test(changes_are_told_one_a_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
