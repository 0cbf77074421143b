# Tensors in files. It is apart from the core, so that a plug-in does not need libzip.

# libzip's own CMake package also demands its command-line tools, which distributions split off.
find_path(LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(LIBZIP_LIBRARY zip REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(opdiff_arrays STATIC ${sources})
opdiff_target(opdiff_arrays)
target_include_directories(opdiff_arrays SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
target_link_libraries(opdiff_arrays PUBLIC opdiff_core PRIVATE ${LIBZIP_LIBRARY} nlohmann_json::nlohmann_json)
