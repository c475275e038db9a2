rmsg_unit_test(secure_keys keys_test.c ../admin/fixture.c)
rmsg_unit_test(secure_seal seal_test.c)
rmsg_unit_test(secure_tap tap_test.c tap.c ../admin/fixture.c)
rmsg_unit_test(secure_exit exit_test.c ../admin/fixture.c)
