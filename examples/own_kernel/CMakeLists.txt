cmake_minimum_required(VERSION 3.25)
project(own_kernel LANGUAGES CXX)

find_package(opdiff 0.1 REQUIRED COMPONENTS catch2)

add_executable(softmax_test softmax.cpp softmax_test.cpp)
target_link_libraries(softmax_test PRIVATE opdiff::catch2)

enable_testing()
add_test(NAME softmax COMMAND softmax_test)

option(TAIL_BUG "Leave the tail of each row out of its sum" OFF)
if(TAIL_BUG)
  set_source_files_properties(softmax.cpp PROPERTIES COMPILE_DEFINITIONS TAIL_BUG)
endif()
