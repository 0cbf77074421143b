# The catalogue's trials that match FILTER must fail on oneDNN under --no-known, with MESSAGE in
# what the runner prints. With the shipped file they must get through, and need the entry ISSUE.
cmake_minimum_required(VERSION 3.25)

set(command ${RUNNER} --backends onednn --jobs 1 --filter ${FILTER})
execute_process(COMMAND ${command} --no-known OUTPUT_VARIABLE output RESULT_VARIABLE status)
if(NOT status EQUAL 1 OR NOT output MATCHES "${MESSAGE}")
  message(FATAL_ERROR "under --no-known: status ${status}; expected 1, and '${MESSAGE}'\n${output}")
endif()

execute_process(COMMAND ${command} OUTPUT_VARIABLE output RESULT_VARIABLE status)
if(NOT status EQUAL 0 OR NOT output MATCHES "[0-9]  ${ISSUE}\n")
  message(FATAL_ERROR "with known issues: status ${status}; expected 0, and '${ISSUE}'\n${output}")
endif()
