# agentrt with inject*.c between its own objects. The product has no trace of them.
add_executable(faulty-agentrt ${PROJECT_SOURCE_DIR}/cmd/agentrt/main.c inject.c inject_disk.c)
target_link_libraries(faulty-agentrt PRIVATE own_commands)
target_link_options(faulty-agentrt PRIVATE LINKER:--wrap=step_end)
foreach(call mkdir mkdirat rename renameat renameat2 symlink symlinkat linkat unlink unlinkat fsync syncfs)
    target_link_options(faulty-agentrt PRIVATE LINKER:--wrap=${call})
endforeach()
