# cuDNN's headers in a folder that CMake takes for the system's own, beside another C library's.
cmake_minimum_required(VERSION 3.25)
project(system_cudnn CXX)

set(system ${PROJECT_BINARY_DIR}/usr/include)
file(WRITE ${system}/stdint.h "#error this is another C library\n")
file(WRITE ${system}/cudnn_graph.h "#include <stdint.h>\n${HEADER}\n")
file(WRITE ${system}/cudnn.h "#include <cudnn_graph.h>\n")
list(APPEND CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES ${system})
set(CUDNN_INCLUDE_DIR ${system})

include(../../../cmake/Cudnn.cmake)
opdiff_find_cudnn()
file(WRITE ${PROJECT_BINARY_DIR}/user.cpp [[
#ifdef OPDIFF_CUDNN
#include <cudnn.h>
int main() { return !(has_cudnn && WANTED); }
#else
int main() { return WANTED; }
#endif
]])
add_executable(user ${PROJECT_BINARY_DIR}/user.cpp)
target_compile_definitions(user PRIVATE WANTED=${WANTED})
target_link_libraries(user PRIVATE $<TARGET_NAME_IF_EXISTS:opdiff_cudnn>)
