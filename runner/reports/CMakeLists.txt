# JUnit, the page, `runner diff` and `runner merge`. The page's files become strings.
foreach(file page.html page.css elements.js pictures.js details.js page.js)
  opdiff_embed(${file} ${CMAKE_CURRENT_SOURCE_DIR}/page/${file})
endforeach()
configure_file(page.hpp.in page.hpp @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(runner PRIVATE ${sources})
target_include_directories(runner PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
