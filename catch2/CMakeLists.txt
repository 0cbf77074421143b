# opdiff::catch2 is a header, so that it is compiled against the user's own Catch2.

if(NOT TARGET Catch2::Catch2WithMain)
  find_package(Catch2 3.3 QUIET)
endif()

add_library(opdiff_catch2 INTERFACE)
add_library(opdiff::catch2 ALIAS opdiff_catch2)
set_target_properties(opdiff_catch2 PROPERTIES EXPORT_NAME catch2)
target_include_directories(opdiff_catch2 INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(opdiff_catch2 INTERFACE opdiff_core Catch2::Catch2WithMain)

if(NOT OPDIFF_TESTS)
  return()
endif()

add_executable(opdiff_tests main.cpp)
opdiff_target(opdiff_tests)
opdiff_optimise_less(opdiff_tests)
target_link_libraries(opdiff_tests PRIVATE opdiff::catch2)
get_property(modules GLOBAL PROPERTY OPDIFF_MODULES)
if(modules)
  add_dependencies(opdiff_tests ${modules})
endif()

# Each tag is a label. They are all slow too, as the test "catalogue" runs the same trials faster.
include(Catch)
catch_discover_tests(opdiff_tests ADD_TAGS_AS_LABELS PROPERTIES LABELS slow SKIP_RETURN_CODE 4)
