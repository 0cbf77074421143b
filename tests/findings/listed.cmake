# Each entry of the file KNOWN must have a reproduction of its name in PROGRAM, and a row in PAGE.
cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND ${PROGRAM} --list-tests --verbosity quiet OUTPUT_VARIABLE tests
                COMMAND_ERROR_IS_FATAL ANY)
string(STRIP "${tests}" tests)
string(REPLACE "\n" ";" tests "${tests}")

file(READ ${KNOWN} known)
string(JSON count LENGTH "${known}" issues)
math(EXPR last "${count} - 1")
foreach(index RANGE ${last})
  string(JSON name GET "${known}" issues ${index} name)
  if(NOT name IN_LIST tests)
    message(SEND_ERROR "the known issue '${name}' has no reproduction")
  endif()
endforeach()

file(READ ${PAGE} page)
foreach(name IN LISTS tests)
  if(NOT page MATCHES "`${name}`")
    message(SEND_ERROR "the reproduction '${name}' is not in ${PAGE}")
  endif()
endforeach()
