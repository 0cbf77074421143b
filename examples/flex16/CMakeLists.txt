cmake_minimum_required(VERSION 3.25)
project(flex16 LANGUAGES CXX)

find_package(opdiff 0.1 REQUIRED)

add_library(flex16 MODULE flex16.cpp)
set_target_properties(flex16 PROPERTIES PREFIX "")
target_link_libraries(flex16 PRIVATE opdiff::core)

enable_testing()
foreach(scenario broadcast_chain log_of_softmax reciprocal_chain two_reductions elementwise_4d)
  set(run opdiff::runner --plugin $<TARGET_FILE:flex16> --backends flex16 --filter ${scenario}/*)
  add_test(NAME ${scenario} COMMAND ${run})
  if(NOT scenario STREQUAL broadcast_chain)
    add_test(NAME ${scenario}_fails_with_14_bits COMMAND ${run} --set flex16.bits=14)
    set_tests_properties(${scenario}_fails_with_14_bits PROPERTIES PASS_REGULAR_EXPRESSION "beyond their bound")
  endif()
endforeach()

add_executable(bound_test bound_test.cpp)
target_link_libraries(bound_test PRIVATE opdiff::core)
add_test(NAME bound COMMAND bound_test)
