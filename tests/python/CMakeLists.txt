if(NOT OPDIFF_PYTHON)
  return()
endif()

function(opdiff_pytest name)
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND ${Python_EXECUTABLE} -B -m pytest -q -p no:cacheprovider -p opdiff.pytest_plugin ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/lib/python;CXX=${CMAKE_CXX_COMPILER};OMP_NUM_THREADS=1;TORCHINDUCTOR_CACHE_DIR=${PROJECT_BINARY_DIR}/inductor")
endfunction()

opdiff_pytest(python test_judge.py test_tracing.py test_check.py test_files.py test_plugin.py)
opdiff_pytest(python.backends test_backends.py test_findings.py)
opdiff_pytest(python.models test_models.py)
opdiff_pytest(python.triton ${PROJECT_SOURCE_DIR}/examples/triton)
opdiff_pytest(python.opinfo test_opinfo.py -k sample)
opdiff_pytest(python.opinfo.all test_opinfo.py -k every)
opdiff_pytest(python.wheel test_wheel.py)
set_tests_properties(python.opinfo.all python.wheel PROPERTIES LABELS slow TIMEOUT 3600)
