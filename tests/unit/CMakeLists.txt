pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(unit-tests ${sources})
target_link_libraries(unit-tests PRIVATE history PkgConfig::cmocka proxy)
target_compile_definitions(unit-tests PRIVATE SOURCE_ROOT="${PROJECT_SOURCE_DIR}")

add_executable(print-tables ../support/print_tables.c)
target_link_libraries(print-tables PRIVATE audit)
