find_package(Eigen3 REQUIRED NO_MODULE)
find_package(sleef REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(opdiff_core SHARED ${sources})
add_library(opdiff::core ALIAS opdiff_core)
opdiff_target(opdiff_core)
target_include_directories(opdiff_core PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(opdiff_core PRIVATE Eigen3::Eigen sleef::sleef nlohmann_json::nlohmann_json
                      ${CMAKE_DL_LIBS})

install(TARGETS opdiff_core DESTINATION lib)
install(DIRECTORY include/opdiff DESTINATION include)
