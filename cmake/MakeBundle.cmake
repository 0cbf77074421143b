# Run by the target `bundle`, with BUNDLE, PROGRAMS, PLUGINS, MODULES and DATA_FILES set.
cmake_minimum_required(VERSION 3.25)
cmake_policy(VERSION 3.25...4.4)

# The C library and NVIDIA's are the machine's own.
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES ${PROGRAMS}
  MODULES ${MODULES}
  RESOLVED_DEPENDENCIES_VAR libraries
  CONFLICTING_DEPENDENCIES_PREFIX conflicting
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so" "^lib(cu|nv)")
foreach(name IN LISTS conflicting_FILENAMES)
  list(GET conflicting_${name} 0 library)
  list(APPEND libraries ${library})
endforeach()

file(REMOVE_RECURSE ${BUNDLE})
file(MAKE_DIRECTORY ${BUNDLE}/bin ${BUNDLE}/lib/opdiff)
function(add_stripped folder)
  foreach(file IN LISTS ARGN)
    cmake_path(GET file FILENAME name)
    execute_process(COMMAND ${CMAKE_STRIP} -o ${BUNDLE}/${folder}/${name} ${file} COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
endfunction()
add_stripped(bin ${PROGRAMS})
add_stripped(lib ${libraries} ${PLUGINS})
add_stripped(lib/opdiff ${MODULES})
file(COPY ${DATA_FILES} DESTINATION ${BUNDLE}/lib/opdiff)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/check-gpu ${CMAKE_CURRENT_LIST_DIR}/../tests/gpu/block.json DESTINATION ${BUNDLE})

file(GLOB_RECURSE files ${BUNDLE}/*)
set(total 0)
foreach(file IN LISTS files)
  file(SIZE ${file} size)
  math(EXPR total "${total} + ${size}")
endforeach()
math(EXPR mebibytes "(${total} + 1048575) / 1048576")
if(mebibytes GREATER 40)
  message(FATAL_ERROR "The bundle takes ${mebibytes} MiB, and its limit is 40")
endif()
message(STATUS "The bundle is in ${BUNDLE}, and takes ${mebibytes} MiB")
