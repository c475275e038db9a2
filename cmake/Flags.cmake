set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
add_compile_definitions(_GNU_SOURCE)

if(RMSG_SANITIZE)
  add_compile_options(-fsanitize=${RMSG_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RMSG_SANITIZE})
endif()

# The warnings for code that ships.
function(rmsg_strict target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings
    -Wstrict-prototypes -Wmissing-prototypes -Wimplicit-fallthrough
    $<$<BOOL:${RMSG_WERROR}>:-Werror>)
endfunction()
