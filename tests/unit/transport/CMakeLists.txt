rmsg_unit_test(wire wire_test.c)
rmsg_unit_test(session session_test.c)
rmsg_unit_test(timing timing_test.c)
rmsg_unit_test(throttle throttle_test.c)
