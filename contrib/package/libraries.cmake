# Finds the libraries, and says how each program links them.

find_package(PkgConfig REQUIRED)
pkg_check_modules(yajl IMPORTED_TARGET yajl)
if(NOT yajl_FOUND)
  message(FATAL_ERROR "yajl is missing. Run contrib/install-packages, or see \"Where a library is missing\" in "
                      "docs/reference/installation.md if your system has no such package, as RHEL 10 has not.")
endif()
foreach(library libseccomp libcap libcares libnghttp2 openssl)
  pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()
# These are loaded by the runs that need them, so only their headers are used here.
pkg_check_modules(loaded_later REQUIRED libarchive libselinux libsystemd libmicrohttpd libmnl libnftnl libpsl yaml-0.1)
pkg_check_modules(libgit2 REQUIRED libgit2>=1.1)
include_directories(SYSTEM ${loaded_later_INCLUDE_DIRS} ${libgit2_INCLUDE_DIRS})

# With IS_STATIC, a program links `for_static` in place of what the target names.
function(link_otherwise_if_static target for_static)
  get_property(usual TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
  set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES
               "$<IF:$<BOOL:$<TARGET_PROPERTY:IS_STATIC>>,${for_static},${usual}>")
endfunction()
link_otherwise_if_static(PkgConfig::libcares "${libcares_STATIC_LDFLAGS}")
link_otherwise_if_static(PkgConfig::libnghttp2 "${libnghttp2_STATIC_LDFLAGS}")
link_otherwise_if_static(PkgConfig::openssl "${openssl_STATIC_LDFLAGS}")

find_library(yajl_ARCHIVE libyajl_s.a HINTS ${yajl_LIBRARY_DIRS})
find_library(libseccomp_ARCHIVE libseccomp.a HINTS ${libseccomp_LIBRARY_DIRS})
find_library(libcap_ARCHIVE libcap.a HINTS ${libcap_LIBRARY_DIRS})
set(has_archives ON)
foreach(library yajl libseccomp libcap)
  if(NOT ${library}_ARCHIVE OR AGENTRT_SANITIZE)
    set(has_archives OFF)
  elseif(AGENTRT_STATIC)
    # Every start runs three programs, and loading a library costs each of them a tenth of a millisecond.
    set_property(TARGET PkgConfig::${library} PROPERTY INTERFACE_LINK_LIBRARIES ${${library}_ARCHIVE})
  else()
    link_otherwise_if_static(PkgConfig::${library} ${${library}_ARCHIVE})
  endif()
endforeach()

# For the SHA-256 of audit.chain. The supervisor may be static, so where there is an archive that is linked. Otherwise
# the library is loaded by the runs that need it.
pkg_check_modules(libmd REQUIRED libmd)
find_library(libmd_ARCHIVE libmd.a HINTS ${libmd_LIBRARY_DIRS})
add_library(hash_library INTERFACE)
target_include_directories(hash_library SYSTEM INTERFACE ${libmd_INCLUDE_DIRS})
if(has_archives AND libmd_ARCHIVE)
  target_compile_definitions(hash_library INTERFACE HAVE_LIBMD_ARCHIVE)
  target_link_libraries(hash_library INTERFACE ${libmd_ARCHIVE})
else()
  set(has_archives OFF)
endif()

# llhttp succeeds http-parser, which is no longer maintained. Older systems have only the second.
add_library(http_library INTERFACE)
if(AGENTRT_LLHTTP)
  pkg_check_modules(llhttp libllhttp>=9.2)
endif()
if(AGENTRT_LLHTTP AND llhttp_FOUND)
  target_compile_definitions(http_library INTERFACE HAVE_LLHTTP)
  target_include_directories(http_library SYSTEM INTERFACE ${llhttp_INCLUDE_DIRS})
  target_link_libraries(http_library INTERFACE ${llhttp_LDFLAGS})
else()
  find_library(HTTP_PARSER http_parser)
  if(NOT HTTP_PARSER)
    message(FATAL_ERROR "Neither llhttp 9.2 or later nor http-parser was found. Run contrib/install-packages.")
  endif()
  target_link_libraries(http_library INTERFACE ${HTTP_PARSER})
  link_otherwise_if_static(http_library -lhttp_parser)
endif()

include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -static-pie)
check_c_source_compiles("int main(void) { return 0; }" HAS_STATIC_LIBC)
unset(CMAKE_REQUIRED_LINK_OPTIONS)
if(NOT HAS_STATIC_LIBC)
  unset(HAS_STATIC_LIBC CACHE)
  message(FATAL_ERROR "agentrt-init needs the static C library. On Fedora and RHEL, install glibc-static.")
endif()

# For its base64. It comes with the static C library, and as an archive it costs a start nothing.
find_library(resolv_ARCHIVE libresolv.a REQUIRED)
if(AGENTRT_SANITIZE)
  # AddressSanitizer wraps those functions, and looks for the real ones in the shared library.
  set(resolv_ARCHIVE -Wl,--push-state,--no-as-needed,-lresolv,--pop-state)
endif()

# Without even the C library to load.
function(link_statically program)
  target_compile_options(${program} PRIVATE -fPIE -fno-sanitize=all)
  set_property(TARGET ${program} PROPERTY POSITION_INDEPENDENT_CODE)
  set_property(TARGET ${program} PROPERTY IS_STATIC ON)
  # With dlopen renamed, the link fails if the program could reach a call of it. The map tells what went in.
  set_property(TARGET ${program} PROPERTY LINK_OPTIONS -static-pie
               LINKER:-z,relro,-z,now,-z,noexecstack,--gc-sections,--wrap=dlopen
               LINKER:-Map=${PROJECT_BINARY_DIR}/maps/${program})
endfunction()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/maps)
