set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON)
add_compile_definitions(_GNU_SOURCE)

set(rmsg_sanitizers)
if(RMSG_SANITIZE)
  set(rmsg_sanitizers -fsanitize=${RMSG_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options(${rmsg_sanitizers})
  add_link_options(-fsanitize=${RMSG_SANITIZE})
endif()

# For code that ships.
set(rmsg_warnings -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings
  -Wstrict-prototypes -Wmissing-prototypes -Wimplicit-fallthrough)
if(RMSG_WERROR)
  list(APPEND rmsg_warnings -Werror)
endif()

function(rmsg_strict target)
  target_compile_options(${target} PRIVATE ${rmsg_warnings})
endfunction()
