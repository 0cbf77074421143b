# A project that finds an install, and uses another test framework.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(opdiff 0.1 REQUIRED)
find_package(GTest CONFIG REQUIRED)

add_executable(consumer googletest.cpp)
target_link_libraries(consumer PRIVATE opdiff::core GTest::gtest_main)
