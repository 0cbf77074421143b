find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS program_options)

find_package(cereal REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(runner ${sources})
opdiff_target(runner)
target_link_libraries(runner PRIVATE opdiff_core opdiff_arrays Boost::program_options nlohmann_json::nlohmann_json cereal::cereal)
set_source_files_properties(options.cpp PROPERTIES COMPILE_DEFINITIONS OPDIFF_VERSION="${PROJECT_VERSION}")
target_link_libraries(runner PRIVATE opdiff_arrays opdiff_onnx opdiff_cuda_host)
add_subdirectory(reports)

get_property(modules GLOBAL PROPERTY OPDIFF_MODULES)
if(modules)
  add_dependencies(runner ${modules})
endif()
