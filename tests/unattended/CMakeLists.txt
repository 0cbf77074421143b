# Crashes, kills, shards and ranks, and `runner bench`.

add_library(mortal MODULE plugin/mortal.cpp)
opdiff_target(mortal)
target_link_libraries(mortal PRIVATE opdiff_core)

find_program(OPDIFF_MPIRUN mpirun)

opdiff_test_program(opdiff_unattended_tests nlohmann_json::nlohmann_json)
add_dependencies(opdiff_unattended_tests runner mortal)
target_compile_definitions(opdiff_unattended_tests PRIVATE
  RUNNER="$<TARGET_FILE:runner>" MORTAL="$<TARGET_FILE:mortal>" MPIRUN="${OPDIFF_MPIRUN}")
add_test(NAME unattended COMMAND opdiff_unattended_tests "~[mpi]")
add_test(NAME mpi COMMAND opdiff_unattended_tests "[mpi]")
set_tests_properties(unattended mpi PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 4)
