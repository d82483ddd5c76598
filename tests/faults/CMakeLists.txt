# agentrt with inject.c between its own objects. The product has no trace of it.
add_executable(faulty-agentrt ${PROJECT_SOURCE_DIR}/cmd/agentrt/main.c inject.c)
target_link_libraries(faulty-agentrt PRIVATE own_commands)
target_link_options(faulty-agentrt PRIVATE LINKER:--wrap=step_end)
