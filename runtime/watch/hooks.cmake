# Compiles hooks.bpf.c for the kernel. attach.c holds the result, and loads libbpf only when a profile has `watch`.

pkg_check_modules(libbpf libbpf>=1.0)
find_program(BPF_COMPILER clang)
if(NOT libbpf_FOUND OR NOT BPF_COMPILER)
  message(WARNING "The policy key watch will be refused: it needs Clang and libbpf 1.0 or later.")
  return()
endif()

set(object ${PROJECT_BINARY_DIR}/hooks.bpf.o)
# For this target Clang does not know where the kernel's headers are.
set(headers ${libbpf_INCLUDE_DIRS} ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM headers PREPEND -idirafter)
# libbpf needs the types that -g describes.
add_custom_command(OUTPUT ${object}
  COMMAND ${BPF_COMPILER} -target bpf -O2 -g -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=.
          -Wall -Wextra -Wconversion $<$<BOOL:${AGENTRT_WERROR}>:-Werror> ${headers}
          -c ${CMAKE_CURRENT_LIST_DIR}/hooks.bpf.c -o ${object}
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/hooks.bpf.c ${CMAKE_CURRENT_LIST_DIR}/kernel.bpf.h ${CMAKE_CURRENT_LIST_DIR}/records.h
  COMMAND_EXPAND_LISTS VERBATIM)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/attach.c PROPERTIES OBJECT_DEPENDS ${object})
target_compile_definitions(watch PRIVATE WATCH_OBJECT="${object}")
target_include_directories(watch SYSTEM PRIVATE ${libbpf_INCLUDE_DIRS})
