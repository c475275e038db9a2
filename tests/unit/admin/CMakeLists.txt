foreach(name socket commands live)
  rmsg_unit_test(admin_${name} ${name}_test.c fixture.c)
  set_tests_properties(unit.admin_${name} PROPERTIES LABELS "unit;threads")
endforeach()
