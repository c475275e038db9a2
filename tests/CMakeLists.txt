pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Unlike rmsg_static, this archive leaves the internal symbols in reach.
add_library(rmsg_internal STATIC $<TARGET_OBJECTS:rmsg_core> $<TARGET_OBJECTS:rmsg_host>)
target_include_directories(rmsg_internal PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(rmsg_internal PRIVATE ${rmsg_dependencies})

# rmsg_unit_test(NAME SOURCE...): a cmocka program that may use the library's internal headers.
function(rmsg_unit_test name)
  add_executable(test_${name} ${ARGN})
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(test_${name} PRIVATE -Wall)
  target_link_libraries(test_${name} PRIVATE rmsg_internal PkgConfig::RMSG_CORE PkgConfig::CMOCKA)
  add_test(NAME unit.${name} COMMAND test_${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(unit.${name} PROPERTIES LABELS unit TIMEOUT 120)
endfunction()

# contract_test(NAME COMMAND...): scenarios on the contract suite's stage.
function(contract_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS contract TIMEOUT 600)
endfunction()

# Each folder with a CMakeLists.txt is a suite.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt unit/*/CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
