#include "tests/contract/scenarios/scenario.h"

const struct scenario *const scenario_groups[] = {
	message_scenarios, policy_scenarios,   race_scenarios,	dialling_scenarios,
	closing_scenarios, pressure_scenarios, fault_scenarios, region_scenarios,
	request_scenarios, timer_scenarios,    key_scenarios,	NULL,
};
