pkg_check_modules(DOCTOR_MNL REQUIRED IMPORTED_TARGET libmnl)
set(tools ${PROJECT_SOURCE_DIR}/tools)
rmsg_unit_test(doctor doctor_test.c
  ${tools}/cli_output.c ${tools}/doctor/facts.c ${tools}/doctor/network.c ${tools}/doctor/wire.c)
target_include_directories(test_doctor PRIVATE ${tools})
target_link_libraries(test_doctor PRIVATE PkgConfig::DOCTOR_MNL m)

add_executable(test_mtu_cap mtu_cap_test.c ${PROJECT_SOURCE_DIR}/tests/sim/test_fabrics_rig.c)
target_compile_options(test_mtu_cap PRIVATE -Wall)
target_link_libraries(test_mtu_cap PRIVATE rmsg_sim PkgConfig::CMOCKA)
add_test(NAME sim.mtu_cap COMMAND test_mtu_cap)
set_tests_properties(sim.mtu_cap PROPERTIES LABELS sim TIMEOUT 300)
