# What all of opdiff's own targets share. Nothing here changes a global flag.

function(opdiff_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # A bound counts roundings, so the compiler must not fuse any.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         -ffp-contract=off -fno-math-errno -fno-semantic-interposition)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_SCAN_FOR_MODULES OFF
    POSITION_INDEPENDENT_CODE ON
    COMPILE_WARNING_AS_ERROR ${OPDIFF_WERROR}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/.."
    INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/core)
  target_link_libraries(${target} PRIVATE fmt::fmt)
  if(OPDIFF_SANITIZE)
    set(flags -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    target_compile_options(${target} PRIVATE ${flags} -D_GLIBCXX_ASSERTIONS)
    target_link_options(${target} PRIVATE ${flags})
  endif()
endfunction()

# The module lib/opdiff/NAME.so, from the sources in backends/NAME, with its known issues.
function(opdiff_backend name)
  set(folder ${PROJECT_SOURCE_DIR}/backends/${name})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(opdiff_${name} MODULE ${sources})
  opdiff_target(opdiff_${name})
  target_link_libraries(opdiff_${name} PRIVATE opdiff_core ${ARGN})
  set_target_properties(opdiff_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/opdiff)
  install(TARGETS opdiff_${name} DESTINATION lib/opdiff)
  if(EXISTS ${folder}/known.json)
    configure_file(${folder}/known.json ${PROJECT_BINARY_DIR}/lib/opdiff/${name}.known.json COPYONLY)
    install(FILES ${folder}/known.json DESTINATION lib/opdiff RENAME ${name}.known.json)
  endif()
  set_property(GLOBAL APPEND PROPERTY OPDIFF_MODULES opdiff_${name})
endfunction()

# Sets `result` to the text of `file` as a C++ raw string, and reconfigures when the file changes.
function(opdiff_embed result file)
  file(READ ${file} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  set(${result} "R\"embedded(${text})embedded\"" PARENT_SCOPE)
endfunction()
