rmsg_unit_test(common_ip ip_test.c)
rmsg_unit_test(common_text text_test.c)
rmsg_unit_test(common_sized sized_test.c)
