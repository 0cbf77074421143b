find_package(ONNX 1.22 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(opdiff_onnx STATIC ${sources})
opdiff_target(opdiff_onnx)
# ONNX::onnx holds the messages too. With ONNX::onnx_proto beside it, protobuf aborts as it loads.
target_link_libraries(opdiff_onnx PUBLIC opdiff_core PRIVATE ONNX::onnx protobuf::libprotobuf)
