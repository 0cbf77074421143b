# opdiff::catch2 is a header, so that it is compiled against the user's own Catch2.

if(NOT TARGET Catch2::Catch2WithMain)
  find_package(Catch2 3.3 QUIET)
endif()

add_library(opdiff_catch2 INTERFACE)
add_library(opdiff::catch2 ALIAS opdiff_catch2)
set_target_properties(opdiff_catch2 PROPERTIES EXPORT_NAME catch2)
target_include_directories(opdiff_catch2 INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(opdiff_catch2 INTERFACE opdiff_public Catch2::Catch2WithMain)
