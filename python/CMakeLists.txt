# The package opdiff. It is laid out in lib/python, and in a wheel it has the runner inside.

find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.9 CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/lib/python/opdiff)

function(opdiff_extension name library)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  nanobind_add_module(_${name} STABLE_ABI NB_DOMAIN opdiff NB_SUPPRESS_WARNINGS ${sources})
  opdiff_target(_${name})
  target_link_libraries(_${name} PRIVATE ${library} nlohmann_json::nlohmann_json)
  set_target_properties(_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<1:${package}>
                        INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/../..;${opdiff_runtime_folder}")
endfunction()

opdiff_extension(core opdiff_core)
opdiff_extension(files opdiff_load)

if(SKBUILD)
  get_property(modules GLOBAL PROPERTY OPDIFF_MODULES)
  get_property(data_files GLOBAL PROPERTY OPDIFF_DATA_FILES)
  install(TARGETS _core _files DESTINATION opdiff)
  install(TARGETS opdiff_core DESTINATION opdiff/lib)
  install(TARGETS ${modules} DESTINATION opdiff/lib/opdiff)
  install(FILES ${data_files} DESTINATION opdiff/lib/opdiff)
  install(TARGETS runner DESTINATION opdiff/bin)
else()
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/opdiff opdiff/*)
  file(MAKE_DIRECTORY ${package})
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/opdiff/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
  if(OPDIFF_INSTALL)
    install(DIRECTORY opdiff DESTINATION lib/python PATTERN __pycache__ EXCLUDE)
    install(TARGETS _core _files DESTINATION lib/python/opdiff)
  endif()
endif()
