# Faults of oneDNN, each reproduced with the library alone. See docs/findings.md.
if(NOT TARGET DNNL::dnnl)
  return()
endif()

add_executable(findings crashes.cpp layouts.cpp networks.cpp random_graphs.cpp values.cpp)
opdiff_target(findings)
target_link_libraries(findings PRIVATE DNNL::dnnl Catch2::Catch2WithMain)

# A cap above what the CPU has changes nothing.
foreach(isa ALL AVX512_CORE AVX2)
  add_test(NAME findings.${isa} COMMAND findings)
  set_tests_properties(findings.${isa} PROPERTIES
    ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa} SKIP_RETURN_CODE 4)
endforeach()

foreach(isa AVX SSE41)
  add_test(NAME findings.${isa} COMMAND findings "exp_without_fma*")
  set_tests_properties(findings.${isa} PROPERTIES
    ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa} SKIP_RETURN_CODE 4)
endforeach()

add_test(NAME findings.listed COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:findings>
         -DKNOWN=${PROJECT_SOURCE_DIR}/backends/onednn/known.json
         -DPAGE=${PROJECT_SOURCE_DIR}/docs/findings.md -P ${CMAKE_CURRENT_SOURCE_DIR}/listed.cmake)

# The ordinary catalogue finds these at the default level and seed.
function(opdiff_finds issue filter message)
  add_test(NAME findings.catalogue.${issue} COMMAND ${CMAKE_COMMAND} -DRUNNER=$<TARGET_FILE:runner>
           -DISSUE=${issue} -DFILTER=${filter} -DMESSAGE=${message}
           -P ${CMAKE_CURRENT_SOURCE_DIR}/found.cmake)
  set_tests_properties(findings.catalogue.${issue} PROPERTIES ENVIRONMENT "${ARGN}")
endfunction()

# The version that was found is a variable of the folder that found it.
get_directory_property(version DIRECTORY ${PROJECT_SOURCE_DIR}/backends DEFINITION dnnl_VERSION)
if(TARGET opdiff_onednn AND version MATCHES "^3\\.13\\.")
  opdiff_finds(binary_unwritten "add/f32/*" "unwritten output")
  opdiff_finds(log_near_one "log/f32/*/near_one/*" "beyond their bound")
  opdiff_finds(exp_early_underflow "exp/f32/*/wide/*" "beyond their bound")
  opdiff_finds(max_pool_of_minus_infinity "max_pool/f32/*/masked/*" "got +-3\\.40282347e\\+38")
  opdiff_finds(int8_saturation "gemm/u8/*/int8*" "beyond their bound" ONEDNN_MAX_CPU_ISA=AVX2)
  opdiff_finds(exp_without_fma "exp/f32/8x257/wide/dense" "beyond" ONEDNN_MAX_CPU_ISA=SSE41)
endif()
