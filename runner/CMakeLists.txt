find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS program_options)
find_package(cereal REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(runner ${sources})
opdiff_target(runner)
opdiff_optimise_less(runner)
target_link_libraries(runner PRIVATE opdiff_load Boost::program_options cereal::cereal)
# Its templates must see all of their overloads before their first use.
set_source_files_properties(workers/archive.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

get_property(modules GLOBAL PROPERTY OPDIFF_MODULES)
if(modules)
  add_dependencies(runner ${modules})
endif()
