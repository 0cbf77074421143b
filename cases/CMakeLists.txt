file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(opdiff_cases STATIC ${sources})
opdiff_target(opdiff_cases)
target_link_libraries(opdiff_cases PUBLIC opdiff_core)
