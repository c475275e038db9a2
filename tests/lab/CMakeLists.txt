add_executable(lab_cycles cycles.c)
target_link_libraries(lab_cycles PRIVATE rmsg_static Threads::Threads)
rmsg_strict(lab_cycles)

# rmsg_lab_test(NAME ARG...): one boot of the guest; the arguments are those of ./run.
function(rmsg_lab_test name)
  add_test(NAME lab.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run --build ${PROJECT_BINARY_DIR} ${ARGN})
  set_tests_properties(lab.${name} PROPERTIES LABELS lab RUN_SERIAL ON TIMEOUT 1500)
endfunction()

if(RMSG_SANITIZE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS sanitized.list)
  file(STRINGS sanitized.list cases REGEX "^[a-z]")
  rmsg_lab_test(sanitized ${cases})
  return()
endif()

file(GLOB groups CONFIGURE_DEPENDS cases/*.sh)
foreach(file ${groups})
  get_filename_component(group ${file} NAME_WE)
  rmsg_lab_test(${group} ${group})
endforeach()

# Linux 6.12 tears a QP down differently. Status 77 says that apt does not offer it.
rmsg_lab_test(cycles-6.12 --kernel 6.12 cycles)
set_tests_properties(lab.cycles-6.12 PROPERTIES SKIP_RETURN_CODE 77)

# The demo runs build/rmsg, and fails unless its story happens.
if(PROJECT_BINARY_DIR STREQUAL "${PROJECT_SOURCE_DIR}/build")
  add_test(NAME lab.demo COMMAND ${PROJECT_SOURCE_DIR}/scripts/demo --guest --no-build)
  set_tests_properties(lab.demo PROPERTIES LABELS lab RUN_SERIAL ON TIMEOUT 900)
endif()
