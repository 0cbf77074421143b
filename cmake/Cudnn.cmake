# NVIDIA's headers. They are optional, so each is tried before a target depends on it.

# Sets `result` to whether `headers` compile, with these folders to look in.
function(opdiff_headers_compile result headers)
  list(TRANSFORM headers REPLACE ".+" "#include <\\0>\n")
  list(JOIN headers "" source)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  try_compile(works SOURCE_FROM_VAR headers.cpp source NO_CACHE CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${ARGN}")
  set(${result} ${works} PARENT_SCOPE)
endfunction()

# Makes the target opdiff_cudnn, if cuDNN 9's headers are found and compile. System packages put
# them beside the C library's. CMake never passes that folder, and conda's compiler has a C library
# of its own, so they are linked into a folder that holds nothing else.
function(opdiff_find_cudnn)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  if(NOT CUDNN_INCLUDE_DIR)
    message(STATUS "opdiff: the cuda backend is built without cuDNN: version 9 was not found")
    return()
  endif()
  set(folder ${PROJECT_BINARY_DIR}/cudnn)
  file(REMOVE_RECURSE ${folder})
  file(MAKE_DIRECTORY ${folder})
  file(GLOB headers RELATIVE ${CUDNN_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR}/cudnn*.h)
  foreach(header IN LISTS headers)
    file(CREATE_LINK ${CUDNN_INCLUDE_DIR}/${header} ${folder}/${header} SYMBOLIC)
  endforeach()
  opdiff_headers_compile(works cudnn.h ${folder} ${CUDAToolkit_INCLUDE_DIRS})
  if(works)
    add_library(opdiff_cudnn INTERFACE)
    target_include_directories(opdiff_cudnn SYSTEM INTERFACE ${folder})
    target_compile_definitions(opdiff_cudnn INTERFACE OPDIFF_CUDNN)
  else()
    message(STATUS "opdiff: the cuda backend is built without cuDNN: ${CUDNN_INCLUDE_DIR}/cudnn.h does not compile")
  endif()
endfunction()
