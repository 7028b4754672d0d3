# cmake -B build -DAclCompute_DIR="$(acl config --cmake-dir)" && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(acl_examples C)

find_package(AclCompute 0.1 REQUIRED)
add_executable(gemm gemm.c)
target_link_libraries(gemm PRIVATE AclCompute::aclcompute)
add_executable(model model.c)
target_link_libraries(model PRIVATE AclCompute::aclcompute)
add_executable(sketch sketch.c)
target_link_libraries(sketch PRIVATE AclCompute::aclcompute m)

find_package(OpenCL)
if(OpenCL_FOUND)
  add_executable(shared_opencl shared_opencl.c)
  target_link_libraries(shared_opencl PRIVATE AclCompute::aclcompute OpenCL::OpenCL)
endif()
