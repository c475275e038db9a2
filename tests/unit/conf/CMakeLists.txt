rmsg_unit_test(conf_values values_test.c fixture.c)
rmsg_unit_test(conf_file file_test.c fixture.c)
rmsg_unit_test(conf_rules rules_test.c fixture.c)
rmsg_unit_test(conf_profiles profiles_test.c fixture.c)
rmsg_unit_test(conf_memory memory_test.c fixture.c)
target_link_options(test_conf_memory
  PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup)
