find_package(Catch2 3 REQUIRED)

# A Catch2 program from the sources in the current folder, linked with the libraries given.
function(opdiff_test_program name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  opdiff_target(${name})
  # Tests take longer to optimise than to run.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE opdiff_core Catch2::Catch2WithMain ${ARGN})
  get_property(modules GLOBAL PROPERTY OPDIFF_MODULES)
  add_dependencies(${name} ${modules})
endfunction()

# Each folder is one program. Tests with the label "slow" run only in `./run tests slow`.
file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder IN LISTS folders)
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
