cmake_minimum_required(VERSION 3.19)
project(agentrt VERSION 0.2.0 DESCRIPTION "OCI container runtime that hardens every container" LANGUAGES C)

option(AGENTRT_TESTS "Build the unit tests" OFF)
option(AGENTRT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(AGENTRT_FUZZ "Build the fuzz targets for libFuzzer, which needs Clang" OFF)
option(AGENTRT_STATIC "Link the libraries of every start statically, which makes it faster" ON)
option(AGENTRT_LLHTTP "Parse HTTP with llhttp where it is installed, and not with http-parser" ON)
option(AGENTRT_WERROR "Treat warnings as errors" OFF)
set(AGENTRT_COVERAGE "" CACHE PATH "Count the lines that run, in this folder, which needs Clang")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(CheckPIESupported)
include(GNUInstallDirs)
check_pie_supported()

# GNU C defines `linux` as 1, and the OCI config has a member of that name.
add_compile_options(-Ulinux -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -fstack-protector-strong -fstack-clash-protection
                    -ffunction-sections -fdata-sections)
add_compile_definitions(_GNU_SOURCE AGENTRT_VERSION="${PROJECT_VERSION}")
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections,--build-id)
if(AGENTRT_WERROR)
  add_compile_options(-Werror)
endif()
if(AGENTRT_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(AGENTRT_SANITIZE)
  add_compile_options(-g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(AGENTRT_SANITIZE)
  add_link_options(-fsanitize=address,undefined)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()
if(AGENTRT_SANITIZE OR AGENTRT_COVERAGE)
  add_compile_definitions(AGENTRT_INSTRUMENTED)
endif()
# Always defined, so that the linter knows how it is compiled.
add_library(coverage OBJECT EXCLUDE_FROM_ALL tests/support/coverage.c)
target_compile_definitions(coverage PRIVATE PROFILE_FOLDER="${AGENTRT_COVERAGE}")
if(AGENTRT_COVERAGE)
  add_compile_options(-O0 -U_FORTIFY_SOURCE -fprofile-instr-generate -fcoverage-mapping -fprofile-update=atomic
                      "SHELL:-mllvm -runtime-counter-relocation")
  link_libraries(-fprofile-instr-generate coverage)
endif()

include(contrib/package/libraries.cmake)

# A layer is a library of the sources in some folders. It sees its own headers and those of the
# layers it links, and no others, so an include against the order fails to compile. EXCEPT matches
# sources below those folders that belong to other layers.
function(add_layer name)
  cmake_parse_arguments(LAYER "" "EXCEPT" "FOLDERS;USES" ${ARGN})
  set(headers ${PROJECT_BINARY_DIR}/layers/${name})
  foreach(folder ${LAYER_FOLDERS})
    file(GLOB_RECURSE found CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
    list(FILTER found EXCLUDE REGEX "/main\\.c$")
    if(LAYER_EXCEPT)
      list(FILTER found EXCLUDE REGEX ${LAYER_EXCEPT})
    endif()
    list(APPEND sources ${found})
    get_filename_component(parent ${headers}/${folder} DIRECTORY)
    file(MAKE_DIRECTORY ${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${headers}/${folder} SYMBOLIC)
  endforeach()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${headers})
  target_link_libraries(${name} PUBLIC ${LAYER_USES})
endfunction()

add_layer(specs FOLDERS specs USES PkgConfig::yajl ${CMAKE_DL_LIBS})
add_layer(audit FOLDERS runtime/audit USES specs hash_library)
add_layer(container
          FOLDERS libcontainer/cgroup libcontainer/disk libcontainer/launch libcontainer/net libcontainer/ns
                  libcontainer/process libcontainer/rootfs libcontainer/security
          USES specs PkgConfig::libseccomp PkgConfig::libcap)
add_layer(state FOLDERS runtime/state USES container)
add_layer(checkpoint FOLDERS runtime/checkpoint USES state)
add_layer(watch FOLDERS runtime/watch EXCEPT "\\.bpf\\.c$" USES container)
include(runtime/watch/hooks.cmake)
add_layer(plan FOLDERS runtime/plan runtime/isolation EXCEPT "/isolation/[a-z]+/(launcher|guest|wire)/"
          USES audit checkpoint git network watch)
add_layer(control FOLDERS runtime/control USES container)
add_layer(git FOLDERS runtime/git USES control)
add_layer(network FOLDERS runtime/network USES state control)
add_layer(supervisor FOLDERS runtime/supervisor USES network plan)
add_layer(proxy FOLDERS runtime/proxy USES network http_library PkgConfig::libcares PkgConfig::libnghttp2
          PkgConfig::openssl)
add_layer(lifecycle FOLDERS runtime/lifecycle USES network plan workspace)
add_layer(history FOLDERS runtime/history USES lifecycle setup)
add_layer(commands FOLDERS cmd/cli cmd/oci USES lifecycle)
add_layer(setup FOLDERS runtime/setup USES lifecycle)
add_layer(metrics FOLDERS runtime/metrics USES plan)
add_layer(workspace FOLDERS runtime/workspace USES plan)
add_layer(sandbox FOLDERS runtime/sandbox USES lifecycle workspace ${resolv_ARCHIVE})
add_layer(own_commands FOLDERS cmd/agentrt USES commands history metrics sandbox setup)

# These run in a tier's outer root, or under its kernel. The agentrt program links none of them.
add_layer(wire FOLDERS runtime/isolation/microvm/wire USES plan)
add_layer(launchers
          FOLDERS runtime/isolation/gvisor/launcher runtime/isolation/microvm/launcher runtime/isolation/wasm/launcher
          USES wire)
add_layer(guest FOLDERS runtime/isolation/microvm/guest USES wire network)

# Helper programs are found relative to the binary, so an installation can be moved.
set(HELPER_DIR ${CMAKE_INSTALL_LIBEXECDIR}/agentrt)
file(RELATIVE_PATH helpers_from_binary ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/agentrt)
target_compile_definitions(state PRIVATE HELPERS_FROM_BINARY="${helpers_from_binary}")

add_executable(agentrt cmd/agentrt/main.c)
target_link_libraries(agentrt PRIVATE own_commands)

add_executable(agentrt-proxy cmd/proxy/main.c)
target_link_libraries(agentrt-proxy PRIVATE proxy)

add_executable(agentrt-broker cmd/broker/main.c)
target_link_libraries(agentrt-broker PRIVATE proxy)

add_executable(agentrt-supervisor cmd/supervisor/main.c)
target_link_libraries(agentrt-supervisor PRIVATE supervisor)
if(has_archives AND AGENTRT_STATIC)
  link_statically(agentrt-supervisor)
endif()

# It runs inside any image, so it is static, and no sanitizer can be.
add_executable(agentrt-init cmd/init/main.c cmd/init/exec_reaper.c cmd/init/hold.c cmd/init/program.c
                            cmd/init/tool.c cmd/init/tool_files.c)
target_include_directories(agentrt-init PRIVATE ${PROJECT_SOURCE_DIR})
link_statically(agentrt-init)

add_executable(agentrt-wasm cmd/wasm/main.c)
target_link_libraries(agentrt-wasm PRIVATE launchers)
# It is found and installed as the programs are.
add_library(agentrt-wasm.so MODULE cmd/wasm/preload.c)
target_include_directories(agentrt-wasm.so PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(agentrt-wasm.so PROPERTIES PREFIX "" SUFFIX "")
set(CMAKE_INSTALL_SO_NO_EXE OFF)

add_executable(agentrt-microvm cmd/microvm/main.c)
target_link_libraries(agentrt-microvm PRIVATE launchers)

add_executable(agentrt-gvisor cmd/gvisor/main.c)
target_link_libraries(agentrt-gvisor PRIVATE launchers)

add_executable(agentrt-gvisor-guest cmd/gvisor-guest/main.c)
target_include_directories(agentrt-gvisor-guest PRIVATE $<TARGET_PROPERTY:plan,INCLUDE_DIRECTORIES>)
link_statically(agentrt-gvisor-guest)

add_executable(bare-runtime cmd/bare-runtime/main.c)
target_link_libraries(bare-runtime PRIVATE commands)

# Every program that helper_find looks for. bare-runtime is never installed.
set(HELPER_PROGRAMS agentrt-broker agentrt-init agentrt-proxy agentrt-supervisor agentrt-wasm agentrt-wasm.so)
list(APPEND HELPER_PROGRAMS agentrt-microvm)
# A microVM's init has no libraries to load. Without it that tier is refused.
if(has_archives)
  add_executable(agentrt-guest cmd/guest/main.c cmd/archive/no_libraries.c)
  target_link_libraries(agentrt-guest PRIVATE guest)
  link_statically(agentrt-guest)
  list(APPEND HELPER_PROGRAMS agentrt-guest)
elseif(NOT AGENTRT_SANITIZE)
  message(WARNING "The microVM tier is left out: its init needs libyajl_s.a, libseccomp.a, libcap.a and libmd.a. "
                  "The self-contained archive has it; see docs/guides/install.md.")
endif()
list(APPEND HELPER_PROGRAMS agentrt-gvisor agentrt-gvisor-guest)
list(JOIN HELPER_PROGRAMS " " helper_names)
target_compile_definitions(setup PRIVATE HELPER_PROGRAMS="${helper_names}")
install(TARGETS agentrt)
install(PROGRAMS contrib/agentrt-prepare-microvm TYPE BIN)
install(TARGETS ${HELPER_PROGRAMS} DESTINATION ${HELPER_DIR})
include(contrib/package/packages.cmake)
include(contrib/package/archive.cmake)

if(AGENTRT_SANITIZE)
  foreach(program agentrt bare-runtime agentrt-broker agentrt-proxy agentrt-supervisor)
    target_sources(${program} PRIVATE tests/support/sanitizer.c)
  endforeach()
endif()

if(AGENTRT_TESTS)
  add_subdirectory(tests/unit)
  add_subdirectory(tests/faults)
  add_subdirectory(tests/fuzz)
endif()
